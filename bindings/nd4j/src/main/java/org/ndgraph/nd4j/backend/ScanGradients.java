package org.ndgraph.nd4j.backend;

import java.util.Optional;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ops.CustomOp;
import org.nd4j.linalg.api.ops.impl.reduce.bp.CumProdBp;
import org.nd4j.linalg.api.ops.impl.reduce.bp.CumSumBp;

/**
 * As SameDiff builds a gradient, it loses the axes of cumprod and the direction of cumsum. The forward op in the same
 * graph still has them.
 */
final class ScanGradients {
  private ScanGradients() {}

  /** Gives the iargs of the scan whose gradient this op computes, or nothing for any other op. */
  static Optional<long[]> forwardArguments(CustomOp op) {
    if (!(op instanceof CumProdBp || op instanceof CumSumBp)) {
      return Optional.empty();
    }
    DifferentialFunction backward = (DifferentialFunction) op;
    SameDiff graph = backward.getSameDiff();
    if (graph == null) {
      return Optional.empty();
    }
    return graph.getVariables().get(backward.arg(0).name()).getInputsForOp().stream().map(graph::getOpById)
        .filter(reader -> op.opName().equals(reader.opName() + "_bp") && hasGradient(reader, backward.arg(1)))
        .findFirst().map(forward -> ((CustomOp) forward).iArgs());
  }

  private static boolean hasGradient(DifferentialFunction forward, SDVariable gradient) {
    SDVariable known = forward.getSameDiff().getVariables().get(forward.outputVariablesNames()[0]).getGradient();
    return known != null && known.name().equals(gradient.name());
  }
}
