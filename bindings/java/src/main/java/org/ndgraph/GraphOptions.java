package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.io.Serializable;

/**
 * Chooses how a graph runs, as in {@code GraphOptions.DEFAULT.withDevice("cuda")}.
 *
 * @param device "cpu", "cuda" or "cuda:N"
 * @param threads 0 for the default
 * @param optimize without it, the graph runs node by node
 * @param precision what float32 matmuls and convolutions may use: BFLOAT16, or on CUDA also FLOAT16 or FLOAT8_E4M3FN
 * @param tf32 whether on CUDA they may use TF32, if the precision is FLOAT32
 * @param tune whether CUDA times its libraries' algorithms for each new shape, and keeps the choices on disk
 * @param allowMissingOps whether a graph with unsupported ops still loads; a run then fails only if it needs one
 * @param weights what a load rounds the large weights to: INT8, INT4, FLOAT16 or BFLOAT16, or null to keep them
 * @param normalize whether a DL4J network applies its zip's normalizer
 * @param savedBy the version of DL4J, such as "1.0.0-beta7", for a zip that does not show its weights' layout; or null
 */
public record GraphOptions(String device, int threads, boolean optimize, DType precision, boolean tf32, boolean tune,
    boolean allowMissingOps, DType weights, boolean normalize, String savedBy) implements Serializable {
  public static final GraphOptions DEFAULT =
      new GraphOptions("cpu", 0, true, DType.FLOAT32, false, false, false, null, false, null);

  public GraphOptions {
    nonNull(precision, "precision");
  }

  public GraphOptions withDevice(String value) {
    return new GraphOptions(value, threads, optimize, precision, tf32, tune, allowMissingOps, weights, normalize,
        savedBy);
  }

  public GraphOptions withThreads(int value) {
    return new GraphOptions(device, value, optimize, precision, tf32, tune, allowMissingOps, weights, normalize,
        savedBy);
  }

  public GraphOptions withOptimize(boolean value) {
    return new GraphOptions(device, threads, value, precision, tf32, tune, allowMissingOps, weights, normalize,
        savedBy);
  }

  public GraphOptions withPrecision(DType value) {
    return new GraphOptions(device, threads, optimize, value, tf32, tune, allowMissingOps, weights, normalize, savedBy);
  }

  /** Takes a precision by the name that it has elsewhere: "float32", "tf32", "bfloat16", "float16" or "float8". */
  public GraphOptions withPrecision(String name) {
    DType dtype = switch (nonNull(name, "precision")) {
      case "float32", "tf32" -> DType.FLOAT32;
      case "bfloat16" -> DType.BFLOAT16;
      case "float16" -> DType.FLOAT16;
      case "float8" -> DType.FLOAT8_E4M3FN;
      default -> throw NdgraphException.invalid(
          "precision: expected 'float32', 'tf32', 'bfloat16', 'float16' or 'float8', got '%s'", name);
    };
    return withPrecision(dtype).withTf32(name.equals("tf32"));
  }

  public GraphOptions withTf32(boolean value) {
    return new GraphOptions(device, threads, optimize, precision, value, tune, allowMissingOps, weights, normalize,
        savedBy);
  }

  public GraphOptions withTune(boolean value) {
    return new GraphOptions(device, threads, optimize, precision, tf32, value, allowMissingOps, weights, normalize,
        savedBy);
  }

  public GraphOptions withAllowMissingOps(boolean value) {
    return new GraphOptions(device, threads, optimize, precision, tf32, tune, value, weights, normalize, savedBy);
  }

  public GraphOptions withWeights(DType value) {
    return new GraphOptions(device, threads, optimize, precision, tf32, tune, allowMissingOps, value, normalize,
        savedBy);
  }

  public GraphOptions withNormalize(boolean value) {
    return new GraphOptions(device, threads, optimize, precision, tf32, tune, allowMissingOps, weights, value, savedBy);
  }

  public GraphOptions withSavedBy(String value) {
    return new GraphOptions(device, threads, optimize, precision, tf32, tune, allowMissingOps, weights, normalize,
        value);
  }

  byte[] weightsName() {
    return weights == null ? null : Native.utf8(weights.toString());
  }

  byte[] precisionName() {
    if (precision == DType.FLOAT8_E4M3FN) {
      return Native.utf8("float8");
    }
    return Native.utf8(tf32 && precision == DType.FLOAT32 ? "tf32" : precision.toString());
  }
}
