package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.cache.TADManager;

/**
 * ND4J calls the slices that span some axes of an array its tensors along those dimensions, or TADs. This gives their
 * common shapeInfo record, and the offset of each.
 */
final class Tads implements TADManager {
  private static final long MAX_BYTES = 64 << 20;
  private static final long BYTES_BESIDE_OFFSETS = 2 << 10;

  private final Recent<Pair<DataBuffer, DataBuffer>> known =
      new Recent<>(MAX_BYTES, tads -> BYTES_BESIDE_OFFSETS + Long.BYTES * tads.getSecond().length());

  /** Returns the axes from 0 and in order. None, or Integer.MAX_VALUE, stands for all. */
  static int[] chosenAxes(int rank, int... axes) {
    return Shape.wholeArrayDimension(axes) || rank == 0
        ? IntStream.range(0, rank).toArray() : Shape.normalizeAxis(rank, axes);
  }

  static int[] otherAxes(int rank, int[] chosen) {
    return IntStream.range(0, rank).filter(axis -> Arrays.binarySearch(chosen, axis) < 0).toArray();
  }

  /** Returns a view in which the other axes come first, and then the chosen ones. */
  static INDArray withAxesLast(INDArray array, int[] chosen) {
    IntStream others = Arrays.stream(otherAxes(array.rank(), chosen));
    return array.permute(IntStream.concat(others, Arrays.stream(chosen)).toArray());
  }

  static long[] pick(long[] values, int[] axes) {
    return Arrays.stream(axes).mapToLong(axis -> values[axis]).toArray();
  }

  @Override
  public Pair<DataBuffer, DataBuffer> getTADOnlyShapeInfo(INDArray array, int[] axes) {
    int[] chosen = chosenAxes(array.rank(), axes);
    long[] record = array.shapeInfoJava();
    long[] key = Arrays.copyOf(record, record.length + 1);
    for (int axis : chosen) {
      key[record.length] |= 1L << axis;
    }
    return known.find(key, () -> Pair.create(ShapeInfos.bufferOf(recordOf(array, chosen)),
        ShapeInfos.bufferOf(offsetsOf(array, otherAxes(array.rank(), chosen)))));
  }

  @Override
  public long getCachedBytes() {
    return known.bytes();
  }

  @Override
  public void purgeBuffers() {
    known.clear();
  }

  private static long[] recordOf(INDArray array, int[] axes) {
    int[] longer = Arrays.stream(axes).filter(axis -> array.size(axis) != 1).toArray();
    int[] reversed = IntStream.range(0, longer.length).map(i -> longer[longer.length - 1 - i]).toArray();
    long inC = evenStride(array, reversed);
    long inF = evenStride(array, longer);
    char order = longer.length < 2 || inC == 0 && inF == 0 ? array.ordering() : inC != 0 ? 'c' : 'f';
    return ShapeInfos.record(pick(array.shape(), axes), pick(array.stride(), axes), inC != 0 ? inC : inF, order,
        ShapeInfos.flags(array.dataType(), array.isEmpty()));
  }

  /** Returns the one stride that steps through these axes, from the fastest, or 0 if there is none. */
  private static long evenStride(INDArray array, int[] axes) {
    long[] strides = array.stride();
    for (int i = 1; i < axes.length; i++) {
      if (strides[axes[i]] != strides[axes[i - 1]] * array.size(axes[i - 1])) {
        return 0;
      }
    }
    return axes.length > 0 ? strides[axes[0]] : 1;
  }

  private static long[] offsetsOf(INDArray array, int[] axes) {
    long[] offsets = {0};
    for (int axis : axes) {
      long[] outer = offsets;
      int size = Math.toIntExact(array.size(axis));
      long stride = array.stride()[axis];
      offsets = new long[Math.multiplyExact(outer.length, size)];
      Arrays.setAll(offsets, i -> outer[i / size] + i % size * stride);
    }
    return offsets;
  }
}
