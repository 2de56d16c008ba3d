package org.ndgraph;

/** Any failure of ndgraph. The message names the cause. */
public final class NdgraphException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The constants are in the order of the C interface's statuses. */
  public enum Status {
    INVALID_ARGUMENT, BAD_FILE, UNSUPPORTED, OUT_OF_MEMORY, DEVICE_ERROR, INTERNAL_ERROR, CALLBACK_FAILED, INTERRUPTED
  }

  private final Status status;

  public NdgraphException(Status status, String message) {
    super(message);
    this.status = status;
  }

  static NdgraphException invalid(String format, Object... arguments) {
    return new NdgraphException(Status.INVALID_ARGUMENT, String.format(format, arguments));
  }

  static NdgraphException badFile(Throwable cause, String format, Object... arguments) {
    NdgraphException failure = new NdgraphException(Status.BAD_FILE, String.format(format, arguments));
    failure.initCause(cause);
    return failure;
  }

  static <T> T nonNull(T value, String name) {
    if (value == null) {
      throw invalid("%s: expected a value, got null", name);
    }
    return value;
  }

  public Status status() {
    return status;
  }
}
