package org.ndgraph.spark;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.spark.sql.Row;
import org.ndgraph.NDArray;

/** An example is a valid row, with one cell for each feed. */
record Example(List<Cell> cells) implements Serializable {
  private record NamedSize(long size, String column) {}

  /** Returns null for an invalid row, unless that is to be an error. */
  static Example read(List<Feed> feeds, Row row, String handleInvalid) {
    try {
      Example example = new Example(feeds.stream().map(feed -> Cell.read(feed, row.get(feed.position()))).toList());
      example.checkNamedSizes(feeds);
      return example;
    } catch (Problems.InvalidRow problem) {
      if (handleInvalid.equals("error")) {
        throw problem;
      }
      return null;
    }
  }

  /** The stream is opened here, since it finds classes by its caller's loader, and a library's would lack ours. */
  static Example fromBytes(byte[] bytes) {
    try (ObjectInputStream stream = new ObjectInputStream(new ByteArrayInputStream(bytes))) {
      return (Example) stream.readObject();
    } catch (IOException | ClassNotFoundException cause) {
      throw new IllegalStateException("a cached row cannot be read", cause);
    }
  }

  /** Groups the examples by their shapes, so that each group can share a run. */
  static Collection<List<Example>> byShapes(Iterable<Example> examples) {
    Map<String, List<Example>> alike = new LinkedHashMap<>();
    examples.forEach(each -> alike.computeIfAbsent(each.shapes(), shapes -> new ArrayList<>()).add(each));
    return alike.values();
  }

  /** Stacks examples of the same shapes into feeds, which last only for the action. */
  static <T> T withBatch(List<Feed> feeds, List<Example> examples, Function<Map<String, NDArray>, T> action) {
    Map<String, NDArray> batch = new LinkedHashMap<>();
    try {
      for (Feed feed : feeds) {
        int index = batch.size();
        List<Cell> column = examples.stream().map(each -> each.cells.get(index)).toList();
        batch.put(feed.input(), Cell.stack(column, feed.element()));
      }
      return action.apply(batch);
    } finally {
      batch.values().forEach(NDArray::close);
    }
  }

  String shapes() {
    return Arrays.deepToString(cells.stream().map(Cell::shape).toArray());
  }

  /** Sizes that the graph calls by one name must agree, in all of a row's columns. */
  private void checkNamedSizes(List<Feed> feeds) {
    Map<String, NamedSize> named = new HashMap<>();
    for (int index = 0; index < feeds.size(); index++) {
      Feed feed = feeds.get(index);
      long[] shape = cells.get(index).shape();
      for (int axis = 0; feed.sizes() != null && axis < shape.length; axis++) {
        if (feed.rowSizes().get(axis) instanceof String name) {
          NamedSize first = named.putIfAbsent(name, new NamedSize(shape[axis], feed.column()));
          if (first != null && first.size != shape[axis]) {
            throw feed.invalid("expected %s to be %d, as in column '%s', got %d", name, first.size, first.column,
                shape[axis]);
          }
        }
      }
    }
  }
}
