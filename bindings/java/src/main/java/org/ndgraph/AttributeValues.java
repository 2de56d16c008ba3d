package org.ndgraph;

import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.stream.IntStream;

/** Converts between Java's many types and the seven that attributes have, which {@link Invocation#attribute} lists. */
final class AttributeValues {
  private AttributeValues() {}

  /** Any number becomes a Long or a Double, and any collection or array of them a long[] or a double[]. */
  static Object plain(String name, Object value) {
    if (value instanceof Boolean || value instanceof String || value instanceof DType || value instanceof long[]
        || value instanceof double[]) {
      return value;
    }
    List<?> elements = elementsOf(value);
    if (elements == null) {
      return plainNumber(name, value);
    }
    List<Number> numbers = elements.stream().map(each -> plainNumber(name, each)).toList();
    return numbers.stream().allMatch(Long.class::isInstance) ? numbers.stream().mapToLong(Number::longValue).toArray()
        : numbers.stream().mapToDouble(Number::doubleValue).toArray();
  }

  /** Converts a plain value to another type. An integer is never truncated. */
  static Object converted(String name, Object value, Class<?> type) {
    if (value == null || type.isInstance(value)) {
      return value;
    }
    List<?> elements = elementsOf(value);
    if (elements != null && type.isAssignableFrom(List.class)) {
      return elements;
    }
    if (elements != null && type.isArray()) {
      Object array = Array.newInstance(type.componentType(), elements.size());
      for (int i = 0; i < elements.size(); i++) {
        Array.set(array, i, converted(name, elements.get(i), type.componentType()));
      }
      return array;
    }
    Number number = value instanceof Number given ? numberAs(given, type) : null;
    if (number == null) {
      throw NdgraphException.invalid("attribute '%s': expected a value that is a %s, got %s", name,
          type.getSimpleName(), elements != null ? elements : value);
    }
    return number;
  }

  private static Number numberAs(Number number, Class<?> type) {
    if (type == Double.class || type == double.class) {
      return number.doubleValue();
    }
    if (type == Float.class || type == float.class) {
      return number.floatValue();
    }
    long whole = number.longValue();
    if (number instanceof Double real && (real != whole || real >= 0x1p63)) {
      return null;
    }
    if (type == Long.class || type == long.class) {
      return whole;
    }
    return (type == Integer.class || type == int.class) && whole == (int) whole ? Integer.valueOf((int) whole) : null;
  }

  private static Number plainNumber(String name, Object value) {
    if (value instanceof Double || value instanceof Float || value instanceof BigDecimal
        || value instanceof BigInteger big && big.bitLength() >= Long.SIZE) {
      return ((Number) value).doubleValue();
    }
    if (value instanceof Number number) {
      return number.doubleValue() % 1 == 0 ? (Number) number.longValue() : (Number) number.doubleValue();
    }
    throw NdgraphException.invalid("attribute '%s': expected a boolean, a number, numbers, a string or a dtype, got %s",
        name, value == null ? "null" : "a " + value.getClass().getSimpleName());
  }

  /** Returns null unless the value is a collection or an array. */
  private static List<?> elementsOf(Object value) {
    if (value instanceof Collection<?> collection) {
      return Arrays.asList(collection.toArray());
    }
    boolean isArray = value != null && value.getClass().isArray();
    return isArray ? IntStream.range(0, Array.getLength(value)).mapToObj(i -> Array.get(value, i)).toList() : null;
  }
}
