package org.ndgraph.spark;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.ParamValidators;
import org.apache.spark.ml.param.Params;
import org.apache.spark.ml.param.StringArrayParam;
import org.apache.spark.ml.util.DefaultParamsWritable;
import org.apache.spark.ml.util.MLWriter;
import org.ndgraph.Graph;

/** The transformer and the estimator share this: a graph, its columns, and saving both. */
public interface GraphStage<T extends GraphStage<T>> extends Params, DefaultParamsWritable {
  /** The graph must stay open for as long as the stage is used. */
  T setGraph(Graph graph);

  /** The file is read at once, on the driver alone. */
  default T setGraph(Path path) {
    return setGraph(Graph.load(path));
  }

  Graph getGraph();

  default StringArrayParam inputs() {
    return new StringArrayParam(this, "inputs", "each of the graph's inputs, and then the column that feeds it");
  }

  default StringArrayParam outputs() {
    return new StringArrayParam(this, "outputs", "some of the graph's values, each with the new column that gets it");
  }

  default StringArrayParam vectorCols() {
    return new StringArrayParam(this, "vectorCols", "the new columns that are to hold MLlib's vectors");
  }

  default IntParam batchSize() {
    return new IntParam(this, "batchSize", "the rows of one run, or of one training step on all partitions",
        ParamValidators.gtEq(1));
  }

  default Param<String> handleInvalid() {
    return Stages.choice(this, "handleInvalid", "what becomes of a null or misshapen row", "error", "skip", "keep");
  }

  default Param<String> precision() {
    return Stages.choice(this, "precision", "the narrowest type of matmuls and convolutions", "float32", "tf32",
        "bfloat16", "float16", "float8");
  }

  /** Maps the graph's inputs to columns. */
  default T setInputs(Map<String, String> columns) {
    return Stages.with(this, inputs(), Stages.alternating(columns));
  }

  /** Maps the graph's values to new columns, which are added in the map's order. */
  default T setOutputs(Map<String, String> columns) {
    return Stages.with(this, outputs(), Stages.alternating(columns));
  }

  default T setVectorCols(String... columns) {
    return Stages.with(this, vectorCols(), columns.clone());
  }

  default T setBatchSize(int rows) {
    return Stages.with(this, batchSize(), rows);
  }

  /** The choices are "error", "skip", or "keep" for null results. */
  default T setHandleInvalid(String choice) {
    return Stages.with(this, handleInvalid(), choice);
  }

  /** The choices are "float32" and "bfloat16", and for tasks that have a GPU "tf32", "float16" and "float8". */
  default T setPrecision(String precision) {
    return Stages.with(this, precision(), precision);
  }

  default Map<String, String> getInputs() {
    return Stages.paired(this, inputs());
  }

  default Map<String, String> getOutputs() {
    return Stages.paired(this, outputs());
  }

  default String[] getVectorCols() {
    return getOrDefault(vectorCols()).clone();
  }

  default int getBatchSize() {
    return (Integer) getOrDefault(batchSize());
  }

  default String getHandleInvalid() {
    return getOrDefault(handleInvalid());
  }

  default String getPrecision() {
    return getOrDefault(precision());
  }

  @Override
  default MLWriter write() {
    return Stages.writer(getGraph(), DefaultParamsWritable.super.write());
  }

  @Override
  default void save(String path) throws IOException {
    write().save(path);
  }
}
