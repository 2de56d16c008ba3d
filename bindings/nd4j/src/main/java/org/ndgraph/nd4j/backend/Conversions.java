package org.ndgraph.nd4j.backend;

import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.buffer.DataTypeEx;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** ND4J's compressors convert bare memory to another dtype, or to and from the steps of a threshold encoding. */
final class Conversions {
  /** An encoding starts with the count of its steps, the count of elements, the threshold and its kind. */
  private static final int HEADER_LENGTH = 4;
  private static final int THRESHOLD = 2;

  private Conversions() {}

  static void convert(DataTypeEx from, Pointer source, DataTypeEx to, Pointer target, long length) {
    if (to == DataTypeEx.THRESHOLD) {
      INDArray elements = vectorAt(source, length, dtypeOf(from));
      IntPointer header = new IntPointer(target);
      Call.of("encode_threshold", elements).targs(Float.intBitsToFloat(header.get(THRESHOLD))).iargs(header.get(0))
          .into(elements, encodingAt(target));
    } else if (from == DataTypeEx.THRESHOLD) {
      INDArray elements = vectorAt(target, length, dtypeOf(to));
      Call.of("decode_threshold", elements, encodingAt(source)).into(elements);
    } else {
      vectorAt(target, length, dtypeOf(to)).assign(vectorAt(source, length, dtypeOf(from)));
    }
  }

  static INDArray vectorAt(Pointer memory, long length, DataType dtype) {
    return Nd4j.create(Nd4j.createBuffer(new PagedPointer(memory, length), length, dtype), new long[] {length},
        new long[] {1}, 0, 'c', dtype);
  }

  private static INDArray encodingAt(Pointer memory) {
    return vectorAt(memory, HEADER_LENGTH + new IntPointer(memory).get(0), DataType.INT32);
  }

  private static DataType dtypeOf(DataTypeEx type) {
    switch (type) {
      case INT8: return DataType.INT8;
      case UINT8: return DataType.UINT8;
      case INT16: return DataType.INT16;
      case UINT16: return DataType.UINT16;
      case FLOAT16: return DataType.FLOAT16;
      case FLOAT: return DataType.FLOAT;
      case DOUBLE: return DataType.DOUBLE;
      default: throw Engine.unsupported("convertDataEx for " + type);
    }
  }
}
