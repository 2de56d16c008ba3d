package org.ndgraph;

import java.util.Locale;

/** The type of an array's elements. */
public enum DType {
  BOOL(1, 1), FLOAT16(3, 2), FLOAT32(5, 4), FLOAT64(6, 8), INT8(7, 1), INT16(8, 2), INT32(9, 4), INT64(10, 8),
  UINT8(11, 1), UINT16(12, 2), UINT32(13, 4), UINT64(14, 8), BFLOAT16(17, 2), UTF8(50, 0);

  private final int number;
  private final int bytes;

  DType(int number, int bytes) {
    this.number = number;
    this.bytes = bytes;
  }

  /** From ND4J's number for it. */
  public static DType of(long number) {
    for (DType dtype : values()) {
      if (dtype.number == number) {
        return dtype;
      }
    }
    throw NdgraphException.invalid("%d is not the number of a dtype", number);
  }

  public int number() {
    return number;
  }

  /** Of one element, or 0 for text. */
  public int bytes() {
    return bytes;
  }

  public boolean isFloating() {
    return this == FLOAT16 || this == BFLOAT16 || this == FLOAT32 || this == FLOAT64;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
