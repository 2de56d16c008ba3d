package org.ndgraph;

import java.util.List;
import java.util.Map;

/**
 * One call of a user's op, as its code sees it.
 *
 * @param <T> what stands for an array: a symbol in a body or a gradient, a type in a shape function, or in a kernel the
 *     array itself, which is closed when the kernel returns
 */
public final class Invocation<T> {
  private final List<T> operands;
  private final int results;
  private final Map<String, Object> attributes;
  private final long stream;

  Invocation(List<T> operands, int results, Map<String, Object> attributes, long stream) {
    this.operands = operands;
    this.results = results;
    this.attributes = attributes;
    this.stream = stream;
  }

  /** An input that is left out is null. */
  public List<T> inputs() {
    return operands.subList(0, operands.size() - 2 * results);
  }

  public T input(int index) {
    return element(inputs(), index, "input");
  }

  /** In a gradient, this gives one of the op's results. */
  public T result(int index) {
    return element(operands.subList(operands.size() - 2 * results, operands.size() - results), index, "result");
  }

  /** In a gradient, this gives the gradient that arrives at a result. */
  public T upstream(int index) {
    return element(operands.subList(operands.size() - results, operands.size()), index, "upstream");
  }

  /**
   * Gives a Boolean, Long, Double, long[], double[], DType or String, or null if unset. The result also converts to any
   * int, long, float or double, or an array of them, that holds its value.
   *
   * @param wanted leave it out; the compiler then shows with it which type the caller wants
   */
  @SafeVarargs
  @SuppressWarnings("varargs")
  public final <V> V attribute(String name, V... wanted) {
    if (!attributes.containsKey(name)) {
      throw NdgraphException.invalid("unknown attribute '%s'; the attributes are %s", name, attributes.keySet());
    }
    return Unchecked.cast(AttributeValues.converted(name, attributes.get(name), wanted.getClass().componentType()));
  }

  public double number(String name) {
    return whenSet(name, this.<Double>attribute(name));
  }

  public long integer(String name) {
    return whenSet(name, this.<Long>attribute(name));
  }

  public boolean flag(String name) {
    return whenSet(name, this.<Boolean>attribute(name));
  }

  /** A CUDA function must queue its work on this cudaStream_t. */
  public long stream() {
    return stream;
  }

  private static <V> V whenSet(String name, V value) {
    if (value == null) {
      throw NdgraphException.invalid("attribute '%s' is unset, and has no default", name);
    }
    return value;
  }

  private T element(List<T> list, int index, String kind) {
    if (index < 0 || index >= list.size()) {
      throw NdgraphException.invalid("%s: expected an index below %d, got %d", kind, list.size(), index);
    }
    return list.get(index);
  }
}
