package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The generated methods of {@link Ops} call these, to run an op or to add its node. */
final class Calls {
  /** Caches the calls of built-in ops that have no attribute set. The calls are never released. */
  private static final Map<String, Long> PLAIN = new ConcurrentHashMap<>();

  private Calls() {}

  static long create(Lease lease, String op, Settings settings) {
    long call = lease.own(Native.callCreate(Native.utf8(op)), Native::callRelease);
    settings.applyTo(call);
    return call;
  }

  static <T> List<T> joined(List<T> first, List<T> rest) {
    List<T> all = new ArrayList<>(first);
    all.addAll(nonNull(rest, "inputs"));
    return all;
  }

  static <T extends Value<T>> T one(String op, List<T> inputs, Settings settings) {
    return only(op, all(op, inputs, settings));
  }

  static <T> T only(String op, List<T> results) {
    if (results.size() != 1) {
      throw NdgraphException.invalid("%s gives %d results here, so use Ndgraph.callAll", op, results.size());
    }
    return results.get(0);
  }

  static <T extends Value<T>> List<T> all(String op, List<T> inputs, Settings settings) {
    return dispatch(op, inputs, settings, settings.isEmpty());
  }

  static <T extends Value<T>> List<T> dispatch(String op, List<T> inputs, Settings settings, boolean isPlain) {
    for (T input : nonNull(inputs, "inputs")) {
      if (input instanceof Symbol symbol) {
        return Unchecked.cast(symbol.builder().add(op, Unchecked.cast(inputs), settings));
      }
    }
    try (Lease lease = new Lease()) {
      long call = isPlain ? PLAIN.computeIfAbsent(op, name -> Native.callCreate(Native.utf8(name)))
          : create(lease, op, settings);
      long[] handles = lease.of(Unchecked.<List<NDArray>>cast(inputs));
      long results = Native.callApply(call, handles, handles.length);
      return Unchecked.cast(results % 2 == 0 ? List.of(new NDArray(results)) : lease.takeArrays(results - 1));
    }
  }
}
