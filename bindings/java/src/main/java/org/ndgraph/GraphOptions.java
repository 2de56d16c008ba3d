package org.ndgraph;

import java.io.Serializable;

/**
 * How a graph runs: {@code GraphOptions.DEFAULT.withDevice("cuda")}.
 *
 * @param device "cpu", "cuda" or "cuda:N"
 * @param threads 0 for the default
 * @param optimize without it, the graph runs node by node
 * @param precision BFLOAT16 lets products and convolutions use that type, where the CPU has it
 */
public record GraphOptions(String device, int threads, boolean optimize, DType precision) implements Serializable {
  public static final GraphOptions DEFAULT = new GraphOptions("cpu", 0, true, DType.FLOAT32);

  public GraphOptions withDevice(String value) {
    return new GraphOptions(value, threads, optimize, precision);
  }

  public GraphOptions withThreads(int value) {
    return new GraphOptions(device, value, optimize, precision);
  }

  public GraphOptions withOptimize(boolean value) {
    return new GraphOptions(device, threads, value, precision);
  }

  public GraphOptions withPrecision(DType value) {
    return new GraphOptions(device, threads, optimize, value);
  }
}
