package org.ndgraph;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Builds maps and lists of strings, numbers and booleans. The native parser calls this, innermost values first. */
final class Json {
  private final List<Object> stack = new ArrayList<>();

  private Json() {}

  static <T> T parse(byte[] json) {
    Json receiver = new Json();
    Native.jsonWalk(json, receiver);
    return Unchecked.cast(receiver.stack.get(0));
  }

  static <T> T parse(String json) {
    return parse(Native.utf8(json));
  }

  void text(byte[] value) {
    stack.add(Native.string(value));
  }

  void flag(boolean value) {
    stack.add(value);
  }

  void integer(long value) {
    stack.add(value);
  }

  void number(double value) {
    stack.add(value);
  }

  void nothing() {
    stack.add(null);
  }

  void list(int count) {
    stack.add(Collections.unmodifiableList(pop(count)));
  }

  void object(int count) {
    List<Object> pairs = pop(2 * count);
    Map<Object, Object> members = new LinkedHashMap<>();
    for (int i = 0; i < pairs.size(); i += 2) {
      members.put(pairs.get(i), pairs.get(i + 1));
    }
    stack.add(Collections.unmodifiableMap(members));
  }

  private List<Object> pop(int count) {
    List<Object> top = stack.subList(stack.size() - count, stack.size());
    List<Object> taken = new ArrayList<>(top);
    top.clear();
    return taken;
  }
}
