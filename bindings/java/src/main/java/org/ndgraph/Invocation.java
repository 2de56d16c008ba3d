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

  /** One that is left out is null. */
  public List<T> inputs() {
    return operands.subList(0, operands.size() - 2 * results);
  }

  public T input(int index) {
    return inputs().get(index);
  }

  /** In a gradient, one of the op's results. */
  public T result(int index) {
    return operands.subList(operands.size() - 2 * results, operands.size() - results).get(index);
  }

  /** In a gradient, the gradient that arrives at a result. */
  public T upstream(int index) {
    return operands.subList(operands.size() - results, operands.size()).get(index);
  }

  /** A Boolean, Long, Double, long[], double[], DType or String; or null if it is unset. */
  public <V> V attribute(String name) {
    if (!attributes.containsKey(name)) {
      throw NdgraphException.invalid("unknown attribute '%s'; the attributes are %s", name, attributes.keySet());
    }
    return Json.as(attributes.get(name));
  }

  public double number(String name) {
    return this.<Number>attribute(name).doubleValue();
  }

  public long integer(String name) {
    return this.<Long>attribute(name);
  }

  public boolean flag(String name) {
    return this.<Boolean>attribute(name);
  }

  /** In a CUDA function, the cudaStream_t for its work. */
  public long stream() {
    return stream;
  }
}
