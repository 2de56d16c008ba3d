package org.ndgraph.nd4j;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.Updater;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.NDArray;
import org.ndgraph.Session;
import org.ndgraph.ValueInfo;

/**
 * Runs and trains a MultiLayerNetwork or a ComputationGraph, with their own methods and arrays. Any number of threads
 * may call {@code output} at once.
 */
public final class Dl4jNetwork implements AutoCloseable {
  private final TrainedGraph trained;
  private final TrainedGraph.Mapping mapping;
  private final String[] outputs;
  private Session session;
  private Graph graphOfSession;

  /** Takes a graph that was loaded from a zip, and closes it in the end. */
  public Dl4jNetwork(Graph graph) {
    trained = new TrainedGraph(graph);
    outputs = graph.outputs().stream().map(ValueInfo::name).toArray(String[]::new);
    List<String> labels = suffixed(List.of(outputs), "_labels");
    List<String> inputs = graph.inputs().stream().map(ValueInfo::name).toList();
    List<String> features = inputs.stream().filter(name -> !labels.contains(name)).toList();
    // A one-class network takes no labels.
    mapping = new TrainedGraph.Mapping(features, features.equals(inputs) ? List.of() : labels,
        suffixed(features, "_mask"), suffixed(labels, "_mask"));
  }

  public static Dl4jNetwork load(File zip, GraphOptions options) {
    return new Dl4jNetwork(Graph.load(zip.toPath(), options));
  }

