package org.ndgraph.nd4j;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Function;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.NDArray;
import org.ndgraph.ValueInfo;

/** Runs and trains a graph with SameDiff's own methods and arrays, so that only the line that loads it changes. */
public final class SameDiffGraph implements AutoCloseable {
  private final TrainedGraph trained;
  private TrainedGraph.Mapping mapping;

  public SameDiffGraph(Graph graph) {
    trained = new TrainedGraph(graph);
  }

  public static SameDiffGraph fromFlatFile(File file) {
    return new SameDiffGraph(Graph.load(file.toPath()));
  }

  /** The flag is SameDiff's, and changes nothing: any updater state is always read. */
  public static SameDiffGraph load(File file, boolean loadUpdaterState) {
    return fromFlatFile(file);
  }

  /** Copies a graph that was built or imported in this process. Later changes to that do not reach the copy. */
  public static SameDiffGraph of(SameDiff source, GraphOptions options) {
    ByteBuffer saved = source.asFlatBuffers(true);
    byte[] bytes = new byte[saved.remaining()];
    saved.get(bytes);
    return new SameDiffGraph(Graph.load(bytes, options));
  }

  /** Returns the graph as trained so far. It is closed once more training has replaced it. */
  public Graph graph() {
    return trained.use(graph -> graph);
  }

  public List<String> inputs() {
    return trained.use(Graph::inputs).stream().map(ValueInfo::name).toList();
  }

  public List<String> outputs() {
    return trained.use(Graph::outputs).stream().map(ValueInfo::name).toList();
  }

  public Map<String, INDArray> output(Map<String, INDArray> placeholders, String... outputs) {
    return converted(placeholders, (graph, feeds) -> graph.run(feeds, outputs));
  }

  public Map<String, INDArray> output(Map<String, INDArray> placeholders, List<String> outputs) {
    return output(placeholders, outputs.toArray(String[]::new));
  }

  public INDArray outputSingle(Map<String, INDArray> placeholders, String output) {
    return output(placeholders, output).get(output);
  }

  public Map<String, INDArray> calculateGradients(Map<String, INDArray> placeholders, String... variables) {
    return converted(placeholders, (graph, feeds) -> graph.gradients(feeds, variables));
  }

  /** Takes one step by the graph's TrainingConfig, and gives the loss before it, without penalties. */
  public double fit(DataSet batch) {
    return fit(batch.toMultiDataSet());
  }

  public double fit(MultiDataSet batch) {
    return trained.step(batch, mapping());
  }

  /** Gives each epoch's mean loss. */
  public double[] fit(DataSetIterator batches, int epochs) {
    return fit(new MultiDataSetIteratorAdapter(batches), epochs);
  }

  public double[] fit(MultiDataSetIterator batches, int epochs) {
    return trained.fit(batches, epochs, mapping());
  }

  @Override
  public void close() {
    trained.close();
  }

  private TrainedGraph.Mapping mapping() {
    if (mapping == null) {
      Map<String, Object> configuration = trained.trainer().configuration();
      Function<String, List<String>> names = kind -> configuration.get("dataSet" + kind + "Mapping")
          instanceof List<?> list ? list.stream().map(String::valueOf).toList() : List.of();
      mapping = new TrainedGraph.Mapping(names.apply("Feature"), names.apply("Label"), names.apply("FeatureMask"),
          names.apply("LabelMask"));
    }
    return mapping;
  }

  private Map<String, INDArray> converted(Map<String, INDArray> placeholders,
      BiFunction<Graph, Map<String, NDArray>, Map<String, NDArray>> run) {
    Map<String, INDArray> given = placeholders == null ? Map.of() : placeholders;
    return Nd4jArrays.taken(trained.use(graph -> Nd4jArrays.withFeeds(given, feeds -> run.apply(graph, feeds))));
  }
}
