package org.ndgraph;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/** The attributes of one call. Each op's options in {@link Ops} are made of it. */
public class Settings {
  private Map<String, Object> values = Map.of();

  Settings() {}

  static Settings of(Map<String, ?> attributes) {
    Settings settings = new Settings();
    attributes.forEach(settings::with);
    return settings;
  }

  static <S extends Settings> Settings chosen(S settings, Consumer<S> choose) {
    choose.accept(settings);
    return settings;
  }

  /** Null leaves it unset. */
  final Settings with(String name, Object value) {
    if (value != null) {
      values = values.isEmpty() ? new LinkedHashMap<>() : values;
      values.put(name, value instanceof int[] list ? Arrays.stream(list).asLongStream().toArray() : value);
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
      } else if (value instanceof Double || value instanceof Float) {
        Native.callSetNumber(call, name, ((Number) value).doubleValue());
      } else if (value instanceof Long || value instanceof Integer || value instanceof Short) {
        Native.callSetInteger(call, name, ((Number) value).longValue());
      } else if (value instanceof long[] list) {
        Native.callSetIntegers(call, name, list, list.length);
      } else if (value instanceof double[] list) {
        Native.callSetNumbers(call, name, list, list.length);
      } else if (value instanceof String || value instanceof DType) {
        Native.callSetText(call, name, Native.utf8(value.toString()));
      } else {
        throw NdgraphException.invalid("attribute '%s' cannot be a %s", key, value.getClass().getSimpleName());
      }
    });
  }
}
