package org.ndgraph.spark;

import org.apache.commons.codec.digest.DigestUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.ndgraph.Graph;

/** Holds the driver's graph, and broadcasts it once. A stage shares this with its copies. */
final class DriverModel {
  private final Graph graph;
  private SparkContext broadcastContext;
  private BroadcastModel model;

  DriverModel(Graph graph) {
    this.graph = graph;
  }

  static DriverModel required(DriverModel driverModel, String uid) {
    if (driverModel == null) {
      throw Problems.invalid("graph: %s has none; call setGraph", uid);
    }
    return driverModel;
  }

  Graph graph() {
    return graph;
  }

  synchronized BroadcastModel broadcast(SparkContext context) {
    if (broadcastContext != context) {
      byte[] contents = graph.toBytes();
      model = new BroadcastModel(DigestUtils.sha256Hex(contents), new JavaSparkContext(context).broadcast(contents));
      broadcastContext = context;
    }
    return model;
  }
}
