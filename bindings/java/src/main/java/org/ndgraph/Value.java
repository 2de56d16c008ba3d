package org.ndgraph;

import java.util.List;
import java.util.function.BinaryOperator;

/** What an op takes: an array, on which it runs, or a symbol, for which it adds a node. {@link Ops} has every op. */
public sealed interface Value<T extends Value<T>> permits NDArray, Symbol {
  /** For a symbol, null if it is not known. */
  DType dtype();

  /** For a symbol, a size that may vary is -1, and the whole is null if the rank is not known. */
  long[] shape();

  default T add(T other) {
    return Ops.add(self(), other);
  }

  default T add(double number) {
    return with(number, Ops::add);
  }

  default T sub(T other) {
    return Ops.subtract(self(), other);
  }

  default T sub(double number) {
    return with(number, Ops::subtract);
  }

  default T mul(T other) {
    return Ops.multiply(self(), other);
  }

  default T mul(double number) {
    return with(number, Ops::multiply);
  }

  default T div(T other) {
    return Ops.realdiv(self(), other);
  }

  default T div(double number) {
    return with(number, Ops::realdiv);
  }

  default T lessThan(double number) {
    return with(number, Ops::less);
  }

  default T greaterThan(double number) {
    return with(number, Ops::greater);
  }

  default T matmul(T other) {
    return Ops.matmul(self(), other);
  }

  /** One size may be -1. */
  default T reshape(long... shape) {
    return Calls.one("reshape", List.of(self()), new Settings().with("shape", shape));
  }

  /** With no axes, it reverses them all. */
  default T transpose(long... axes) {
    return Calls.one("permute", List.of(self()), new Settings().with("axes", axes.length > 0 ? axes : null));
  }

  default T cast(DType dtype) {
    return Calls.one("cast", List.of(self()), new Settings().with("dtype", dtype));
  }

  private T self() {
    return Json.as(this);
  }

  /** A number takes this value's dtype where it can, so that it does not widen the result. */
  private T with(double number, BinaryOperator<T> op) {
    DType own = dtype();
    try (NDArray exact = NDArray.scalar(number);
        NDArray typed = exact.to(own == null ? DType.FLOAT32 : own);
        NDArray single = exact.to(DType.FLOAT32)) {
      NDArray operand = typed.dtype().isFloating() || typed.toDoubleArray()[0] == number ? typed : single;
      return op.apply(self(), Json.as(this instanceof Symbol symbol ? symbol.builder().constant(operand) : operand));
    }
  }
}
