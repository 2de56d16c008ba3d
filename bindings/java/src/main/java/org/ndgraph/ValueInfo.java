package org.ndgraph;

import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * What a graph declares about a value.
 *
 * @param dtype null if it is not known
 * @param shape a Long for each size, or the name of one that may vary; null if the rank is not known
 */
public record ValueInfo(String name, DType dtype, List<Object> shape) {
  static ValueInfo of(Map<String, Object> described) {
    String dtype = (String) described.get("dtype");
    return new ValueInfo((String) described.get("name"),
        dtype == null ? null : DType.valueOf(dtype.toUpperCase(Locale.ROOT)), Json.as(described.get("shape")));
  }
}
