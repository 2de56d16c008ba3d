package org.ndgraph;

/** Holds the package's one unchecked cast, for the types that erasure keeps the compiler from checking. */
final class Unchecked {
  private Unchecked() {}

  @SuppressWarnings("unchecked")
  static <T> T cast(Object value) {
    return (T) value;
  }
}
