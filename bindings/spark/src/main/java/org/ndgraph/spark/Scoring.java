package org.ndgraph.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;
import org.ndgraph.NdgraphException;

/** Scores the rows of one task of the transformer. */
record Scoring(BroadcastModel model, List<Feed> feeds, List<Output> outputs, int batchSize, String handleInvalid,
    String precision) implements Serializable {
  /** Rows of many shapes are sorted within a window that has a batch for each shape, up to this many. */
  private static final int MAX_BATCHES_IN_WINDOW = 64;

  /** `cells` has room for the results at its end. */
  private record Pending(Object[] cells, Example example) {}

  Iterator<Row> score(Iterator<Row> rows) {
    return new Iterator<>() {
      private Iterator<Row> scored = Collections.emptyIterator();

      @Override
      public boolean hasNext() {
        while (!scored.hasNext() && rows.hasNext()) {
          scored = scoreWindow(rows);
        }
        return scored.hasNext();
      }

      @Override
      public Row next() {
        hasNext();
        return scored.next();
      }
    };
  }

  private Iterator<Row> scoreWindow(Iterator<Row> rows) {
    List<Pending> window = new ArrayList<>();
    Map<String, List<Pending>> alike = new LinkedHashMap<>();
    while (rows.hasNext()
        && window.size() < (long) batchSize * Math.min(Math.max(alike.size(), 1), MAX_BATCHES_IN_WINDOW)) {
      Row row = rows.next();
      Pending pending = new Pending(new Object[row.size() + outputs.size()], Example.read(feeds, row, handleInvalid));
      Arrays.setAll(pending.cells, index -> index < row.size() ? row.get(index) : null);
      if (pending.example != null) {
        alike.computeIfAbsent(pending.example.shapes(), shapes -> new ArrayList<>()).add(pending);
      }
      if (pending.example != null || handleInvalid.equals("keep")) {
        window.add(pending);
      }
    }
    Graph graph = model.graph(precision);
    int size = fixedBatchSizeOr(batchSize);
    for (List<Pending> group : alike.values()) {
      for (int start = 0; start < group.size(); start += size) {
        run(graph, group.subList(start, Math.min(start + size, group.size())));
      }
    }
    return window.stream().map(pending -> RowFactory.create(pending.cells)).iterator();
  }

  private int fixedBatchSizeOr(int otherwise) {
    return feeds.stream().filter(feed -> feed.sizes() != null && feed.sizes().get(0) instanceof Long)
        .mapToInt(feed -> Math.toIntExact((Long) feed.sizes().get(0))).findFirst().orElse(otherwise);
  }

  /** A graph with a fixed batch size gets some rows again, and their results are dropped. */
  private void run(Graph graph, List<Pending> chosen) {
    List<Example> filled = IntStream.range(0, fixedBatchSizeOr(chosen.size()))
        .mapToObj(row -> chosen.get(row % chosen.size()).example).toList();
    Map<String, NDArray> results = Example.withBatch(feeds, filled, batch -> resultsFor(graph, batch));
    try {
      int position = chosen.get(0).cells.length - outputs.size();
      for (Output output : outputs) {
        Object[] cells = output.split(results.get(output.value()), filled.size());
        for (int row = 0; row < chosen.size(); row++) {
          chosen.get(row).cells[position] = cells[row];
        }
        position++;
      }
    } finally {
      results.values().forEach(NDArray::close);
    }
  }

  private Map<String, NDArray> resultsFor(Graph graph, Map<String, NDArray> batch) {
    try {
      return graph.run(batch, outputs.stream().map(Output::value).toArray(String[]::new));
    } catch (NdgraphException error) {
      if (error.status() != NdgraphException.Status.INVALID_ARGUMENT) {
        throw error;
      }
      String fed = feeds.stream()
          .map(feed -> "'" + feed.column() + "' " + Arrays.toString(batch.get(feed.input()).shape()))
          .collect(Collectors.joining(", "));
      throw Problems.invalid("a batch of the columns %s: %s", fed, error.getMessage());
    }
  }
}
