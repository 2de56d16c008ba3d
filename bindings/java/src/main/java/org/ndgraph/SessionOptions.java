package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.io.Serializable;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Chooses what a session keeps, as in {@code SessionOptions.DEFAULT.withCapacity(2048)}.
 *
 * @param state maps each input of the state to the output that feeds it; if it is empty, the usual names are found
 * @param capacity the greatest length, or null to let the caches grow as they fill
 * @param cacheDtype FLOAT16 or BFLOAT16, or null to keep the caches in the graph's dtype
 */
public record SessionOptions(Map<String, String> state, Long capacity, DType cacheDtype) implements Serializable {
  public static final SessionOptions DEFAULT = new SessionOptions(Map.of(), null, null);

  public SessionOptions {
    state = Collections.unmodifiableMap(new LinkedHashMap<>(nonNull(state, "state")));
    if (capacity != null && capacity < 1) {
      throw NdgraphException.invalid("capacity: expected 1 or more, got %d", capacity);
    }
  }

  public SessionOptions withState(Map<String, String> value) {
    return new SessionOptions(value, capacity, cacheDtype);
  }

  public SessionOptions withCapacity(long value) {
    return new SessionOptions(state, value, cacheDtype);
  }

  public SessionOptions withCacheDtype(DType value) {
    return new SessionOptions(state, capacity, value);
  }
}
