package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.net.URI;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/** Gives access to the registry of ops, and to the settings of the process. */
public final class Ndgraph {
  /** A second load does nothing, but the engine would take a second copy from a zip for another plug-in. */
  private static final Set<URI> PLUGINS = new HashSet<>();

  private Ndgraph() {}

  public static String version() {
    return Native.string(Native.version());
  }

  /** Restarts the random stream. */
  public static void seed(long seed) {
    seed(seed, "philox");
  }

  /** With the generator "nd4j", the stream is the one that ND4J gives for this seed. */
  public static void seed(long seed, String generator) {
    Native.seed(seed, Native.utf8(generator));
  }

  /** Sets the CPU threads for ops, and for graphs that name no count. 0 restores the default. */
  public static void setThreads(int count) {
    Native.setThreads(count);
  }

  public static int threads() {
    return Native.threads();
  }

  /** Waits for all queued GPU work, and throws any error that it met. */
  public static void synchronize() {
    Native.synchronize();
  }

  /** Does some work on this thread, and queues what it does on the GPU on the cudaStream_t that has this handle. */
  public static <T> T onStream(long stream, String device, Supplier<T> work) {
    Native.streamEnter(Native.utf8(device), stream);
    try {
      return nonNull(work, "work").get();
    } finally {
      Native.streamLeave();
    }
  }

  /** Calls an op of one result, built-in or a user's, on arrays or on symbols. */
  @SafeVarargs
  @SuppressWarnings("varargs")
  public static <T extends Value<T>> T call(String op, T... inputs) {
    return call(op, Arrays.asList(nonNull(inputs, "inputs")), Map.of());
  }

  public static <T extends Value<T>> T call(String op, List<T> inputs, Map<String, ?> attributes) {
    return Calls.only(op, callAll(op, inputs, attributes));
  }

  public static <T extends Value<T>> List<T> callAll(String op, List<T> inputs, Map<String, ?> attributes) {
    return Calls.dispatch(op, inputs, Settings.of(attributes), false);
  }

  /** Returns each op's declaration, as {@code ndgraph ops --json} prints it. */
  public static List<Map<String, Object>> describeOps() {
    return Json.parse(Native.opsDescribe());
  }

  public static Map<String, Object> describeOp(String op) {
    return Json.parse(Lease.strings(lease -> Native.opDescribe(Native.utf8(op))).get(0));
  }

  public static Map<String, String> checkOp(String op) {
    return checkOp(op, "cpu");
  }

  /** Runs the registry suite on an op, and gives each check's outcome. If any fails, the exception lists them. */
  public static Map<String, String> checkOp(String op, String device) {
    Map<String, String> outcomes = new LinkedHashMap<>();
    Lease.named(lease -> Native.opCheck(Native.utf8(op), Native.utf8(device)))
        .forEach((check, outcome) -> outcomes.put(check, outcome.toStringArray()[0]));
    String failed = outcomes.entrySet().stream()
        .filter(each -> each.getValue().startsWith("failed"))
        .map(each -> "\n  " + each.getKey() + ": " + each.getValue())
        .collect(Collectors.joining());
    if (!failed.isEmpty()) {
      throw NdgraphException.invalid("%s fails some checks:%s", op, failed);
    }
    return outcomes;
  }

  /** Runs a shared library's code, which adds its ops. */
  public static void loadPlugin(Path library) {
    synchronized (PLUGINS) {
      if (NativeFiles.isLocal(library) || !PLUGINS.contains(library.toUri())) {
        PLUGINS.add(NativeFiles.read(library, name -> {
          Native.pluginLoad(name);
          return library.toUri();
        }));
      }
    }
  }
}
