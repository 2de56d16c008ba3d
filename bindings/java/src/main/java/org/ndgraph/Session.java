package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * Runs a graph step by step, and keeps its state, such as a KV cache, between the steps. Threads that use one take
 * turns, and a step that fails leaves it as it was. It stays usable after its graph is closed.
 */
public final class Session extends Resource {
  private Session(long handle) {
    super(handle, Native::sessionRelease);
    MemoryPressure.check(0);
  }

  static Session of(Graph graph, SessionOptions options) {
    byte[][] inputs = Native.utf8(options.state().keySet().toArray(String[]::new), "state");
    byte[][] outputs = Native.utf8(options.state().values().toArray(String[]::new), "state");
    long capacity = options.capacity() == null ? 0 : options.capacity();
    int dtype = options.cacheDtype() == null ? 0 : options.cacheDtype().number();
    return new Session(
        Lease.get(lease -> Native.sessionCreate(lease.of(graph), inputs, outputs, inputs.length, capacity, dtype)));
  }

  /**
   * Takes a step. Feed only what is new, since the session makes the masks and positions. With no output named, the
   * results are the graph's outputs that are not state.
   */
  public Map<String, NDArray> run(Map<String, NDArray> feeds, String... outputs) {
    return run(feeds, Map.of(), outputs);
  }

  /** Also computes the values that `out` names, into its arrays. The results of those names share their memory. */
  public Map<String, NDArray> run(Map<String, NDArray> feeds, Map<String, NDArray> out, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    nonNull(out, "out");
    return Lease.named(
        lease -> Native.sessionRun(lease.of(this), lease.list(feeds), names, names.length, lease.list(out)));
  }

  /** Takes a step, and times its kernels as {@link Graph#profile} does. */
  public List<Graph.Step> profile(Map<String, NDArray> feeds, Path trace, String... outputs) {
    byte[][] names = Native.utf8(outputs, "outputs");
    return Profiles.steps(trace, path -> Lease.strings(
        lease -> Native.sessionProfile(lease.of(this), lease.list(feeds), names, names.length, path)).get(0));
  }

  /** Returns the length of the longest sequence. */
  public long length() {
    return Lease.get(lease -> Native.sessionLength(lease.of(this)));
  }

  /** Returns each sequence's own length. There are none before the first step. */
  public long[] lengths() {
    try (NDArray lengths = new NDArray(Lease.get(lease -> Native.sessionLengths(lease.of(this))))) {
      return lengths.toLongArray();
    }
  }

  /** Cuts each sequence back to at most this length. */
  public void truncate(long length) {
    try (Lease lease = new Lease()) {
      Native.sessionTruncate(lease.of(this), length);
    }
  }

  /** Forgets all the steps. */
  public void reset() {
    try (Lease lease = new Lease()) {
      Native.sessionReset(lease.of(this));
    }
  }

  /** Returns a session that goes on from the same state, apart from this one. */
  public Session copy() {
    return new Session(Lease.get(lease -> Native.sessionCopy(lease.of(this))));
  }

  /** Returns copies of the state, under the names of its inputs. Feeding them to a new session restores it. */
  public Map<String, NDArray> state() {
    return Lease.named(lease -> Native.sessionState(lease.of(this)));
  }

  @Override
  public String toString() {
    return textOrReason("Session", () -> "Session(lengths=" + Arrays.toString(lengths()) + ")");
  }
}
