package org.ndgraph;

/** The type of an attribute of a user's op. */
public enum AttributeType {
  BOOL("bool"), INT("int"), NUMBER("number"), INTS("list of int"), NUMBERS("list of number"), DTYPE("dtype"),
  TEXT("text");

  private final String word;

  AttributeType(String word) {
    this.word = word;
  }

  /** The value must come from {@link AttributeValues#plain}. */
  static AttributeType of(Object value) {
    if (value instanceof Number) {
      return value instanceof Double ? NUMBER : INT;
    }
    if (value instanceof long[] || value instanceof double[]) {
      return value instanceof long[] ? INTS : NUMBERS;
    }
    return value instanceof Boolean ? BOOL : value instanceof DType ? DTYPE : TEXT;
  }

  /** The engine takes and gives a value as an array of its elements. */
  static NDArray toArray(Object value) {
    return switch (of(value)) {
      case BOOL -> NDArray.scalar((Boolean) value);
      case INT -> NDArray.scalar(((Number) value).longValue());
      case NUMBER -> NDArray.scalar(((Number) value).doubleValue());
      case INTS -> NDArray.of((long[]) value);
      case NUMBERS -> NDArray.of((double[]) value);
      case DTYPE -> NDArray.scalar((long) ((DType) value).number());
      case TEXT -> NDArray.of(new String[] {(String) value});
    };
  }

  Object fromArray(NDArray array) {
    return switch (this) {
      case BOOL -> array.toBooleanArray()[0];
      case INT -> array.toLongArray()[0];
      case NUMBER -> array.toDoubleArray()[0];
      case INTS -> array.toLongArray();
      case NUMBERS -> array.toDoubleArray();
      case DTYPE -> DType.of(array.toLongArray()[0]);
      case TEXT -> array.toStringArray()[0];
    };
  }

  String word() {
    return word;
  }
}
