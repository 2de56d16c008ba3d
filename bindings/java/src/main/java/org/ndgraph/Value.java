package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.List;
import java.util.function.BinaryOperator;

/**
 * An op's input is an array, on which it runs, or a symbol, for which it adds a node. {@link Ops} has every op. A
 * number takes this value's dtype if it fits, and a double beside integers is float32.
 */
public sealed interface Value<T extends Value<T>> permits NDArray, Symbol {
  /** A symbol gives null if its dtype is not known. */
  DType dtype();

  /** For a symbol, a size that may vary is -1, and the whole is null if the rank is not known. */
  long[] shape();

  default T add(T other) {
    return Ops.add(self(), other);
  }

  default T add(long number) {
    return with(Native.plainInteger(number), Ops::add);
  }

  default T add(double number) {
    return with(Native.plainNumber(number), Ops::add);
  }

  default T sub(T other) {
    return Ops.subtract(self(), other);
  }

  default T sub(long number) {
    return with(Native.plainInteger(number), Ops::subtract);
  }

  default T sub(double number) {
    return with(Native.plainNumber(number), Ops::subtract);
  }

  default T mul(T other) {
    return Ops.multiply(self(), other);
  }

  default T mul(long number) {
    return with(Native.plainInteger(number), Ops::multiply);
  }

  default T mul(double number) {
    return with(Native.plainNumber(number), Ops::multiply);
  }

  default T div(T other) {
    return Ops.realdiv(self(), other);
  }

  default T div(long number) {
    return with(Native.plainInteger(number), Ops::realdiv);
  }

  default T div(double number) {
    return with(Native.plainNumber(number), Ops::realdiv);
  }

  default T lessThan(long number) {
    return with(Native.plainInteger(number), Ops::less);
  }

  default T lessThan(double number) {
    return with(Native.plainNumber(number), Ops::less);
  }

  default T greaterThan(long number) {
    return with(Native.plainInteger(number), Ops::greater);
  }

  default T greaterThan(double number) {
    return with(Native.plainNumber(number), Ops::greater);
  }

  default T matmul(T other) {
    return Ops.matmul(self(), other);
  }

  /** One size may be -1. */
  default T reshape(long... shape) {
    return Calls.one("reshape", List.of(self()), new Settings().with("shape", shape));
  }

  /** With no axes given, all the axes are reversed. */
  default T transpose(long... axes) {
    long[] order = nonNull(axes, "axes").length > 0 ? axes : null;
    return Calls.one("permute", List.of(self()), new Settings().with("axes", order));
  }

  default T cast(DType dtype) {
    return Calls.one("cast", List.of(self()), new Settings().with("dtype", dtype));
  }

  private T self() {
    return Unchecked.cast(this);
  }

  private T with(long handle, BinaryOperator<T> op) {
    try (NDArray number = new NDArray(handle)) {
      T operand = Unchecked.cast(this instanceof Symbol symbol ? symbol.builder().number(number) : number);
      return op.apply(self(), operand);
    }
  }
}
