package org.ndgraph.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.DoubleStream;
import org.apache.spark.ml.Estimator;
import org.apache.spark.ml.param.BooleanParam;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.param.ParamValidators;
import org.apache.spark.ml.param.StringArrayParam;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.ndgraph.Graph;
import org.ndgraph.Trainer;

/** Trains a graph on all partitions at once, step by step, and gives a transformer of the trained graph. */
public final class GraphEstimator extends Estimator<GraphTransformer> implements GraphStage<GraphEstimator> {
  private static final long serialVersionUID = 1;

  private final String uid;
  private transient DriverModel driverModel;

  public GraphEstimator() {
    this(Identifiable.randomUID("GraphEstimator"));
  }

  public GraphEstimator(String uid) {
    this.uid = uid;
    Stages.setSharedDefaults(this);
    setDefault(labels(), new String[0]);
    setDefault(configuration(), "{}");
    setDefault(epochs(), 1);
    setDefault(shuffle(), true);
    setDefault(lossReduction(), "auto");
    setDefault(checkpointDir(), "");
    setDefault(checkpointInterval(), 100);
  }

  public static MLReader<GraphEstimator> read() {
    return Stages.reader(GraphEstimator.class);
  }

  public static GraphEstimator load(String path) {
    return read().load(path);
  }

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public GraphEstimator setGraph(Graph graph) {
    driverModel = new DriverModel(graph);
    return this;
  }

  @Override
  public Graph getGraph() {
    return DriverModel.required(driverModel, uid).graph();
  }

  public StringArrayParam labels() {
    return new StringArrayParam(this, "labels", "as inputs, for those that only training needs");
  }

  public Param<String> configuration() {
    return new Param<>(this, "configuration", "JSON whose keys replace those of the graph's training configuration");
  }

  public IntParam epochs() {
    return new IntParam(this, "epochs", "the passes over the rows", ParamValidators.gtEq(1));
  }

  public BooleanParam shuffle() {
    return new BooleanParam(this, "shuffle", "whether each epoch takes a partition's rows in a new order");
  }

  public Param<String> lossReduction() {
    return Stages.choice(this, "lossReduction", "how the loss combines the rows", "auto", "mean", "sum");
  }

  public Param<String> checkpointDir() {
    return new Param<>(this, "checkpointDir", "a folder to save progress in, and to resume from; empty for none");
  }

  public IntParam checkpointInterval() {
    return new IntParam(this, "checkpointInterval", "the steps from one checkpoint to the next",
        ParamValidators.gtEq(1));
  }

  public GraphEstimator setLabels(Map<String, String> columns) {
    return Stages.with(this, labels(), Stages.alternating(columns));
  }

  /** The configuration is JSON, as for a {@link Trainer}. */
  public GraphEstimator setConfiguration(String json) {
    return Stages.with(this, configuration(), json);
  }

  public GraphEstimator setEpochs(int count) {
    return Stages.with(this, epochs(), count);
  }

  public GraphEstimator setShuffle(boolean shuffles) {
    return Stages.with(this, shuffle(), shuffles);
  }

  /** The choices are "mean", "sum", or "auto" to find out from some rows. */
  public GraphEstimator setLossReduction(String choice) {
    return Stages.with(this, lossReduction(), choice);
  }

  public GraphEstimator setCheckpointDir(String location) {
    return Stages.with(this, checkpointDir(), location);
  }

  public GraphEstimator setCheckpointInterval(int steps) {
    return Stages.with(this, checkpointInterval(), steps);
  }

  @Override
  public StructType transformSchema(StructType schema) {
    List<Feed> feeds = Feed.plan(getGraph(), fedColumns(), schema);
    return Output.extended(schema, Output.plan(getGraph(), getOutputs(), List.of(getVectorCols()), feeds, schema));
  }

  @Override
  public GraphTransformer fit(Dataset<?> dataset) {
    transformSchema(dataset.schema());
    Dataset<Row> used = dataset.select(fedColumns().values().stream().distinct()
        .map(name -> new Column("`" + name.replace("`", "``") + "`")).toArray(Column[]::new));
    List<Feed> feeds = Feed.plan(getGraph(), fedColumns(), used.schema());
    Dataset<Row> rows = Examples.packed(used, feeds, getHandleInvalid());
    try (Trainer fresh = new Trainer(getGraph(), driverConfiguration())) {
      return train(fresh, feeds, new Examples(rows.persist(), getBatchSize()));
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    } finally {
      rows.unpersist();
    }
  }

