package org.ndgraph.nd4j;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.LongStream;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.Call;
import org.ndgraph.DType;
import org.ndgraph.NDArray;
import org.ndgraph.NdgraphException;
import org.ndgraph.Ops;

/**
 * Converts between ND4J's arrays and ndgraph's. Both ways copy, since ND4J may free or reuse its memory at any time.
 */
public final class Nd4jArrays {
  private Nd4jArrays() {}

  public static NDArray fromNd4j(INDArray array) {
    DType dtype = DType.of(nonNull(array).dataType().toInt());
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
    try (MemoryWorkspace outside = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      INDArray dense = array.dup('c');
      try (NDArray shared = around(dense, dtype)) {
        return Ops.contiguous(shared);
      } finally {
        dense.close();
      }
    }
  }

  /** As with SameDiff's results, the copy is in no workspace, whose memory its next use would overwrite. */
  public static INDArray toNd4j(NDArray array) {
    try (MemoryWorkspace outside = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      DType dtype = nonNull(array).dtype();
      if (dtype == DType.UTF8) {
        return Nd4j.create(Arrays.asList(array.toStringArray()), array.shape(), 'c');
      }
      INDArray copy = Nd4j.create(DataType.fromInt(dtype.number()), array.shape(), 'c');
      if (array.size() > 0) {
        try (NDArray source = array.reformat("dense"); NDArray target = around(copy, dtype)) {
          new Call("cast").set("dtype", dtype).into(target).run(source).forEach(NDArray::close);
        }
      }
      return copy;
    }
  }

  /** Wraps the memory of an ND4J array, with no copy. */
  private static NDArray around(INDArray dense, DType dtype) {
    long bytes = dense.length() * dtype.bytes();
    if (bytes > Integer.MAX_VALUE) {
      throw new NdgraphException(NdgraphException.Status.UNSUPPORTED,
          "expected an array of at most 2 GiB, as ND4J's buffers are, got one of " + bytes + " bytes");
    }
    ByteBuffer buffer = dense.data().asNio().slice(0, (int) bytes).order(ByteOrder.nativeOrder());
    try (NDArray flat = NDArray.wrap(buffer, dtype)) {
      return flat.reshape(dense.shape());
    }
  }

  private static <T> T nonNull(T array) {
    if (array == null) {
      throw new NdgraphException(NdgraphException.Status.INVALID_ARGUMENT, "expected an array, got null");
    }
    return array;
  }
}
