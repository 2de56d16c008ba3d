package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Builds a graph from nothing, or from a copy of another. {@link Ops} adds a node for any call on its symbols. */
public final class Builder extends Resource {
  private static final int NO_SYMBOL = -1;

  private record Region(int number, int results) {}

  private interface Change<T> {
    T apply(Lease lease, long builder);
  }

  private final GraphOptions options;

  public Builder() {
    this(Native.builderCreate(0), GraphOptions.DEFAULT);
  }

  public Builder(Graph start) {
    this(Lease.get(lease -> Native.builderCreate(lease.of(nonNull(start, "start")))), start.options());
  }

  Builder(long handle, GraphOptions options) {
    super(handle, Native::builderRelease);
    this.options = options;
    MemoryPressure.check(0);
  }

  /** Adds an input. A size of -1 may vary, and with a null shape so may the rank. */
  public Symbol placeholder(String name, DType dtype, long... shape) {
    return symbol((lease, own) -> Native.builderPlaceholder(own, Native.utf8(name), nonNull(dtype, "dtype").number(),
        shape == null ? -1 : shape.length, shape == null ? new long[0] : shape));
  }

  /** Adds a trainable weight, which starts as a copy of `value`. */
  public Symbol variable(String name, NDArray value) {
    return symbol((lease, own) -> Native.builderVariable(own, Native.utf8(name), lease.of(value)));
  }

  public Symbol constant(NDArray value) {
    return symbol((lease, own) -> Native.builderConstant(own, null, lease.of(value)));
  }

  public Symbol find(String name) {
    return symbol((lease, own) -> Native.builderFind(own, Native.utf8(name)));
  }

  /** Adds a node for any op, even one with no inputs. */
  public List<Symbol> call(String op, List<Symbol> inputs, Map<String, ?> attributes) {
    return add(op, inputs, Settings.of(attributes));
  }

  /** Adds the gradients of the sum of a value's elements. */
  public List<Symbol> gradients(Symbol result, Symbol... wrt) {
    return gradients(Arrays.asList(result), Arrays.asList((Symbol) null), Arrays.asList(nonNull(wrt, "wrt")));
  }

  /** Adds the gradients of several values, each times the gradient that arrives at it. Null stands for ones. */
  public List<Symbol> gradients(List<Symbol> results, List<Symbol> upstream, List<Symbol> wrt) {
    int[] from = numbers(results, "results");
    int[] arriving = optionalNumbers(upstream, "upstream");
    int[] to = numbers(wrt, "wrt");
    if (arriving.length != from.length) {
      throw NdgraphException.invalid("upstream: expected %d gradients, got %d", from.length, arriving.length);
    }
    return symbols(change((lease, own) -> Native.builderGradients(own, from, arriving, from.length, to, to.length)),
        to.length);
  }

  /** Adds an If. Each function is called once, to add the nodes of its branch. */
  public synchronized List<Symbol> cond(Symbol condition, Supplier<List<Symbol>> ifTrue,
      Supplier<List<Symbol>> ifFalse) {
    int test = numbers(Arrays.asList(condition), "condition")[0];
    Region first = region(new int[0], "ifTrue", none -> nonNull(ifTrue, "ifTrue").get());
    Region second = region(new int[0], "ifFalse", none -> nonNull(ifFalse, "ifFalse").get());
    return symbols(change((lease, own) -> Native.builderIf(own, test, first.number(), second.number())),
        first.results());
  }

  /** Adds a While, and gives its last values. Both functions take the carried values, and `body` gives the next. */
  public synchronized List<Symbol> whileLoop(List<Symbol> initial, Function<List<Symbol>, Symbol> condition,
      UnaryOperator<List<Symbol>> body) {
    int[] start = numbers(initial, "initial");
    Region test = region(start, "condition", carried -> Arrays.asList(nonNull(condition, "condition").apply(carried)));
    Region step = region(start, "body", nonNull(body, "body"));
    return symbols(change((lease, own) -> Native.builderWhile(own, start, start.length, test.number(), step.number())),
        start.length);
  }

