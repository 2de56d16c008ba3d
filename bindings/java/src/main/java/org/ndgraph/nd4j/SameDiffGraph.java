package org.ndgraph.nd4j;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.UnaryOperator;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.NDArray;
import org.ndgraph.ValueInfo;

/** Runs a graph with SameDiff's own methods and arrays, so that only the import and the line that loads it change. */
public final class SameDiffGraph implements AutoCloseable {
  private final Graph graph;

  public SameDiffGraph(Graph graph) {
    this.graph = graph;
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

  public Graph graph() {
    return graph;
  }

  public List<String> inputs() {
    return graph.inputs().stream().map(ValueInfo::name).toList();
  }

  public List<String> outputs() {
    return graph.outputs().stream().map(ValueInfo::name).toList();
  }

  public Map<String, INDArray> output(Map<String, INDArray> placeholders, String... outputs) {
    return converted(placeholders, feeds -> graph.run(feeds, outputs));
  }

  public Map<String, INDArray> output(Map<String, INDArray> placeholders, List<String> outputs) {
    return output(placeholders, outputs.toArray(String[]::new));
  }

  public INDArray outputSingle(Map<String, INDArray> placeholders, String output) {
    return output(placeholders, output).get(output);
  }

  public Map<String, INDArray> calculateGradients(Map<String, INDArray> placeholders, String... variables) {
    return converted(placeholders, feeds -> graph.gradients(feeds, variables));
  }

  @Override
  public void close() {
    graph.close();
  }

  private static Map<String, INDArray> converted(Map<String, INDArray> placeholders,
      UnaryOperator<Map<String, NDArray>> run) {
    Map<String, NDArray> feeds = new LinkedHashMap<>();
    Map<String, NDArray> results = Map.of();
    try {
      if (placeholders != null) {
        placeholders.forEach((name, array) -> feeds.put(name, array == null ? null : Nd4jArrays.fromNd4j(array)));
      }
      results = run.apply(feeds);
      Map<String, INDArray> theirs = new LinkedHashMap<>();
      results.forEach((name, array) -> theirs.put(name, Nd4jArrays.toNd4j(array)));
      return theirs;
    } finally {
      feeds.values().stream().filter(Objects::nonNull).forEach(NDArray::close);
      results.values().forEach(NDArray::close);
    }
  }
}
