package org.ndgraph.nd4j.backend;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.nd4j.linalg.exception.ND4JIllegalStateException;

/** These are the engine's functions. A `long` that is called an array is a handle of the C ABI. */
final class Engine {
  private static final int UNSUPPORTED = 3;
  private static final int OUT_OF_MEMORY = 4;

  /** The engine had no room, which a collection may make. */
  static final class OutOfMemoryException extends ND4JIllegalStateException {
    private static final long serialVersionUID = 1;

    OutOfMemoryException(String message) {
      super(message);
    }
  }

  static {
    Libraries.load("ndgraph_nd4j");
  }

  private Engine() {}

  static UnsupportedOperationException unsupported(String method) {
    return new UnsupportedOperationException("ndgraph's back end of ND4J does not support " + method);
  }

  /** The native methods throw through this. */
  private static void fail(int status, byte[] bytes) {
    String message = new String(bytes, UTF_8);
    if (status == UNSUPPORTED) {
      throw new UnsupportedOperationException(message);
    }
    throw status == OUT_OF_MEMORY ? new OutOfMemoryException(message) : new ND4JIllegalStateException(message);
  }

  /** Runs the call that {@link Call} has written, and leaves the next random state in its first two words. */
  static native void run(long[] call);

  /** Gives a shapeInfo record for each result, each followed by the count of its bytes. */
  static native long[] outputShapes(long[] call);

  static native long zeros(long bytes);

  static native long readNpy(long address, long size);

  /** The elements are in C order, and the result is an array of the file's bytes. */
  static native long writeNpy(int dtype, long[] shape, long address);

  /** Gives the dtype, the sizes and the strides. */
  static native long[] layoutOf(long array);

  static native long addressOf(long array);

  static native void release(long array);

  /** Gives the cap, which is 0 if there is none, and the bytes in use. */
  static native long[] memoryUse();

  static native void setMemoryCap(long bytes);

  static native int threads();

  static native void setThreads(int count);

  static native String version();
}