  /**
   * Returns the graph so far, with the starting graph's options. With no outputs given, they are the values that no
   * node reads.
   */
  public Graph build(Symbol... outputs) {
    return build(Arrays.asList(nonNull(outputs, "outputs")), List.of(), options);
  }

  public Graph build(List<Symbol> outputs, List<Symbol> losses, GraphOptions chosen) {
    int[] results = numbers(outputs, "outputs");
    int[] lowered = numbers(losses, "losses");
    nonNull(chosen, "options");
    return new Graph(change((lease, own) -> Native.builderFinish(own, results, results.length, lowered, lowered.length,
        Native.utf8(chosen.device()), chosen.threads(), chosen.optimize() ? 0 : 1,
        chosen.precisionName(), chosen.tune() ? 1 : 0)), chosen);
  }

  /** Makes a symbol of a plain number, which is only for the inputs of ops. */
  Symbol number(NDArray plain) {
    return symbol((lease, own) -> Native.builderNumber(own, lease.of(plain)));
  }

  List<Symbol> add(String op, List<Symbol> inputs, Settings settings) {
    int[] given = optionalNumbers(inputs, "inputs");
    long[] added = change(
        (lease, own) -> Native.builderCall(own, Calls.create(lease, op, settings), given, given.length));
    return symbols((int) added[0], (int) added[1]);
  }

  ValueInfo describe(Symbol symbol) {
    int number = symbol.number();
    return change((lease, own) -> ValueInfo.of(Native.builderValueName(own, number),
        Native.builderValueType(own, number), axis -> Native.builderValueSizeName(own, number, axis)));
  }

  DType dtypeOf(Symbol symbol) {
    int number = change((lease, own) -> Native.builderDtype(own, symbol.number()));
    return number == 0 ? null : DType.of(number);
  }

  synchronized void rename(Symbol symbol, String name) {
    try (Lease lease = new Lease()) {
      Native.builderRename(lease.of(this), symbol.number(), Native.utf8(name));
    }
  }

  /** Makes this builder's graph the result of an op's callback. */
  synchronized void finishTrace(long invocation, List<Symbol> results) {
    int[] given = optionalNumbers(results, "results");
    try (Lease lease = new Lease()) {
      Native.invocationReturn(invocation, lease.of(this), given, given.length);
    }
  }

  private synchronized <T> T change(Change<T> change) {
    try (Lease lease = new Lease()) {
      return change.apply(lease, lease.of(this));
    }
  }

  private Symbol symbol(Change<Integer> add) {
    return new Symbol(this, change(add));
  }

  private List<Symbol> symbols(int first, int count) {
    return IntStream.range(first, first + count).mapToObj(number -> new Symbol(this, number)).toList();
  }

  private int[] numbers(List<Symbol> symbols, String argument) {
    nonNull(symbols, argument).forEach(symbol -> nonNull(symbol, argument));
    return optionalNumbers(symbols, argument);
  }

  private int[] optionalNumbers(List<Symbol> symbols, String argument) {
    return nonNull(symbols, argument).stream().mapToInt(symbol -> {
      if (symbol != null && symbol.builder() != this) {
        throw NdgraphException.invalid("a symbol belongs to another builder");
      }
      return symbol == null ? NO_SYMBOL : symbol.number();
    }).toArray();
  }

  private Region region(int[] like, String name, UnaryOperator<List<Symbol>> body) {
    return change((lease, own) -> {
      List<Symbol> arguments = symbols(Native.builderBeginRegion(own, like, like.length), like.length);
      try {
        int[] results = numbers(body.apply(arguments), "the result of " + name);
        return new Region(Native.builderEndRegion(own, results, results.length), results.length);
      } catch (RuntimeException | Error failure) {
        Native.builderAbandonRegion(own);
        throw failure;
      }
    });
  }
}