  @Override
  public GraphEstimator copy(ParamMap extra) {
    GraphEstimator copy = defaultCopy(extra);
    copy.driverModel = driverModel;
    return copy;
  }

  /**
   * The columns are sorted, since the order of a Map.of changes from one JVM to the next, and a checkpoint's name must
   * not.
   */
  private Map<String, String> fedColumns() {
    Map<String, String> columns = new TreeMap<>(getInputs());
    columns.putAll(Stages.paired(this, labels()));
    return columns;
  }

  private Checkpoints checkpointsFor(BroadcastModel model, Examples examples) throws IOException {
    String location = getOrDefault(checkpointDir());
    List<Object> job = List.of(model.digest(), examples.fingerprint(), fedColumns().keySet(), getBatchSize(),
        getOrDefault(configuration()), getOrDefault(shuffle()), getOrDefault(lossReduction()));
    return location.isEmpty() ? null : new Checkpoints(new Folder(examples.rows().sparkSession(), location), job);
  }

  /** The driver's trainer keeps the loss scale, though it is the executors that compute in float16. */
  private String driverConfiguration() throws IOException {
    String given = getOrDefault(configuration());
    if (!getPrecision().equals("float16")) {
      return given;
    }
    JsonNode parsed = new ObjectMapper().readTree(given.isEmpty() ? "{}" : given);
    return parsed instanceof ObjectNode keys && !keys.has("lossScaling") ? keys.put("lossScaling", true).toString()
        : given;
  }

  private GraphTransformer train(Trainer fresh, List<Feed> feeds, Examples examples) throws IOException {
    SparkSession spark = examples.rows().sparkSession();
    BroadcastModel model = driverModel.broadcast(spark.sparkContext());
    String reduction = getOrDefault(lossReduction());
    boolean isSummed = reduction.equals("auto") ? Steps.isLossSummed(getGraph(), fresh, feeds, examples)
        : reduction.equals("sum");
    Checkpoints checkpoints = checkpointsFor(model, examples);
    long done = checkpoints == null ? 0 : checkpoints.latestStepsDone();
    long last = (Integer) getOrDefault(epochs()) * examples.steps();
    if (done > last) {
      throw Problems.invalid("checkpointDir: expected a checkpoint of at most %d steps, got one of %d", last, done);
    }
    try (Trainer trainer = done == 0 ? fresh : checkpoints.resume(done)) {
      Steps steps = new Steps(trainer, model, getPrecision(), feeds, examples, isSummed);
      DoubleStream.Builder losses = DoubleStream.builder();
      while (done < last) {
        done = finishEpoch(steps, checkpoints, done, last, losses);
      }
      return new GraphTransformer().setGraph(trainer.graph()).setInputs(getInputs()).setOutputs(getOutputs())
          .setVectorCols(getVectorCols()).setHandleInvalid(getHandleInvalid()).setPrecision(getPrecision())
          .withLosses(losses.build().toArray()).setParent(this);
    }
  }

  /** Returns the number of steps that are then done. */
  private long finishEpoch(Steps steps, Checkpoints checkpoints, long start, long last, DoubleStream.Builder losses)
      throws IOException {
    Examples examples = steps.examples();
    Map<String, Object> now = steps.trainer().configuration();
    Dataset<Row> dealt = examples.dealt((Boolean) getOrDefault(shuffle())
        ? examples.shuffled((Long) now.get("seed"), (Long) now.get("epochCount")) : examples.rows()).persist();
    try {
      long done = start;
      do {
        steps.take(dealt, done++ % examples.steps()).ifPresent(losses);
        if (done % examples.steps() == 0) {
          steps.trainer().endEpoch();
        }
        if (checkpoints != null && (done % (Integer) getOrDefault(checkpointInterval()) == 0 || done == last)) {
          checkpoints.save(done, steps.trainer());
        }
      } while (done % examples.steps() != 0);
      return done;
    } finally {
      dealt.unpersist();
    }
  }
}
