package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.lang.reflect.Array;
import java.util.Arrays;
import java.util.Map;

/** Converts between an NDArray and Java's arrays of arrays, such as a float[][]. */
final class NestedArrays {
  private static final Map<Class<?>, DType> DTYPES = Map.of(float.class, DType.FLOAT32, double.class, DType.FLOAT64,
      long.class, DType.INT64, int.class, DType.INT32, short.class, DType.INT16, byte.class, DType.INT8,
      boolean.class, DType.BOOL, String.class, DType.UTF8);

  private record Kind(Class<?> element, int rank) {
    static Kind of(Class<?> type) {
      Class<?> element = type;
      int rank = 0;
      for (; element.isArray(); element = element.getComponentType()) {
        rank++;
      }
      if (rank == 0 || !DTYPES.containsKey(element)) {
        throw NdgraphException.invalid(
            "expected an array type of numbers, booleans or strings, such as float[][], got %s", type.getSimpleName());
      }
      return new Kind(element, rank);
    }
  }

  private NestedArrays() {}

  static NDArray toNdArray(Object nested) {
    Kind kind = Kind.of(nonNull(nested, "elements").getClass());
    long[] shape = new long[kind.rank()];
    Object first = nested;
    for (int axis = 0; axis < shape.length && first != null; axis++) {
      shape[axis] = Array.getLength(first);
      first = shape[axis] > 0 ? Array.get(first, 0) : null;
    }
    double count = Arrays.stream(shape).asDoubleStream().reduce(1, (product, size) -> product * size);
    Object flat = Array.newInstance(kind.element(), NDArray.fitted((long) count));
    copyRows(nested, flat, shape, 0, 0, true);
    return NDArray.create(DTYPES.get(kind.element()), flat, shape);
  }

  static <T> T toNested(NDArray array, Class<T> type) {
    Kind kind = Kind.of(nonNull(type, "type"));
    long[] shape = array.shape();
    if (shape.length != kind.rank()) {
      throw NdgraphException.invalid("%s: expected an array of rank %d, got the shape %s", type.getSimpleName(),
          kind.rank(), Arrays.toString(shape));
    }
    Object flat = switch (DTYPES.get(kind.element())) {
      case UTF8 -> array.toStringArray();
      case INT8 -> array.toByteArray();
      default -> array.read(DTYPES.get(kind.element()), count -> Array.newInstance(kind.element(), count));
    };
    Object nested = Array.newInstance(kind.element(), Arrays.stream(shape).mapToInt(NDArray::fitted).toArray());
    copyRows(nested, flat, shape, 0, 0, false);
    return type.cast(nested);
  }

  /** Copies each innermost row to or from its place in the flat array, and returns the offset after the last. */
  private static int copyRows(Object nested, Object flat, long[] shape, int axis, int offset, boolean flattens) {
    if (nested == null || Array.getLength(nested) != shape[axis]) {
      throw NdgraphException.invalid("elements: expected every array on axis %d to have the length %d, got %s", axis,
          shape[axis], nested == null ? null : Array.getLength(nested));
    }
    int length = (int) shape[axis];
    if (axis + 1 == shape.length) {
      System.arraycopy(flattens ? nested : flat, flattens ? 0 : offset, flattens ? flat : nested, flattens ? offset : 0,
          length);
      return offset + length;
    }
    int next = offset;
    for (Object row : (Object[]) nested) {
      next = copyRows(row, flat, shape, axis + 1, next, flattens);
    }
    return next;
  }
}
