package org.ndgraph.nd4j.backend;

import org.nd4j.common.base.Preconditions;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.executioner.OpExecutioner.ProfilingMode;
import org.nd4j.linalg.api.ops.executioner.OpExecutionerUtil;
import org.nd4j.linalg.api.blas.params.MMulTranspose;
import org.nd4j.linalg.api.ops.impl.reduce.Mmul;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.profiler.OpProfiler;

/**
 * BLAS and LAPACK are written here with the engine's ops. An array knows its own layout, so their argument for the
 * order is not needed. Their other letters mean what they do in BLAS.
 */
final class Matrices {
  private Matrices() {}

  /** Sets c to alpha a b + beta c. With a beta of 0, what c holds is not read. */
  static void multiply(double alpha, INDArray a, INDArray b, double beta, INDArray c) {
    multiply(alpha, a, false, b, false, beta, c);
  }

  @SuppressWarnings("deprecation")
  static void multiply(double alpha, INDArray a, boolean transposesA, INDArray b, boolean transposesB, double beta,
      INDArray c) {
    if (Nd4j.getExecutioner().getProfilingMode() == ProfilingMode.ALL) {
      OpProfiler.getInstance().processBlasCall(true, a, b, c);
    }
    Nd4j.exec(new Mmul(a, b, c, alpha, beta,
        MMulTranspose.builder().transposeA(transposesA).transposeB(transposesB).build()));
    OpExecutionerUtil.checkForAny(c);
  }

  static boolean is(char letter, char wanted) {
    return Character.toUpperCase(letter) == wanted;
  }

  static INDArray transposedIf(char trans, INDArray matrix) {
    return is(trans, 'N') ? matrix : matrix.transpose();
  }

  /** ND4J's own `ravel` fails for an array that is laid out in the order asked for. */
  static INDArray flat(INDArray array) {
    return array.reshape('c', new long[] {array.length()});
  }

  static INDArray column(INDArray vector) {
    return vector.reshape('c', vector.length(), 1);
  }

  /** Returns a copy that has zeros outside the upper or the lower triangle, and perhaps on the diagonal. */
  static INDArray triangle(char uplo, INDArray matrix, boolean keepsDiagonal) {
    boolean isUpper = is(uplo, 'U');
    INDArray upper = Call.of("triu", isUpper ? matrix : matrix.transpose()).iargs(keepsDiagonal ? 0 : 1).result();
    return isUpper ? upper : upper.transpose();
  }

  static INDArray triangular(char uplo, char diag, INDArray matrix) {
    return is(diag, 'U') ? triangle(uplo, matrix, false).addi(identityLike(matrix)) : triangle(uplo, matrix, true);
  }

  static INDArray symmetric(char uplo, INDArray matrix) {
    expectSquare(matrix);
    return triangle(uplo, matrix, true).addi(triangle(uplo, matrix, false).transpose());
  }

  /** Sets one triangle of c to that of the sum plus beta c, and leaves the other. */
  static void updateTriangle(char uplo, INDArray sum, double beta, INDArray c) {
    INDArray updated = triangle(uplo, beta != 0 ? sum.add(c.mul(beta)) : sum, true);
    c.assign(updated.addi(triangle(is(uplo, 'U') ? 'L' : 'U', c, false)));
  }

  /** Returns the x for which a x = b, where a is a triangle of the matrix, or the transpose of that. */
  static INDArray solve(char uplo, char trans, char diag, INDArray matrix, INDArray b) {
    return Call.of("triangular_solve", triangular(uplo, diag, matrix), b).bargs(!is(uplo, 'U'), !is(trans, 'N'))
        .result();
  }

  static INDArray identityLike(INDArray matrix) {
    return Call.of("eye").iargs(matrix.size(0), matrix.size(1)).dargs(matrix.dataType()).result();
  }

  static void expectSquare(INDArray matrix) {
    Preconditions.checkArgument(matrix.rank() == 2 && matrix.isSquare(), "expected a square matrix, got the shape %s",
        matrix.shape());
  }
}
