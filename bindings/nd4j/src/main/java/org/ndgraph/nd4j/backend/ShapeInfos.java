package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.shape.LongShapeDescriptor;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.api.shape.options.ArrayOptionsHelper;
import org.nd4j.linalg.cpu.nativecpu.buffer.LongBuffer;

/** For rank r, a shapeInfo record is the 2r + 4 words [r, sizes, strides, flags, element-wise stride, order]. */
final class ShapeInfos {
  private ShapeInfos() {}

  static long flags(DataType dtype, boolean isEmpty) {
    return ArrayOptionsHelper.setOptionBit(isEmpty ? ArrayOptionsHelper.ATYPE_EMPTY_BIT : 0, dtype);
  }

  /** As in libnd4j, an array with no elements is marked so and has strides of 0, and a scalar is in C order. */
  static long[] record(long[] shape, long[] strides, long elementStride, char order, long flags) {
    int rank = shape.length;
    boolean isEmpty = (flags & ArrayOptionsHelper.ATYPE_EMPTY_BIT) != 0;
    long[] record = new long[Shape.shapeInfoLength(rank)];
    record[0] = rank;
    for (int axis = 0; axis < rank; axis++) {
      record[1 + axis] = shape[axis];
      isEmpty |= shape[axis] == 0;
    }
    if (!isEmpty && rank > 0) {
      System.arraycopy(strides, 0, record, 1 + rank, rank);
    }
    record[2 * rank + 1] = isEmpty ? flags | ArrayOptionsHelper.ATYPE_EMPTY_BIT : flags;
    record[2 * rank + 2] = isEmpty ? 1 : elementStride;
    record[2 * rank + 3] = rank > 0 ? order : 'c';
    return record;
  }

  /** Returns the record of rank 0 that has the flags of an empty vector's. */
  static long[] shapeless(long[] vector) {
    return record(new long[0], new long[0], 1, 'c', vector[3]);
  }

  static LongShapeDescriptor descriptor(long[] record) {
    int rank = (int) record[0];
    return new LongShapeDescriptor(Arrays.copyOfRange(record, 1, 1 + rank),
        Arrays.copyOfRange(record, 1 + rank, 1 + 2 * rank), 0, 1, (char) record[2 * rank + 3], record[2 * rank + 1]);
  }

  /** The buffer is in no workspace. */
  static DataBuffer bufferOf(long[] words) {
    DataBuffer buffer = new LongBuffer(words.length, false);
    buffer.setData(words);
    buffer.setConstant(true);
    return buffer;
  }
}
