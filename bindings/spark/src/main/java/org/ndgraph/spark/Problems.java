package org.ndgraph.spark;

/** Bad arguments and bad rows are IllegalArgumentExceptions, as in Spark's own stages. */
final class Problems {
  /** This marks a row that the parameter handleInvalid decides about. */
  static final class InvalidRow extends IllegalArgumentException {
    private static final long serialVersionUID = 1;

    InvalidRow(String message) {
      super(message);
    }
  }

  private Problems() {}

  static IllegalArgumentException invalid(String format, Object... arguments) {
    return new IllegalArgumentException(String.format(format, arguments));
  }
}
