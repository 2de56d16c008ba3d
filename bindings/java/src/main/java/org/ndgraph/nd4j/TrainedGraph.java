package org.ndgraph.nd4j;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Function;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.ndgraph.Graph;
import org.ndgraph.NdgraphException;
import org.ndgraph.Trainer;

/** Holds a graph that training changes, as ND4J's and DL4J's do. Any number of threads may run it between steps. */
final class TrainedGraph implements AutoCloseable {
  /** Lists the inputs that the arrays of a data set feed. */
  record Mapping(List<String> features, List<String> labels, List<String> featureMasks, List<String> labelMasks) {}

  private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
  private Graph graph;
  private Trainer trainer;
  private volatile boolean isStale;

  TrainedGraph(Graph graph) {
    this.graph = graph;
  }

  /** Calls a function on the graph as trained so far, which stays open until the call ends. */
  <T> T use(Function<Graph, T> call) {
    if (isStale) {
      holding(lock.writeLock(), unused -> refresh());
    }
    return holding(lock.readLock(), call);
  }

  Trainer trainer() {
    return holding(lock.writeLock(), own -> trainer = trainer != null ? trainer : new Trainer(own));
  }

  double step(MultiDataSet batch, Mapping mapping) {
    Map<String, INDArray> arrays = new HashMap<>();
    put(arrays, "features", mapping.features(), batch.getFeatures());
    put(arrays, "labels", mapping.labels(), mapping.labels().isEmpty() ? null : batch.getLabels());
    put(arrays, "feature masks", mapping.featureMasks(), batch.getFeaturesMaskArrays());
    put(arrays, "label masks", mapping.labelMasks(), batch.getLabelsMaskArrays());
    try {
      return Nd4jArrays.withFeeds(arrays, trainer()::step);
    } finally {
      isStale = true;
    }
  }

  /** Gives each epoch's mean loss. */
  double[] fit(MultiDataSetIterator batches, int epochs, Mapping mapping) {
    if (epochs < 1 || epochs > 1 && !batches.resetSupported()) {
      throw invalid("epochs: expected 1, or more with an iterator that can be reset, got " + epochs);
    }
    double[] losses = new double[epochs];
    for (int epoch = 0; epoch < epochs; epoch++) {
      if (!batches.hasNext() && batches.resetSupported()) {
        batches.reset();
      }
      int steps = 0;
      for (; batches.hasNext(); steps++) {
        losses[epoch] += step(batches.next(), mapping);
      }
      if (steps == 0) {
        throw invalid("the iterator has no batches");
      }
      losses[epoch] /= steps;
      trainer().endEpoch();
      isStale = true;
    }
    return losses;
  }

  @Override
  public void close() {
    holding(lock.writeLock(), own -> {
      own.close();
      if (trainer != null) {
        trainer.close();
      }
      return null;
    });
  }

  /** Adds some arrays by their names, unless there are none. */
  static void put(Map<String, INDArray> into, String what, List<String> names, INDArray[] arrays) {
    for (int i = 0; arrays != null && i < arrays.length; i++) {
      if (arrays[i] != null && arrays.length != names.size()) {
        throw invalid("%s: expected arrays for %s, got %d".formatted(what, names, arrays.length));
      }
      if (arrays[i] != null) {
        into.put(names.get(i), arrays[i]);
      }
    }
  }

  static NdgraphException invalid(String message) {
    return new NdgraphException(NdgraphException.Status.INVALID_ARGUMENT, message);
  }

  private Graph refresh() {
    if (isStale && trainer != null) {
      isStale = false;
      try (Graph old = graph) {
        graph = trainer.graph();
      }
    }
    return graph;
  }

  private <T> T holding(Lock held, Function<Graph, T> call) {
    held.lock();
    try {
      return call.apply(graph);
    } finally {
      held.unlock();
    }
  }
}