  /** Copies a network with its updater's state. Later changes to that network do not reach the copy. */
  public static Dl4jNetwork of(Model network, GraphOptions options) {
    ByteArrayOutputStream zip = new ByteArrayOutputStream();
    try {
      ModelSerializer.writeModel(network, zip, true);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return new Dl4jNetwork(Graph.load(zip.toByteArray(), options));
  }

  /** Returns the first output of a network that has one input. */
  public INDArray output(INDArray input) {
    return outputSingle(input);
  }

  public INDArray[] output(INDArray... inputs) {
    return output(inputs, null);
  }

  /** The masks, or any of them, may be null. */
  public INDArray[] output(INDArray[] inputs, INDArray[] masks) {
    Map<String, INDArray> arrays = new HashMap<>();
    TrainedGraph.put(arrays, "inputs", mapping.features(), inputs);
    TrainedGraph.put(arrays, "masks", mapping.featureMasks(), masks);
    return inOrder(trained.use(graph -> Nd4jArrays.withFeeds(arrays, graph::run)));
  }

  public INDArray outputSingle(INDArray... inputs) {
    return output(inputs, null)[0];
  }

  public INDArray rnnTimeStep(INDArray input) {
    return rnnTimeStep(new INDArray[] {input})[0];
  }

  /** Goes on from the state that the last call left. As in DL4J, matrices are one time step, and give matrices. */
  public synchronized INDArray[] rnnTimeStep(INDArray... inputs) {
    Map<String, INDArray> arrays = new HashMap<>();
    TrainedGraph.put(arrays, "inputs", mapping.features(), inputs);
    return trained.use(graph -> {
      int timeAxis = 0;
      for (ValueInfo declared : graph.inputs()) {
        INDArray given = arrays.get(declared.name());
        if (given != null && given.rank() == 2 && declared.shape() != null && declared.shape().size() == 3) {
          timeAxis = declared.shape().get(2) instanceof Long ? 1 : 2;
          arrays.put(declared.name(), Nd4j.expandDims(given, timeAxis));
        }
      }
      int added = timeAxis;
      INDArray[] results = inOrder(Nd4jArrays.withFeeds(arrays, feeds -> step(graph, feeds)));
      return Arrays.stream(results).map(each -> added > 0 && each.rank() == 3 && each.size(added) == 1
          ? each.reshape(each.size(0), each.size(3 - added)) : each).toArray(INDArray[]::new);
    });
  }

  public synchronized void rnnClearPreviousState() {
    if (session != null) {
      session.reset();
    }
  }

  /** Takes one step, and gives the loss before it, without penalties. */
  public double fit(DataSet batch) {
    return fit(batch.toMultiDataSet());
  }

  public double fit(MultiDataSet batch) {
    return trained.step(batch, mapping);
  }

  /** Trains for one epoch, and gives its mean loss. */
  public double fit(DataSetIterator batches) {
    return fit(batches, 1)[0];
  }

  public double fit(MultiDataSetIterator batches) {
    return fit(batches, 1)[0];
  }

  public double[] fit(DataSetIterator batches, int epochs) {
    return fit(new MultiDataSetIteratorAdapter(batches), epochs);
  }

  public double[] fit(MultiDataSetIterator batches, int epochs) {
    return trained.fit(batches, epochs, mapping);
  }

  /** Saves the network as trained so far. A name that ends in .zip gives what ModelSerializer restores. */
  public void save(File file) {
    trained.use(graph -> graph.save(file.toPath()));
  }

  /** Gives a network of the same configuration the parameters, the updater's state and the counts that this has. */
  public void copyTo(Model network) {
    try {
      Path zip = Files.createTempFile("ndgraph", ".zip");
      try {
        save(zip.toFile());
        restore(zip.toFile(), network);
      } finally {
        Files.delete(zip);
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  @Override
  public synchronized void close() {
    if (session != null) {
      session.close();
    }
    trained.close();
  }

  private static void restore(File zip, Model network) throws IOException {
    if (network instanceof MultiLayerNetwork layers) {
      MultiLayerNetwork source = ModelSerializer.restoreMultiLayerNetwork(zip);
      copy(source, source.getUpdater(), layers, layers.getUpdater());
      layers.setIterationCount(source.getIterationCount());
      layers.setEpochCount(source.getEpochCount());
    } else if (network instanceof ComputationGraph vertices) {
      ComputationGraph source = ModelSerializer.restoreComputationGraph(zip);
      copy(source, source.getUpdater(), vertices, vertices.getUpdater());
      vertices.getConfiguration().setIterationCount(source.getIterationCount());
      vertices.getConfiguration().setEpochCount(source.getEpochCount());
    } else {
      throw TrainedGraph.invalid("expected a MultiLayerNetwork or a ComputationGraph, got " + network);
    }
  }

  private static void copy(Model source, Updater sourceUpdater, Model target, Updater targetUpdater) {
    INDArray[] from = {source.params(), sourceUpdater.getStateViewArray()};
    INDArray[] to = {target.params(), targetUpdater.getStateViewArray()};
    if (!sizesOf(from).equals(sizesOf(to))) {
      throw TrainedGraph.invalid("expected a network whose parameters and updater's state have the sizes %s, got %s"
          .formatted(sizesOf(from), sizesOf(to)));
    }
    for (int i = 0; i < from.length; i++) {
      if (from[i] != null && to[i] != null) {
        to[i].assign(from[i].reshape(to[i].shape()));
      }
    }
  }

  private static List<Long> sizesOf(INDArray[] arrays) {
    return Arrays.stream(arrays).map(each -> each == null ? 0 : each.length()).toList();
  }

  private static List<String> suffixed(List<String> names, String suffix) {
    return names.stream().map(name -> name + suffix).toList();
  }

  private INDArray[] inOrder(Map<String, NDArray> results) {
    Map<String, INDArray> theirs = Nd4jArrays.taken(results);
    return Arrays.stream(outputs).map(theirs::get).toArray(INDArray[]::new);
  }

  /** After training, a session of the new weights goes on from the old one's state. */
  private Map<String, NDArray> step(Graph graph, Map<String, NDArray> feeds) {
    if (graph == graphOfSession) {
      return session.run(feeds);
    }
    if (session != null && session.length() > 0) {
      feeds.putAll(session.state());
    }
    Session next = graph.session();
    Map<String, NDArray> results = next.run(feeds);
    if (session != null) {
      session.close();
    }
    session = next;
    graphOfSession = graph;
    return results;
  }
}
