package org.ndgraph;

/** Says what an {@link NDArray} holds. {@link Containers} makes and reads the kinds that are not tensors. */
public enum ValueKind {
  /** An array or a sparse matrix. */
  TENSOR,
  SEQUENCE,
  MAP,
  /** A sequence of maps that have the same keys, such as a classifier's probabilities for each row. */
  MAP_SEQUENCE,
  /** An optional that holds nothing. One that holds something is just that value. */
  NONE;

  static ValueKind of(long number) {
    return values()[(int) number - 1];
  }
}
