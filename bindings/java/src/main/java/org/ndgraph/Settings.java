package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/** Holds the attributes of one call. Each op's options in {@link Ops} extend this class. */
public class Settings {
  private Map<String, Object> values = Map.of();

  Settings() {}

  static Settings of(Map<String, ?> attributes) {
    Settings settings = new Settings();
    nonNull(attributes, "attributes").forEach(settings::with);
    return settings;
  }

  static <S extends Settings> Settings chosen(S settings, Consumer<S> choose) {
    nonNull(choose, "options").accept(settings);
    return settings;
  }

  /** A null value leaves the attribute unset. */
  final Settings with(String name, Object value) {
    if (value != null) {
      values = values.isEmpty() ? new LinkedHashMap<>() : values;
      values.put(name, AttributeValues.plain(name, value));
    }
    return this;
  }

  final boolean isEmpty() {
    return values.isEmpty();
  }

  final void applyTo(long call) {
    values.forEach((key, value) -> {
      byte[] name = Native.utf8(key);
      if (value instanceof Boolean flag) {
        Native.callSetInteger(call, name, flag ? 1 : 0);
      } else if (value instanceof Double number) {
        Native.callSetNumber(call, name, number);
      } else if (value instanceof Long integer) {
        Native.callSetInteger(call, name, integer);
      } else if (value instanceof long[] list) {
        Native.callSetIntegers(call, name, list, list.length);
      } else if (value instanceof double[] list) {
        Native.callSetNumbers(call, name, list, list.length);
      } else {
        Native.callSetText(call, name, Native.utf8(value.toString()));
      }
    });
  }
}
