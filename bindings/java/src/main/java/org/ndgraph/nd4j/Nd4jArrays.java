package org.ndgraph.nd4j;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.LongStream;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.DType;
import org.ndgraph.NDArray;
import org.ndgraph.Ops;

/** Between ND4J's arrays and ndgraph's. Both ways copy, since ND4J may free or reuse its memory at any time. */
public final class Nd4jArrays {
  private Nd4jArrays() {}

  public static NDArray fromNd4j(INDArray array) {
    DType dtype = DType.of(array.dataType().toInt());
    if (array.isEmpty()) {
      // ND4J's empty array of rank 0 is no scalar.
      long[] shape = array.rank() == 0 ? new long[] {0} : array.shape();
      try (NDArray none = dtype == DType.UTF8 ? NDArray.of(new String[0], shape) : NDArray.of(new byte[0], shape)) {
        return none.to(dtype);
      }
    }
    if (dtype == DType.UTF8) {
      String[] strings = LongStream.range(0, array.length()).mapToObj(array::getString).toArray(String[]::new);
      try (NDArray flat = NDArray.of(strings)) {
        return flat.reshape(array.shape());
      }
    }
    INDArray dense = array.dup('c');
    try (NDArray flat = NDArray.wrap(bytesOf(dense), dtype); NDArray shaped = flat.reshape(array.shape())) {
      return Ops.contiguous(shaped);
    } finally {
      Reference.reachabilityFence(dense);
    }
  }

  public static INDArray toNd4j(NDArray array) {
    if (array.dtype() == DType.UTF8) {
      return Nd4j.create(Arrays.asList(array.toStringArray()), array.shape(), 'c');
    }
    INDArray copy = Nd4j.create(DataType.fromInt(array.dtype().number()), array.shape(), 'c');
    if (array.size() > 0) {
      bytesOf(copy).put(array.asBuffer());
    }
    return copy;
  }

  private static ByteBuffer bytesOf(INDArray dense) {
    int bytes = Math.toIntExact(dense.length() * dense.dataType().width());
    return dense.data().asNio().slice(0, bytes).order(ByteOrder.nativeOrder());
  }
}
