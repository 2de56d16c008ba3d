package org.ndgraph.spark;

import java.io.Serializable;
import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ml.linalg.Vector;
import org.ndgraph.DType;
import org.ndgraph.NDArray;
import scala.collection.Iterator;
import scala.collection.Seq;

/** Holds one row's value for one input: its shape, and its elements as a flat Java array. */
record Cell(long[] shape, Object elements) implements Serializable {
  static Cell read(Feed feed, Object value) {
    if (value == null) {
      throw feed.invalid("expected a value, got a null");
    }
    if (value instanceof Vector vector) {
      return new Cell(feed.shapeFor(new long[] {vector.size()}), vector.toArray());
    }
    long[] given = new long[feed.depth()];
    Arrays.fill(given, -1);
    List<Object> leaves = new ArrayList<>();
    flatten(feed, value, 0, given, leaves);
    return new Cell(feed.shapeFor(given), unboxed(feed, leaves));
  }

  /** The cells must have one shape. */
  static NDArray stack(List<Cell> cells, DType dtype) {
    Cell first = cells.get(0);
    int length = Array.getLength(first.elements);
    Object all = Array.newInstance(first.elements.getClass().componentType(), Math.multiplyExact(length, cells.size()));
    for (int row = 0; row < cells.size(); row++) {
      System.arraycopy(cells.get(row).elements, 0, all, row * length, length);
    }
    long[] shape = new long[first.shape.length + 1];
    Arrays.setAll(shape, axis -> axis == 0 ? cells.size() : first.shape[axis - 1]);
    if (all instanceof float[] floats) {
      return NDArray.of(floats, shape);
    } else if (all instanceof double[] doubles) {
      return NDArray.of(doubles, shape);
    } else if (all instanceof long[] integers) {
      try (NDArray signed = NDArray.of(integers, shape)) {
        return signed.to(dtype);
      }
    }
    return all instanceof boolean[] flags ? NDArray.of(flags, shape) : NDArray.of((String[]) all, shape);
  }

  private static void flatten(Feed feed, Object value, int level, long[] given, List<Object> leaves) {
    if (value == null) {
      throw feed.invalid("expected a value for each element, got a null");
    }
    if (level == given.length) {
      leaves.add(value);
      return;
    }
    Seq<?> items = (Seq<?>) value;
    if (given[level] >= 0 && given[level] != items.length()) {
      throw feed.invalid("expected inner arrays of one length, got several lengths");
    }
    given[level] = items.length();
    for (Iterator<?> each = items.iterator(); each.hasNext();) {
      flatten(feed, each.next(), level + 1, given, leaves);
    }
  }

  /** An unsigned integer has the same 64 bits. */
  private static long exact(Feed feed, BigDecimal decimal) {
    BigInteger whole = decimal.toBigInteger();
    boolean fits = feed.element() == DType.UINT64 ? whole.signum() >= 0 && whole.bitLength() <= Long.SIZE
        : whole.bitLength() < Long.SIZE;
    if (!fits || decimal.compareTo(new BigDecimal(whole)) != 0) {
      throw Problems.invalid("column '%s', for input '%s': expected a whole number that %s holds, got %s",
          feed.column(), feed.input(), feed.element(), decimal.toPlainString());
    }
    return whole.longValue();
  }

  private static Object unboxed(Feed feed, List<Object> leaves) {
    switch (feed.element()) {
      case UTF8:
        return leaves.toArray(String[]::new);
      case INT64, UINT64:
        return leaves.stream()
            .mapToLong(each -> each instanceof BigDecimal decimal ? exact(feed, decimal) : ((Number) each).longValue())
            .toArray();
      case FLOAT64:
        return leaves.stream().mapToDouble(each -> ((Number) each).doubleValue()).toArray();
      case FLOAT32:
        float[] floats = new float[leaves.size()];
        for (int i = 0; i < floats.length; i++) {
          floats[i] = (Float) leaves.get(i);
        }
        return floats;
      default:
        boolean[] flags = new boolean[leaves.size()];
        for (int i = 0; i < flags.length; i++) {
          flags[i] = (Boolean) leaves.get(i);
        }
        return flags;
    }
  }
}
