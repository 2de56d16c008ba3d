package org.ndgraph;

/** Any failure of ndgraph. The message names the cause. */
public final class NdgraphException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** In the order of the C interface's. */
  public enum Status {
    INVALID_ARGUMENT, BAD_FILE, UNSUPPORTED, OUT_OF_MEMORY, DEVICE_ERROR, INTERNAL_ERROR, CALLBACK_FAILED, INTERRUPTED
  }

  private final Status status;

  NdgraphException(Status status, String message) {
    super(message);
    this.status = status;
  }

  static NdgraphException invalid(String format, Object... arguments) {
    return new NdgraphException(Status.INVALID_ARGUMENT, String.format(format, arguments));
  }

  public Status status() {
    return status;
  }
}
