package org.ndgraph;

import java.util.Map;

/**
 * Holds what an ONNX file says about its model. For another graph, everything here is empty.
 *
 * @param opsets the version of each domain, of which the standard one is "ai.onnx"
 * @param properties the file's metadata_props
 */
public record Metadata(String producer, String producerVersion, String domain, String description, String graphName,
    long version, Map<String, Long> opsets, Map<String, String> properties) {
  static Metadata of(Map<String, NDArray> values) {
    try (Lease lease = new Lease()) {
      values.values().forEach(lease::own);
      return new Metadata(text(values, "producer"), text(values, "producer_version"), text(values, "domain"),
          text(values, "description"), text(values, "graph_name"), values.get("version").toLongArray()[0],
          Containers.<String, Long>toMaps(values.get("opsets")).get(0),
          Containers.<String, String>toMaps(values.get("metadata_props")).get(0));
    }
  }

  private static String text(Map<String, NDArray> values, String name) {
    return values.get(name).toStringArray()[0];
  }
}
