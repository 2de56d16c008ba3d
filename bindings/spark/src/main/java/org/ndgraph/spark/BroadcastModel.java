package org.ndgraph.spark;

import java.io.Serializable;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.resource.ResourceInformation;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.Resource;
import org.ndgraph.Trainer;

/** A task holds this in place of the graph. An executor loads the graph once, and its tasks share that. */
record BroadcastModel(String digest, Broadcast<byte[]> contents) implements Serializable {
  private static final int MAX_CACHED = 4;
  /** A task may still be using an evicted entry, so the entry is left for the collector to close. */
  private static final Map<List<Object>, Resource> LRU_CACHE = new LinkedHashMap<>();

  static GraphOptions optionsFor(int cpus, Map<String, ResourceInformation> resources) {
    String[] gpus = resources.containsKey("gpu") ? resources.get("gpu").addresses() : new String[0];
    return GraphOptions.DEFAULT.withThreads(cpus).withDevice(gpus.length > 0 ? "cuda:" + gpus[0] : "cpu");
  }

  Graph graph(String precision) {
    GraphOptions options = taskOptions().withPrecision(precision);
    return (Graph) cachedOrMade(List.of(digest, options), () -> Graph.load(contents.value(), options));
  }

  Trainer trainer(String precision, String configuration) {
    return (Trainer) cachedOrMade(List.of(digest, taskOptions(), precision, configuration),
        () -> new Trainer(graph(precision), configuration));
  }

  private static GraphOptions taskOptions() {
    return optionsFor(TaskContext.get().cpus(), TaskContext.get().resourcesJMap());
  }

  private static synchronized Resource cachedOrMade(List<Object> key, Supplier<Resource> make) {
    Resource resource = LRU_CACHE.containsKey(key) ? LRU_CACHE.remove(key) : make.get();
    LRU_CACHE.put(key, resource);
    if (LRU_CACHE.size() > MAX_CACHED) {
      LRU_CACHE.remove(LRU_CACHE.keySet().iterator().next());
    }
    return resource;
  }
}
