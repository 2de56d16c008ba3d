package org.ndgraph.spark;

import org.apache.commons.codec.digest.DigestUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.ndgraph.Graph;

/** The driver's graph, which is broadcast once. A stage shares it with its copies. */
final class Shipment {
  private final Graph graph;
  private SparkContext sentWith;
  private Parcel parcel;

  Shipment(Graph graph) {
    this.graph = graph;
  }

  static Shipment required(Shipment shipment, String uid) {
    if (shipment == null) {
      throw Problems.invalid("graph: %s has none; call setGraph", uid);
    }
    return shipment;
  }

  Graph graph() {
    return graph;
  }

  synchronized Parcel send(SparkContext context) {
    if (sentWith != context) {
      byte[] contents = graph.toBytes();
      parcel = new Parcel(DigestUtils.sha256Hex(contents), new JavaSparkContext(context).broadcast(contents));
      sentWith = context;
    }
    return parcel;
  }
}
