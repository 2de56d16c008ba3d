package org.ndgraph;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Writes JSON, since the jar depends on no other. A value of any other class must give its JSON from toString. */
final class JsonText {
  private JsonText() {}

  static Map<String, Object> with(Map<String, Object> object, String key, Object value) {
    Map<String, Object> changed = new TreeMap<>(object);
    changed.put(key, value);
    return changed;
  }

  static String of(Object value) {
    if (value instanceof Map<?, ?> object) {
      return object.entrySet().stream().map(each -> of(each.getKey().toString()) + ": " + of(each.getValue()))
          .collect(Collectors.joining(", ", "{", "}"));
    }
    if (value instanceof List<?> list) {
      return list.stream().map(JsonText::of).collect(Collectors.joining(", ", "[", "]"));
    }
    if (value instanceof String text) {
      return text.chars().mapToObj(JsonText::escaped).collect(Collectors.joining("", "\"", "\""));
    }
    if (value instanceof Double number && !Double.isFinite(number)) {
      throw NdgraphException.invalid("training configuration: expected a finite number, got %s", number);
    }
    return value.toString();
  }

  private static String escaped(int unit) {
    return unit < ' ' || unit == '"' || unit == '\\' ? "\\u%04x".formatted(unit) : String.valueOf((char) unit);
  }
}
