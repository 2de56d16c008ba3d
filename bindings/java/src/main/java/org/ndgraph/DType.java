package org.ndgraph;

import java.util.Locale;

/** The type of an array's elements. A test checks that these constants agree with the engine's table of dtypes. */
public enum DType {
  BOOL(1, 1, false), FLOAT16(3, 2, true), FLOAT32(5, 4, true), FLOAT64(6, 8, true), INT8(7, 1, false),
  INT16(8, 2, false), INT32(9, 4, false), INT64(10, 8, false), UINT8(11, 1, false), UINT16(12, 2, false),
  UINT32(13, 4, false), UINT64(14, 8, false), BFLOAT16(17, 2, true), UTF8(50, 0, false),
  // The rest only store values, one to a byte. Ops cast and move them, but do not compute in them.
  FLOAT8_E4M3FN(64, 1, true), FLOAT8_E4M3FNUZ(65, 1, true), FLOAT8_E5M2(66, 1, true), FLOAT8_E5M2FNUZ(67, 1, true),
  FLOAT8_E8M0FNU(68, 1, true), FLOAT6_E2M3FN(69, 1, true), FLOAT6_E3M2FN(70, 1, true), FLOAT4_E2M1FN(71, 1, true),
  INT4(72, 1, false), UINT4(73, 1, false), INT2(74, 1, false), UINT2(75, 1, false);

  private final int number;
  private final int bytes;
  private final boolean isFloating;

  DType(int number, int bytes, boolean isFloating) {
    this.number = number;
    this.bytes = bytes;
    this.isFloating = isFloating;
  }

  /** Finds a dtype by its number, which is ND4J's if ND4J has the dtype. */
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

  /** Returns the size of one element, or 0 for text. */
  public int bytes() {
    return bytes;
  }

  public boolean isFloating() {
    return isFloating;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
