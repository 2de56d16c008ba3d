package org.ndgraph;

import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Holds what a graph declares about a value.
 *
 * @param dtype null if it is not known
 * @param shape a Long for each size, or the name of one that may vary; null if the rank is not known
 */
public record ValueInfo(String name, DType dtype, List<Object> shape) {
  private static final int FIRST_SIZE = 2;

  /** `type` holds the dtype's number or 0, then 1 if the rank is known or else 0, and then the sizes. */
  static ValueInfo of(byte[] name, long[] type, IntFunction<byte[]> sizeName) {
    List<Object> sizes = IntStream.range(FIRST_SIZE, type.length)
        .<Object>mapToObj(word -> type[word] == -1 ? Native.string(sizeName.apply(word - FIRST_SIZE)) : type[word])
        .toList();
    return new ValueInfo(Native.string(name), type[0] == 0 ? null : DType.of(type[0]), type[1] == 0 ? null : sizes);
  }
}
