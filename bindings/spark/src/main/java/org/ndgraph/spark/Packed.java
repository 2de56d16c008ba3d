package org.ndgraph.spark;

import java.io.Serializable;
import org.ndgraph.DType;
import org.ndgraph.NDArray;

/** Holds a trainer's state or share as Spark can send it: a float[] or a double[], and its count of rows. */
record Packed(Object elements, long rows) implements Serializable {
  static final Packed NOTHING = new Packed(null, 0);

  /** Copies the vector, and closes it. */
  static Packed take(NDArray vector, long rows) {
    try (vector) {
      return new Packed(vector.dtype() == DType.FLOAT64 ? vector.toDoubleArray() : vector.toFloatArray(), rows);
    }
  }

  NDArray toArray() {
    return elements instanceof float[] floats ? NDArray.of(floats) : NDArray.of((double[]) elements);
  }

  /** The sum overwrites this operand's elements, as Spark allows. */
  Packed add(Packed other) {
    if (elements instanceof float[] sums && other.elements instanceof float[] terms) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] += terms[i];
      }
    } else if (elements instanceof double[] sums && other.elements instanceof double[] terms) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] += terms[i];
      }
    }
    return new Packed(elements != null ? elements : other.elements, rows + other.rows);
  }
}
