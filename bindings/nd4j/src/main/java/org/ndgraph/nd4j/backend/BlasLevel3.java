package org.ndgraph.nd4j.backend;

import static org.ndgraph.nd4j.backend.Matrices.is;
import static org.ndgraph.nd4j.backend.Matrices.multiply;
import static org.ndgraph.nd4j.backend.Matrices.solve;
import static org.ndgraph.nd4j.backend.Matrices.symmetric;
import static org.ndgraph.nd4j.backend.Matrices.transposedIf;
import static org.ndgraph.nd4j.backend.Matrices.triangular;
import static org.ndgraph.nd4j.backend.Matrices.updateTriangle;

import org.nd4j.linalg.api.blas.Level3;
import org.nd4j.linalg.api.ndarray.INDArray;

/** These are BLAS's routines on matrices. */
final class BlasLevel3 implements Level3 {
  private static void multiplyOn(char side, double alpha, INDArray a, INDArray b, double beta, INDArray c) {
    multiply(alpha, is(side, 'L') ? a : b, is(side, 'L') ? b : a, beta, c);
  }

  /** ND4J gives this method letters that describe the arrays' layouts, and so never a transpose. */
  @Override
  public void gemm(char order, char layoutA, char layoutB, double alpha, INDArray a, INDArray b, double beta,
      INDArray c) {
    multiply(alpha, a, b, beta, c);
  }

  @Override
  public void gemm(INDArray a, INDArray b, INDArray c, boolean transposesA, boolean transposesB, double alpha,
      double beta) {
    multiply(alpha, a, transposesA, b, transposesB, beta, c);
  }

  @Override
  public void symm(char order, char side, char uplo, double alpha, INDArray a, INDArray b, double beta, INDArray c) {
    multiplyOn(side, alpha, symmetric(uplo, a), b, beta, c);
  }

  @Override
  public void syrk(char order, char uplo, char trans, double alpha, INDArray a, double beta, INDArray c) {
    syr2k(order, uplo, trans, alpha / 2, a, a, beta, c);
  }

  @Override
  public void syr2k(char order, char uplo, char trans, double alpha, INDArray a, INDArray b, double beta, INDArray c) {
    INDArray product = transposedIf(trans, a).mmul(transposedIf(trans, b).transpose());
    updateTriangle(uplo, product.add(product.transpose()).muli(alpha), beta, c);
  }

  /** As in nd4j-native, the product replaces b, and the last array is not used. */
  @Override
  public void trmm(char order, char side, char uplo, char trans, char diag, double alpha, INDArray a, INDArray b,
      INDArray unused) {
    multiplyOn(side, alpha, transposedIf(trans, triangular(uplo, diag, a)), b, 0, b);
  }

  @Override
  public void trsm(char order, char side, char uplo, char trans, char diag, double alpha, INDArray a, INDArray b) {
    boolean isLeft = is(side, 'L');
    INDArray sides = isLeft ? b : b.transpose();
    sides.assign(solve(uplo, is(trans, 'N') == isLeft ? 'N' : 'T', diag, a, sides)).muli(alpha);
  }
}
