package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.LongStream;

/**
 * A SameDiff graph, an ONNX model or a SystemML plan, ready to run. Any number of threads may run it at once, and
 * interrupting one stops its run.
 */
public final class Graph extends Resource {
  /** A step is one kernel of a run. A fused step has the name of one of its nodes. */
  public record Step(String node, String op, String kernel, String results, double seconds) {}

  // These are values of the C interface's ndg_value_group.
  private static final int INPUTS = 1;
  private static final int OUTPUTS = 3;
  private static final int LOSSES = 4;
  private static final int TRAINABLES = 5;

  private final GraphOptions options;

  Graph(long handle, GraphOptions options) {
    super(handle, Native::graphRelease);
    this.options = options;
    MemoryPressure.check(0);
  }

  public static Graph load(Path path) {
    return load(path, GraphOptions.DEFAULT);
  }

  public static Graph load(Path path, GraphOptions options) {
    return NativeFiles.readGraph(path, loaderWith(options));
  }

  public static Graph load(InputStream stream) {
    return load(stream, GraphOptions.DEFAULT);
  }

  /** Reads the stream to its end, and leaves it open. An ONNX model with external data needs a path or a resource. */
  public static Graph load(InputStream stream, GraphOptions options) {
    try {
      return load(nonNull(stream, "stream").readAllBytes(), options);
    } catch (IOException cause) {
      throw NdgraphException.badFile(cause, "cannot read the stream: %s", cause);
    }
  }

  public static Graph load(byte[] bytes) {
    return load(bytes, GraphOptions.DEFAULT);
  }

  public static Graph load(byte[] bytes, GraphOptions options) {
    nonNull(bytes, "bytes");
    nonNull(options, "options");
    return new Graph(Native.graphLoadBytes(bytes, bytes.length, Native.utf8(options.device()), options.threads(),
        options.optimize() ? 0 : 1, options.precisionName(), options.tune() ? 1 : 0, options.allowMissingOps() ? 1 : 0,
        options.weightsName(), options.normalize() ? 1 : 0, Native.utf8(options.savedBy())), options);
  }

  public static Graph loadResource(String name) {
    return loadResource(name, GraphOptions.DEFAULT);
  }

  /** Loads a resource such as "models/moons.fb", and any external data beside it, by the thread's class loader. */
  public static Graph loadResource(String name, GraphOptions options) {
    ClassLoader loader = Thread.currentThread().getContextClassLoader();
    return NativeFiles.readGraph(loader != null ? loader : Graph.class.getClassLoader(),
        nonNull(name, "name").replaceFirst("^/", ""), loaderWith(options));
  }

  private static Function<byte[], Graph> loaderWith(GraphOptions options) {
    nonNull(options, "options");
    return name -> new Graph(Native.graphLoad(name, Native.utf8(options.device()), options.threads(),
        options.optimize() ? 0 : 1, options.precisionName(), options.tune() ? 1 : 0, options.allowMissingOps() ? 1 : 0,
        options.weightsName(), options.normalize() ? 1 : 0, Native.utf8(options.savedBy())), options);
  }

  /** Returns what {@code ndgraph inspect --json} prints, with the nodes under the key "nodes". */
  public Map<String, Object> describe() {
    try (Lease lease = new Lease()) {
      return Json.parse(Native.graphDescribe(lease.of(this)));
    }
  }

  public GraphOptions options() {
    return options;
  }

  public List<ValueInfo> inputs() {
    return values(INPUTS);
  }

  /** A run that names no values computes these. */
  public List<ValueInfo> outputs() {
    return values(OUTPUTS);
  }

  public List<ValueInfo> trainables() {
    return values(TRAINABLES);
  }

  public List<String> losses() {
    return values(LOSSES).stream().map(ValueInfo::name).toList();
  }

  public Metadata metadata() {
    return Metadata.of(Lease.named(lease -> Native.graphMetadata(lease.of(this))));
  }

  /** Returns copies of the trainables and constants, on the CPU. */
  public Map<String, NDArray> weights() {
    return Lease.named(lease -> Native.graphWeights(lease.of(this)));
  }

  /** Returns a graph in which copies of these replace the weights of the same names. */
  public Graph withWeights(Map<String, NDArray> weights) {
    return new Graph(Lease.get(lease -> Native.graphWithWeights(lease.of(this), lease.list(weights))), options);
  }

