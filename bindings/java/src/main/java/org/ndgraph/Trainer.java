package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Trains a copy of a graph's weights, on its device, by the graph's own training configuration. */
public final class Trainer extends Resource {
  private final GraphOptions options;

  public Trainer(Graph graph) {
    this(graph, (String) null);
  }

  public Trainer(Graph graph, TrainingOptions options) {
    this(graph, nonNull(options, "options").toString());
  }

  /**
   * Each key of a JSON object replaces that of the graph's configuration. ND4J's {@code TrainingConfig.toJson()} gives
   * one, and <code>{"updater": {"@class": "Adam", "learningRate": 0.01}}</code> is another.
   */
  public Trainer(Graph graph, String configuration) {
    super(Lease.get(lease -> Native.trainerCreate(lease.of(graph), Native.utf8(configuration))),
        Native::trainerRelease);
    options = graph.options();
    MemoryPressure.check(0);
  }

  /** Updates the weights once, and gives the summed loss before that, without regularisation. */
  public double step(Map<String, NDArray> feeds) {
    try (Lease lease = new Lease()) {
      return Native.trainerStep(lease.of(this), lease.list(feeds));
    }
  }

  /** Returns the weights, running statistics and any loss scale as one vector, from which shares are computed. */
  public NDArray state() {
    return new NDArray(Lease.get(lease -> Native.trainerState(lease.of(this))));
  }

  /**
   * Returns the gradients, next statistics and loss of a fraction of a batch, as one vector. Nothing changes.
   *
   * @param draw chooses the random numbers; a whole step's is its iteration count
   * @param isSummed whether the loss is a sum over the examples, rather than their mean
   */
  public NDArray share(NDArray state, Map<String, NDArray> feeds, long draw, double fraction, boolean isSummed) {
    return new NDArray(Lease.get(lease -> Native.trainerShare(lease.of(this), lease.of(state), lease.list(feeds), draw,
        fraction, isSummed ? 1 : 0)));
  }

  /** Takes a step from the element-wise sum of a batch's shares, and gives the loss. */
  public double apply(NDArray summedShares) {
    try (Lease lease = new Lease()) {
      return Native.trainerApply(lease.of(this), lease.of(summedShares));
    }
  }

  /** Counts an epoch, for the schedules. fit does this itself. */
  public void endEpoch() {
    try (Lease lease = new Lease()) {
      Native.trainerEndEpoch(lease.of(this));
    }
  }

  /**
   * Trains on shuffled batches of arrays whose first axes count the examples. It gives each epoch's mean loss. An epoch
   * that was stopped is finished first, and counts as one.
   */
  public double[] fit(Map<String, NDArray> data, int epochs, int batchSize) {
    nonNull(data, "data").forEach((name, array) -> nonNull(array, "'" + name + "'"));
    long[] counts = data.values().stream().map(NDArray::shape).filter(shape -> shape.length > 0)
        .mapToLong(shape -> shape[0]).distinct().toArray();
    if (counts.length != 1 || counts[0] == 0) {
      throw NdgraphException.invalid("data: expected some examples, and as many in each array, got %s",
          Arrays.toString(counts));
    }
    if (epochs < 1 || batchSize < 1) {
      throw NdgraphException.invalid("epochs and batchSize: expected 1 or more, got %d and %d", epochs, batchSize);
    }
    double[] losses = new double[epochs];
    Arrays.setAll(losses, epoch -> runEpoch(data, counts[0], batchSize));
    return losses;
  }

  /** The configuration has the form of ND4J's JSON, with iterationCount and epochCount as they now are. */
  public Map<String, Object> configuration() {
    return Json.parse(Lease.strings(lease -> Native.trainerConfiguration(lease.of(this))).get(0));
  }

  /** Returns copies of the trainables. */
  public Map<String, NDArray> variables() {
    return Lease.named(lease -> Native.trainerVariables(lease.of(this)));
  }

  /** Returns the graph as trained so far. Later steps do not change it. */
  public Graph graph() {
    return new Graph(Lease.get(lease -> Native.trainerGraph(lease.of(this))), options);
  }

  /** Saves the graph as {@link Graph#save} does. A SameDiff file gets all that is needed to resume training. */
  public List<String> save(Path path) {
    try (Graph trained = graph()) {
      return trained.save(path);
    }
  }

  private double runEpoch(Map<String, NDArray> data, long count, int batchSize) {
    long[] order;
    try (NDArray shuffled = new NDArray(Lease.get(lease -> Native.trainerShuffle(lease.of(this), count)))) {
      order = shuffled.toLongArray();
    }
    Map<String, Number> done = Unchecked.cast(configuration().get("epochProgress"));
    double total = done.get("loss").doubleValue();
    long steps = done.get("steps").longValue();
    for (long start = done.get("examples").longValue(); start < count; start += batchSize, steps++) {
      try (Lease lease = new Lease()) {
        int end = (int) Math.min(start + batchSize, count);
        NDArray rows = lease.own(NDArray.of(Arrays.copyOfRange(order, (int) start, end)));
        Map<String, NDArray> batch = new HashMap<>();
        data.forEach((name, all) -> batch.put(name, all.shape().length == 0 ? all : lease.own(Ops.take(all, rows))));
        total += step(batch);
      }
    }
    endEpoch();
    return total / steps;
  }
}
