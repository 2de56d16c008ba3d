package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import java.util.stream.LongStream;

/**
 * Declares a user's op, which {@link Ndgraph#call} then runs. It has either a body, or shapes and a CPU function. They
 * are called on whichever threads run it, and what they throw comes out of that run.
 *
 * <pre>new Op("twice").inputs("x").body(call -&gt; List.of(call.input(0).mul(2))).register();</pre>
 */
public final class Op {
  private static final int BODY = 1;
  private static final int GRADIENT = 2;
  private static final int SHAPES = 3;
  private static final int CPU = 4;
  private static final int CUDA = 5;
  private static final int REPLACES = 1;
  private static final int HAS_EFFECTS = 2;

  private final String name;
  private final String doc;
  private final List<LongConsumer> steps = new ArrayList<>();
  private final Map<String, AttributeType> attributes = new LinkedHashMap<>();
  private int flags;

  public Op(String name) {
    this(name, "");
  }

  public Op(String name, String doc) {
    this.name = name;
    this.doc = doc;
  }

  public Op inputs(String... names) {
    Arrays.stream(nonNull(names, "names")).forEach(each -> input(each, "numeric", "one"));
    return this;
  }

  /** `types` is "numeric", "floating" or "integer", and `arity` is "one", "optional" or "variadic". */
  public Op input(String input, String types, String arity) {
    return with(op -> Native.opAddInput(op, Native.utf8(input), Native.utf8(types), Native.utf8(arity)));
  }

  /** The attribute's type is that of its default. */
  public Op attribute(String attribute, Object defaultValue) {
    Object plain = AttributeValues.plain(attribute, defaultValue);
    return attribute(attribute, AttributeType.of(plain), plain, false);
  }

  /** Adds an attribute with no default. */
  public Op attribute(String attribute, AttributeType type, boolean isRequired) {
    return attribute(attribute, nonNull(type, "type"), null, isRequired);
  }

  /** Adds a call for {@link Ndgraph#checkOp}: arrays for the inputs, or a list for a variadic one, and attributes. */
  public Op sample(Map<String, ?> arguments) {
    return with(op -> {
      try (Lease lease = new Lease()) {
        List<Map.Entry<String, NDArray>> inputs = new ArrayList<>();
        Map<String, NDArray> settings = new LinkedHashMap<>();
        nonNull(arguments, "sample").forEach((key, value) -> {
          if (attributes.containsKey(key)) {
            settings.put(key, lease.own(AttributeType.toArray(AttributeValues.plain(key, value))));
          } else {
            List<?> arrays = value instanceof List<?> list ? list : Arrays.asList(value);
            arrays.forEach(array -> inputs.add(Map.entry(key, sampleInput(key, array))));
          }
        });
        Native.opAddSample(op, lease.list(inputs), lease.list(settings));
      }
    });
  }

  /** The body calls other ops. The op then gets SIMD, CUDA, fusion and a gradient, and saved graphs keep it. */
  public Op body(Function<Invocation<Symbol>, List<Symbol>> write) {
    return on(BODY, write, call -> trace(call, write, true));
  }

  /** The function gives a gradient for each input, or null for one that has none. */
  public Op gradient(Function<Invocation<Symbol>, List<Symbol>> write) {
    return on(GRADIENT, write, call -> trace(call, write, false));
  }

  public Op shapes(Function<Invocation<ArrayType>, List<ArrayType>> infer) {
    return on(SHAPES, infer, call -> {
      List<ArrayType> inputs = LongStream.range(0, Native.invocationInputCount(call))
          .mapToObj(index -> Native.invocationInputType(call, index))
          .map(words -> words[0] == 0 ? null
              : new ArrayType(DType.of(words[0]), Arrays.copyOfRange(words, 1, words.length)))
          .toList();
      for (ArrayType output : returned(infer.apply(invocation(call, inputs, 0)), "shape function", true)) {
        Native.invocationDeclareOutput(call, output.dtype().number(), output.shape().length, output.shape());
      }
    });
  }

  /** The kernel's results are copied, and are not closed. */
  public Op cpu(Function<Invocation<NDArray>, List<NDArray>> kernel) {
    return on(CPU, kernel, call -> compute(call, kernel));
  }

