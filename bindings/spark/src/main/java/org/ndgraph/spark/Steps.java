package org.ndgraph.spark;

import static org.apache.spark.sql.functions.col;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;
import org.ndgraph.Trainer;

/** Takes one synchronous training step: broadcasts the weights, and adds the partitions' shares up a tree. */
record Steps(Trainer trainer, BroadcastModel model, String precision, List<Feed> feeds, Examples examples,
    boolean isSummed) {
  private static final int PROBED_ROWS = 32;

  /** Holds what the tasks of one step need. */
  private record Task(BroadcastModel model, String precision, String configuration, List<Feed> feeds,
      Broadcast<Packed> state, long firstDraw, long rows, boolean isSummed) implements Serializable {
    Iterator<Packed> shares(int partition, Iterator<Row> packed) {
      return Examples.batchesOf(packed).stream().map(batch -> share(batch, firstDraw + partition)).iterator();
    }

    private Packed share(List<Example> batch, long draw) {
      Trainer own = model.trainer(precision, configuration);
      double fraction = (double) batch.size() / rows;
      try (NDArray weights = state.value().toArray()) {
        return Packed.take(Example.withBatch(feeds, batch, fed -> own.share(weights, fed, draw, fraction, isSummed)),
            batch.size());
      }
    }
  }

  /** With every row given twice, a mean stays as it is, and a sum doubles. */
  static boolean isLossSummed(Graph graph, Trainer trainer, List<Feed> feeds, Examples examples) {
    List<?> named = trainer.configuration().get("lossVariables") instanceof List<?> chosen && !chosen.isEmpty()
        ? chosen : graph.losses();
    String[] losses = named.toArray(String[]::new);
    List<Example> batch = Examples.batchesOf(examples.rows().takeAsList(PROBED_ROWS).iterator()).iterator().next();
    List<Example> doubled = Collections.nCopies(2, batch).stream().flatMap(List::stream).toList();
    double once = Example.withBatch(feeds, batch, fed -> total(graph.run(fed, losses)));
    double twice = Example.withBatch(feeds, doubled, fed -> total(graph.run(fed, losses)));
    boolean isMean = Math.abs(twice - once) < Math.abs(once) * 1e-4;
    boolean isSum = Math.abs(twice - 2 * once) < Math.abs(once) * 1e-4;
    if (isMean == isSum) {
      throw Problems.invalid("lossReduction: the loss is %g for some rows and %g for each of them twice, which shows "
          + "neither a mean nor a sum; set it to 'mean' or 'sum'", once, twice);
    }
    return isSum;
  }

  /** The result is empty if no row falls to this step, as can happen with fewer rows in a batch than partitions. */
  OptionalDouble take(Dataset<Row> dealt, long step) {
    long expected = examples.rowsIn(step);
    if (expected == 0) {
      return OptionalDouble.empty();
    }
    Map<String, Object> now = trainer.configuration();
    // The executors take no steps, so they get an updater that has no state.
    Map<String, Object> kept = new HashMap<>(now);
    kept.keySet().retainAll(List.of("lossVariables", "frozen", "seed", "lossScaling"));
    kept.put("updater", "Sgd");
    Broadcast<Packed> state = new JavaSparkContext(dealt.sparkSession().sparkContext())
        .broadcast(Packed.take(trainer.state(), 0));
    Task task = new Task(model, precision, new ObjectMapper().valueToTree(kept).toString(), feeds, state,
        (Long) now.get("iterationCount") * examples.partitions(), expected, isSummed);
    Packed total;
    try {
      total = dealt.where(col("step").equalTo(step)).select("example").javaRDD()
          .mapPartitionsWithIndex(task::shares, false).treeAggregate(Packed.NOTHING, Packed::add, Packed::add);
    } finally {
      state.destroy();
    }
    if (total.rows() != expected) {
      throw Problems.invalid("expected %d rows in a step, got %d: the data changed when Spark read it again", expected,
          total.rows());
    }
    try (NDArray shares = total.toArray()) {
      return OptionalDouble.of(trainer.apply(shares));
    }
  }

  private static double total(Map<String, NDArray> losses) {
    try {
      return losses.values().stream().flatMapToDouble(loss -> Arrays.stream(loss.toDoubleArray())).sum();
    } finally {
      losses.values().forEach(NDArray::close);
    }
  }
}
