package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;

/** A kernel's shape function takes one of these for each input, and gives one for each output. */
public record ArrayType(DType dtype, long... shape) {
  public ArrayType {
    nonNull(dtype, "dtype");
    nonNull(shape, "shape");
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof ArrayType type && dtype == type.dtype && Arrays.equals(shape, type.shape);
  }

  @Override
  public int hashCode() {
    return toString().hashCode();
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }
}
