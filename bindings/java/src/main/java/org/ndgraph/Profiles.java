package org.ndgraph;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Reads the Chrome trace of a graph's run, or of a session's step. */
final class Profiles {
  private Profiles() {}

  /** `run` takes the name of the file to write, which may be null, and gives the trace. */
  static List<Graph.Step> steps(Path trace, Function<byte[], String> run) {
    Map<String, List<Map<String, Object>>> profile =
        Json.parse(trace == null ? run.apply(null) : NativeFiles.write(trace, run));
    return profile.get("traceEvents").stream().map(event -> {
      Map<String, String> details = Unchecked.cast(event.get("args"));
      return new Graph.Step((String) event.get("name"), details.get("op"), details.get("kernel"),
          details.get("results"), ((Number) event.get("dur")).doubleValue() / 1e6);
    }).toList();
  }
}
