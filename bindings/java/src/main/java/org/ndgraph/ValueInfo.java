package org.ndgraph;

import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Holds what a graph declares about a value. The dtype and shape are those of a tensor, of a sequence's entries, or of
 * a map's values.
 *
 * @param dtype null if it is not known
 * @param shape a Long for each size, or the name of one that may vary; null if the rank is not known
 * @param keyDtype null unless the value is a map or a sequence of maps
 */
public record ValueInfo(String name, DType dtype, List<Object> shape, ValueKind kind, boolean optional,
    DType keyDtype) {
  private static final int FIRST_SIZE = 5;

  /** Describes a tensor. */
  public ValueInfo(String name, DType dtype, List<Object> shape) {
    this(name, dtype, shape, ValueKind.TENSOR, false, null);
  }

  /**
   * `type` holds the dtype or 0, whether the rank is known, the kind, whether the value is optional, the keys' dtype or
   * 0, and then the sizes.
   */
  static ValueInfo of(byte[] name, long[] type, IntFunction<byte[]> sizeName) {
    List<Object> sizes = IntStream.range(FIRST_SIZE, type.length)
        .<Object>mapToObj(word -> type[word] == -1 ? Native.string(sizeName.apply(word - FIRST_SIZE)) : type[word])
        .toList();
    return new ValueInfo(Native.string(name), dtypeOrNull(type[0]), type[1] == 0 ? null : sizes, ValueKind.of(type[2]),
        type[3] != 0, dtypeOrNull(type[4]));
  }

  private static DType dtypeOrNull(long number) {
    return number == 0 ? null : DType.of(number);
  }
}
