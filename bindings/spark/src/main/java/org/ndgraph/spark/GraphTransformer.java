package org.ndgraph.spark;

import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.Identifiable;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.ndgraph.Graph;

/** Runs a graph on each row, in batches, and adds its results as new columns. */
public final class GraphTransformer extends Model<GraphTransformer> implements GraphStage<GraphTransformer> {
  private static final long serialVersionUID = 1;

  private final String uid;
  private transient DriverModel driverModel;
  private double[] losses = {};

  public GraphTransformer() {
    this(Identifiable.randomUID("GraphTransformer"));
  }

  public GraphTransformer(String uid) {
    this.uid = uid;
    Stages.setSharedDefaults(this);
  }

  public static MLReader<GraphTransformer> read() {
    return Stages.reader(GraphTransformer.class);
  }

  public static GraphTransformer load(String path) {
    return read().load(path);
  }

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public GraphTransformer setGraph(Graph graph) {
    driverModel = new DriverModel(graph);
    return this;
  }

  @Override
  public Graph getGraph() {
    return DriverModel.required(driverModel, uid).graph();
  }

  /** This stays here for programs that were compiled when only the transformer had it. */
  @Override
  public GraphTransformer setPrecision(String precision) {
    return GraphStage.super.setPrecision(precision);
  }

  /** Returns the losses of the steps that an estimator took to make this transformer. They are not saved. */
  public double[] losses() {
    return losses.clone();
  }

  @Override
  public StructType transformSchema(StructType schema) {
    return Output.extended(schema, outputsFor(Feed.plan(getGraph(), getInputs(), schema), schema));
  }

  @Override
  public Dataset<Row> transform(Dataset<?> dataset) {
    StructType schema = dataset.schema();
    List<Feed> feeds = Feed.plan(getGraph(), getInputs(), schema);
    Scoring scoring = new Scoring(driverModel.broadcast(dataset.sparkSession().sparkContext()), feeds,
        outputsFor(feeds, schema), getBatchSize(), getHandleInvalid(), getPrecision());
    StructType extended = Output.extended(schema, scoring.outputs());
    return withMetadata(extended,
        dataset.toDF().mapPartitions((MapPartitionsFunction<Row, Row>) scoring::score, Encoders.row(extended)));
  }

  @Override
  public GraphTransformer copy(ParamMap extra) {
    GraphTransformer copy = defaultCopy(extra);
    copy.driverModel = driverModel;
    return copy.withLosses(losses).setParent(parent());
  }

  GraphTransformer withLosses(double[] values) {
    losses = values;
    return this;
  }

  /**
   * An encoder drops the columns' metadata, and later stages read it. Columns are picked by number, as two may have one
   * name.
   */
  private static Dataset<Row> withMetadata(StructType schema, Dataset<Row> rows) {
    StructField[] fields = schema.fields();
    return rows.toDF(IntStream.range(0, fields.length).mapToObj(at -> "c" + at).toArray(String[]::new))
        .select(IntStream.range(0, fields.length)
            .mapToObj(at -> new Column("c" + at).as(fields[at].name(), fields[at].metadata())).toArray(Column[]::new));
  }

  private List<Output> outputsFor(List<Feed> feeds, StructType schema) {
    return Output.plan(getGraph(), getOutputs(), List.of(getVectorCols()), feeds, schema);
  }
}