  public Op cuda(Function<Invocation<NDArray>, List<NDArray>> kernel) {
    return on(CUDA, kernel, call -> compute(call, kernel));
  }

  /** The source defines {@code __device__ void run(const Call& call, long index)}. */
  public Op cudaSource(String source) {
    return with(op -> Native.opSetCudaSource(op, Native.utf8(source)));
  }

  /** The op's calls are then never merged by CSE, nor constant-folded. */
  public Op withEffects() {
    flags |= HAS_EFFECTS;
    return this;
  }

  /** Lets the op replace a user's earlier op of the same name. */
  public Op replacing() {
    flags |= REPLACES;
    return this;
  }

  /** The op is the whole process's, and keeps its functions for good. */
  public void register() {
    try (Lease lease = new Lease()) {
      long op = lease.own(Native.opCreate(Native.utf8(name), Native.utf8(doc)), Native::opRelease);
      steps.forEach(step -> step.accept(op));
      Native.opRegister(op, flags);
    }
  }

  private static NDArray sampleInput(String input, Object given) {
    if (given instanceof NDArray array) {
      return array;
    }
    throw NdgraphException.invalid("sample: '%s' is no attribute, so expected an NDArray, got %s", input, given);
  }

  private static <T> List<T> returned(List<T> results, String function, boolean needsEach) {
    if (results == null || needsEach && results.stream().anyMatch(Objects::isNull)) {
      throw NdgraphException.invalid("expected its %s to return a list of results, got %s", function, results);
    }
    return results;
  }

  private Op with(LongConsumer step) {
    steps.add(step);
    return this;
  }

  private Op attribute(String attribute, AttributeType type, Object value, boolean isRequired) {
    attributes.put(attribute, type);
    return with(op -> {
      try (Lease lease = new Lease()) {
        long initial = value == null ? 0 : lease.of(lease.own(AttributeType.toArray(value)));
        Native.opAddAttribute(op, Native.utf8(attribute), Native.utf8(type.word()), initial, isRequired ? 1 : 0);
      }
    });
  }

  private Op on(int role, Object function, LongConsumer callback) {
    nonNull(function, "function");
    LongFunction<byte[]> catching = call -> {
      try {
        callback.accept(call);
        return null;
      } catch (Throwable thrown) {
        return Native.defer(thrown);
      }
    };
    return with(op -> Native.opSetCallback(op, role, catching));
  }

  private <T> Invocation<T> invocation(long call, List<T> operands, int results) {
    Map<String, Object> values = new LinkedHashMap<>();
    try (Lease lease = new Lease()) {
      attributes.forEach((key, type) -> {
        long value = Native.invocationAttribute(call, Native.utf8(key));
        values.put(key, value == 0 ? null : type.fromArray(lease.own(new NDArray(value))));
      });
    }
    return new Invocation<>(operands, results, values, Native.invocationStream(call));
  }

  private void trace(long call, Function<Invocation<Symbol>, List<Symbol>> write, boolean isBody) {
    long[] words = Native.invocationBegin(call);
    try (Builder builder = new Builder(words[0], GraphOptions.DEFAULT)) {
      List<Symbol> symbols =
          Arrays.stream(words).skip(1).mapToObj(each -> each < 0 ? null : new Symbol(builder, (int) each)).toList();
      List<Symbol> results = write.apply(invocation(call, symbols, (int) Native.invocationOutputCount(call)));
      builder.finishTrace(call, returned(results, isBody ? "body" : "gradient", isBody));
    }
  }

  private void compute(long call, Function<Invocation<NDArray>, List<NDArray>> kernel) {
    try (Lease lease = new Lease()) {
      List<NDArray> inputs = Arrays.stream(Native.invocationCopyInputs(call))
          .mapToObj(handle -> handle == 0 ? null : lease.own(new NDArray(handle)))
          .toList();
      if ((flags & HAS_EFFECTS) != 0) {
        Native.noteEffect();
      }
      long[] results = lease.of(returned(kernel.apply(invocation(call, inputs, 0)), "kernel", true));
      Native.invocationCopyToOutputs(call, results, results.length);
    }
  }
}
