package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Makes and reads the sequences, maps and empty optionals that some ONNX models take and give. */
public final class Containers {
  private Containers() {}

  /** The arrays must have one dtype, and are not copied. */
  public static NDArray sequence(List<NDArray> entries) {
    List<Map.Entry<String, NDArray>> named =
        nonNull(entries, "entries").stream().map(each -> Map.entry("", nonNull(each, "entries"))).toList();
    return new NDArray(Lease.get(lease -> Native.sequenceCreate(lease.list(named))));
  }

  /** The keys are distinct integers or strings. A matrix of values makes a sequence of maps, one for each row. */
  public static NDArray map(NDArray keys, NDArray values) {
    return new NDArray(Lease.get(lease -> Native.mapCreate(lease.of(keys), lease.of(values))));
  }

  public static NDArray none() {
    return new NDArray(Native.noneCreate());
  }

  /** Returns copies of a sequence's entries, or of a map's keys and values. */
  public static List<NDArray> parts(NDArray container) {
    try (Lease lease = new Lease()) {
      return lease.takeArrays(Native.valueParts(lease.of(container)));
    }
  }

  /** Reads a sequence of maps, or one map as a list of one. Keys and values are Longs, Doubles or Strings. */
  public static <K, V> List<Map<K, V>> toMaps(NDArray maps) {
    ValueKind kind = nonNull(maps, "maps").kind();
    if (kind != ValueKind.MAP && kind != ValueKind.MAP_SEQUENCE) {
      throw NdgraphException.invalid("expected a map or a sequence of maps, got a value of the kind %s", kind);
    }
    List<NDArray> parts = parts(maps);
    try (NDArray keyArray = parts.get(0); NDArray valueArray = parts.get(1)) {
      List<K> keys = elements(keyArray);
      List<V> values = elements(valueArray);
      List<Map<K, V>> rows = new ArrayList<>();
      for (long count = kind == ValueKind.MAP ? 1 : valueArray.shape()[0]; rows.size() < count;) {
        Map<K, V> row = new LinkedHashMap<>();
        keys.forEach(key -> row.put(key, values.get(rows.size() * keys.size() + row.size())));
        rows.add(row);
      }
      return rows;
    }
  }

  private static <T> List<T> elements(NDArray array) {
    Stream<?> elements = array.dtype() == DType.UTF8 ? Arrays.stream(array.toStringArray())
        : array.dtype().isFloating() ? Arrays.stream(array.toDoubleArray()).boxed()
        : Arrays.stream(array.toLongArray()).boxed();
    return Unchecked.cast(elements.toList());
  }
}
