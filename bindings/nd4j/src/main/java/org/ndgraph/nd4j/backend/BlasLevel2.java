package org.ndgraph.nd4j.backend;

import static org.ndgraph.nd4j.backend.Matrices.column;
import static org.ndgraph.nd4j.backend.Matrices.multiply;
import static org.ndgraph.nd4j.backend.Matrices.solve;
import static org.ndgraph.nd4j.backend.Matrices.symmetric;
import static org.ndgraph.nd4j.backend.Matrices.transposedIf;
import static org.ndgraph.nd4j.backend.Matrices.triangular;
import static org.ndgraph.nd4j.backend.Matrices.updateTriangle;

import org.nd4j.linalg.api.blas.Level2;
import org.nd4j.linalg.api.ndarray.INDArray;

/** These are BLAS's routines on a matrix and vectors, but for those on banded and packed matrices. */
final class BlasLevel2 implements Level2 {
  private static INDArray outer(INDArray x, INDArray y) {
    return column(x).mul(column(y).transpose());
  }

  /** ND4J gives this method letters that describe the arrays' layouts, and so never a transpose. */
  @Override
  public void gemv(char order, char layout, double alpha, INDArray a, INDArray x, double beta, INDArray y) {
    multiply(alpha, a, column(x), beta, column(y));
  }

  @Override
  public void ger(char order, double alpha, INDArray x, INDArray y, INDArray a) {
    multiply(alpha, column(x), column(y).transpose(), 1, a);
  }

  @Override
  public void symv(char order, char uplo, double alpha, INDArray a, INDArray x, double beta, INDArray y) {
    multiply(alpha, symmetric(uplo, a), column(x), beta, column(y));
  }

  @Override
  public void syr(char order, char uplo, int size, double alpha, INDArray x, INDArray a) {
    updateTriangle(uplo, outer(x, x).muli(alpha), 1, a);
  }

  @Override
  public void syr2(char order, char uplo, double alpha, INDArray x, INDArray y, INDArray a) {
    updateTriangle(uplo, outer(x, y).addi(outer(y, x)).muli(alpha), 1, a);
  }

  @Override
  public void trmv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    multiply(1, transposedIf(trans, triangular(uplo, diag, a)), column(x), 0, column(x));
  }

  @Override
  public void trsv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    x.assign(solve(uplo, trans, diag, a, column(x)));
  }

  @Override
  public void gbmv(char order, char trans, int below, int above, double alpha, INDArray a, INDArray x, double beta,
      INDArray y) {
    throw Engine.unsupported("Level2.gbmv");
  }

  @Override
  public void sbmv(char order, char uplo, double alpha, INDArray a, INDArray x, double beta, INDArray y) {
    throw Engine.unsupported("Level2.sbmv");
  }

  @Override
  public void spmv(char order, char uplo, double alpha, INDArray a, INDArray x, double beta, INDArray y) {
    throw Engine.unsupported("Level2.spmv");
  }

  @Override
  public void spr(char order, char uplo, double alpha, INDArray x, INDArray a) {
    throw Engine.unsupported("Level2.spr");
  }

  @Override
  public void spr2(char order, char uplo, double alpha, INDArray x, INDArray y, INDArray a) {
    throw Engine.unsupported("Level2.spr2");
  }

  @Override
  public void tbmv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    throw Engine.unsupported("Level2.tbmv");
  }

  @Override
  public void tbsv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    throw Engine.unsupported("Level2.tbsv");
  }

  @Override
  public void tpmv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    throw Engine.unsupported("Level2.tpmv");
  }

  @Override
  public void tpsv(char order, char uplo, char trans, char diag, INDArray a, INDArray x) {
    throw Engine.unsupported("Level2.tpsv");
  }
}