  /** Returns a graph that shares the weights, but lacks what only resumed training needs, such as Adam's moments. */
  public Graph withoutOptimizerState() {
    return new Graph(Lease.get(lease -> Native.graphWithoutOptimizerState(lease.of(this))), options);
  }

  /** Computes the named values. Only the inputs that they depend on need be fed, and each is cast to its dtype. */
  public Map<String, NDArray> run(Map<String, NDArray> feeds, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    return Lease.named(lease -> Native.graphRun(lease.of(this), lease.list(feeds), names, names.length, 0));
  }

  /** Also computes the values that `out` names, into its arrays. The results of those names share their memory. */
  public Map<String, NDArray> run(Map<String, NDArray> feeds, Map<String, NDArray> out, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    nonNull(out, "out");
    return Lease.named(
        lease -> Native.graphRun(lease.of(this), lease.list(feeds), names, names.length, lease.list(out)));
  }

  /** Begins a series of runs that keeps its state from each to the next. The state is found by its usual names. */
  public Session session() {
    return session(SessionOptions.DEFAULT);
  }

  public Session session(SessionOptions choices) {
    return Session.of(this, nonNull(choices, "options"));
  }

  /** Returns the ids of the tokens that follow a prompt. Each is computed when it is asked for. */
  public Generation<Long> generate(long[] prompt, GenerationOptions choices) {
    return new Generation<>(this, new long[][] {nonNull(prompt, "prompt")}, choices, tokens -> tokens[0]);
  }

  /** Each item has a token for each prompt, or {@link Generation#NO_TOKEN} for a sequence that has ended. */
  public Generation<long[]> generate(long[][] prompts, GenerationOptions choices) {
    return new Generation<>(this, prompts, choices, tokens -> tokens);
  }

  /** Runs, and lets a SystemML plan read the inputs that are not fed from its files, and carry out its writes. */
  public Map<String, NDArray> runWithFiles(Map<String, NDArray> feeds, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    return Lease.named(lease -> Native.graphRunWithFiles(lease.of(this), lease.list(feeds), names, names.length));
  }

  /** Differentiates the summed losses, or else the outputs, for the named values or else the trainables. */
  public Map<String, NDArray> gradients(Map<String, NDArray> feeds, String... wrt) {
    return gradients(feeds, Map.of(), wrt);
  }

  /** Computes the vector-Jacobian product with the gradients that arrive at some values, by name. */
  public Map<String, NDArray> gradients(Map<String, NDArray> feeds, Map<String, NDArray> upstream, String... wrt) {
    byte[][] names = Native.utf8(wrt, "wrt");
    return Lease.named(
        lease -> Native.graphGradients(lease.of(this), lease.list(feeds), names, names.length, lease.list(upstream)));
  }

  /** The gradient of a matrix that is only looked up, or multiplied with sparse ones, is block-sparse. */
  public Map<String, NDArray> sparseGradients(Map<String, NDArray> feeds, String... wrt) {
    byte[][] names = Native.utf8(wrt, "wrt");
    return Lease.named(lease -> Native.graphSparseGradients(lease.of(this), lease.list(feeds), names, names.length, 0));
  }

  /** Runs once, and times each step. Unless `trace` is null, that file gets the steps as a Chrome trace. */
  public List<Step> profile(Map<String, NDArray> feeds, Path trace, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    return Profiles.steps(trace, path -> Lease.strings(
        lease -> Native.graphProfile(lease.of(this), lease.list(feeds), names, names.length, path)).get(0));
  }

  /**
   * Writes an ONNX model if the name ends in .onnx, the weights if it ends in .safetensors, and else a SameDiff file.
   * For that, the result has the nodes or other causes that would keep ND4J from loading it.
   */
  public List<String> save(Path path) {
    return NativeFiles.write(path, name -> Lease.strings(lease -> Native.graphSave(lease.of(this), name)));
  }

  /** Returns the SameDiff file that save would write. */
  public byte[] toBytes() {
    try (NDArray bytes = new NDArray(Lease.get(lease -> Native.graphSaveBytes(lease.of(this))))) {
      return bytes.toByteArray();
    }
  }

  private List<ValueInfo> values(int group) {
    try (Lease lease = new Lease()) {
      long own = lease.of(this);
      return LongStream.range(0, Native.graphValueCount(own, group))
          .mapToObj(index -> ValueInfo.of(Native.graphValueName(own, group, index),
              Native.graphValueType(own, group, index), axis -> Native.graphValueSizeName(own, group, index, axis)))
          .toList();
    }
  }
}
