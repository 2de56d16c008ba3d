package org.ndgraph.nd4j;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.concurrency.AffinityManager.Location;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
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
    try (NDArray lent = lent(array)) {
      return Ops.contiguous(lent);
    } finally {
      Reference.reachabilityFence(array);
    }
  }

  /** As with SameDiff's results, the copy is in no workspace, whose memory its next use would overwrite. */
  public static INDArray toNd4j(NDArray array) {
    DType dtype = nonNull(array).dtype();
    long[] shape = array.shape();
    if (dtype == DType.UTF8) {
      try (MemoryWorkspace outside = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        return Nd4j.create(Arrays.asList(array.toStringArray()), shape, 'c');
      }
    }
    if (!array.device().equals("cpu") || !array.format().equals("dense") || !isInOrder(shape, array.strides(), false)) {
      try (NDArray dense = array.reformat("dense"); NDArray ordered = Ops.contiguous(dense);
          NDArray host = ordered.to("cpu")) {
        return copyOf(host, dtype, shape);
      }
    }
    return copyOf(array, dtype, shape);
  }

  /** Lends arrays to the engine for one call, which must keep none of them. A null array is left out. */
  static <T> T withFeeds(Map<String, INDArray> arrays, Function<Map<String, NDArray>, T> call) {
    Map<String, NDArray> feeds = new LinkedHashMap<>();
    try {
      arrays.forEach((name, array) -> feeds.compute(name, (key, none) -> array == null ? null : lent(array)));
      return call.apply(feeds);
    } finally {
      feeds.values().forEach(NDArray::close);
      Reference.reachabilityFence(arrays);
    }
  }

  /** Copies the results, and closes them. */
  static Map<String, INDArray> taken(Map<String, NDArray> results) {
    try {
      Map<String, INDArray> theirs = new LinkedHashMap<>();
      results.forEach((name, array) -> theirs.put(name, toNd4j(array)));
      return theirs;
    } finally {
      results.values().forEach(NDArray::close);
    }
  }

  private static INDArray copyOf(NDArray ordered, DType dtype, long[] shape) {
    try (MemoryWorkspace outside = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      INDArray copy = Nd4j.createUninitialized(DataType.fromInt(dtype.number()), shape, 'c');
      if (!copy.isEmpty()) {
        Pointer source = new PagedPointer(ordered.address());
        Pointer.memcpy(copy.data().addressPointer(), source, copy.length() * dtype.bytes());
        Nd4j.getAffinityManager().tagLocation(copy, Location.HOST);
      }
      return copy;
    }
  }

  /** The result shares the array's memory if that has no gaps. */
  private static NDArray lent(INDArray array) {
    DType dtype = DType.of(nonNull(array).dataType().toInt());
    long[] shape = array.shape();
    if (array.isEmpty()) {
      // ND4J's empty array of rank 0 is no scalar.
      long[] sizes = shape.length == 0 ? new long[] {0} : shape;
      try (NDArray none = dtype == DType.UTF8 ? NDArray.of(new String[0], sizes) : NDArray.of(new byte[0], sizes)) {
        return none.to(dtype);
      }
    }
    if (dtype == DType.UTF8) {
      String[] strings = LongStream.range(0, array.length()).mapToObj(array::getString).toArray(String[]::new);
      try (NDArray flat = NDArray.of(strings)) {
        return flat.reshape(shape);
      }
    }
    if (isInOrder(shape, array.stride(), false)) {
      return around(array, dtype, shape);
    }
    if (isInOrder(shape, array.stride(), true)) {
      long[] reversed = new long[shape.length];
      Arrays.setAll(reversed, axis -> shape[shape.length - 1 - axis]);
      try (NDArray transposed = around(array, dtype, reversed)) {
        return Ops.permute(transposed);
      }
    }
    try (MemoryWorkspace outside = Nd4j.getMemoryManager().scopeOutOfWorkspaces(); INDArray dense = array.dup('c');
        NDArray shared = around(dense, dtype, shape)) {
      return Ops.contiguous(shared);
    }
  }

  private static boolean isInOrder(long[] shape, long[] strides, boolean byColumns) {
    long expected = 1;
    for (int i = 0; i < shape.length; i++) {
      int axis = byColumns ? i : shape.length - 1 - i;
      if (shape[axis] != 1 && strides[axis] != expected) {
        return false;
      }
      expected *= shape[axis];
    }
    return true;
  }

  /** Wraps the memory of an ND4J array, with no copy. The caller keeps that array alive. */
  private static NDArray around(INDArray dense, DType dtype, long[] shape) {
    long bytes = dense.length() * dtype.bytes();
    if (bytes > Integer.MAX_VALUE) {
      throw new NdgraphException(NdgraphException.Status.UNSUPPORTED,
          "expected an array of at most 2 GiB, as ND4J's buffers are, got one of " + bytes + " bytes");
    }
    Nd4j.getAffinityManager().ensureLocation(dense, Location.HOST);
    BytePointer first = new BytePointer(dense.data().addressPointer());
    ByteBuffer buffer = first.position(0).capacity(bytes).limit(bytes).asByteBuffer().order(ByteOrder.nativeOrder());
    if (shape.length > 0) {
      return NDArray.wrap(buffer, dtype, shape);
    }
    try (NDArray flat = NDArray.wrap(buffer, dtype)) {
      return flat.reshape(shape);
    }
  }

  private static <T> T nonNull(T array) {
    if (array == null) {
      throw new NdgraphException(NdgraphException.Status.INVALID_ARGUMENT, "expected an array, got null");
    }
    return array;
  }
}
