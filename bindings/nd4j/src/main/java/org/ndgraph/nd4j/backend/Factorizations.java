package org.ndgraph.nd4j.backend;

import static org.nd4j.linalg.indexing.NDArrayIndex.all;
import static org.nd4j.linalg.indexing.NDArrayIndex.interval;
import static org.nd4j.linalg.indexing.NDArrayIndex.point;
import static org.ndgraph.nd4j.backend.Matrices.column;
import static org.ndgraph.nd4j.backend.Matrices.identityLike;
import static org.ndgraph.nd4j.backend.Matrices.is;
import static org.ndgraph.nd4j.backend.Matrices.multiply;
import static org.ndgraph.nd4j.backend.Matrices.symmetric;
import static org.ndgraph.nd4j.backend.Matrices.triangle;

import java.util.stream.IntStream;
import org.nd4j.common.base.Preconditions;
import org.nd4j.linalg.api.blas.Lapack;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.INDArrayIndex;

/** These are the routines of LAPACK that ND4J has. As there, most leave a factor in the matrix that they are given. */
final class Factorizations implements Lapack {
  /** Returns, for each step, the row that it swapped with its own. Rows count from 1. */
  @Override
  public INDArray getrf(INDArray a) {
    int[] swaps = a.isSquare() ? factorSquare(a) : factorByColumns(a);
    return Nd4j.createFromArray(swaps).addi(1).reshape(1, swaps.length);
  }

  private static int[] factorSquare(INDArray a) {
    INDArray origins = Nd4j.createUninitialized(DataType.INT32, a.size(0));
    Call.of("lu", a).into(a, origins);
    int[] rowAt = IntStream.range(0, a.rows()).toArray();
    int[] placeOf = rowAt.clone();
    int[] swaps = origins.toIntVector();
    for (int step = 0; step < swaps.length; step++) {
      swaps[step] = placeOf[swaps[step]];
      rowAt[swaps[step]] = rowAt[step];
      placeOf[rowAt[step]] = swaps[step];
    }
    return swaps;
  }

  /** The engine's op takes only square matrices. */
  private static int[] factorByColumns(INDArray a) {
    BlasLevel1 vectors = new BlasLevel1();
    int[] swaps = new int[Math.min(a.rows(), a.columns())];
    for (int step = 0; step < swaps.length; step++) {
      swaps[step] = step + vectors.iamax(a.get(interval(step, a.rows()), point(step)));
      vectors.swap(a.slice(step), a.slice(swaps[step]));
      double pivot = a.getDouble(step, step);
      if (pivot != 0 && step + 1 < a.rows()) {
        INDArrayIndex below = interval(step + 1, a.rows());
        INDArray factors = column(a.get(below, point(step))).divi(pivot);
        if (step + 1 < a.columns()) {
          INDArrayIndex right = interval(step + 1, a.columns());
          multiply(-1, factors, column(a.get(point(step), right)).transpose(), 1, a.get(below, right));
        }
      }
    }
    return swaps;
  }

  @Override
  public INDArray getPFactor(int size, INDArray swaps) {
    INDArray permutation = Nd4j.eye(size);
    for (int step = 0; step < swaps.length(); step++) {
      new BlasLevel1().swap(permutation.getColumn(step), permutation.getColumn(swaps.getInt(step) - 1));
    }
    return permutation;
  }

  @Override
  public INDArray getLFactor(INDArray factors) {
    return triangle('L', factors, false).addi(identityLike(factors));
  }

  /** The result is square, so that it can follow the L factor in a product. */
  @Override
  public INDArray getUFactor(INDArray factors) {
    INDArray upper = Nd4j.zeros(factors.dataType(), factors.columns(), factors.columns());
    long rows = Math.min(factors.rows(), factors.columns());
    upper.get(interval(0, rows), all()).assign(triangle('U', factors.get(interval(0, rows), all()), true));
    return upper;
  }

  @Override
  public void geqrf(INDArray a, INDArray r) {
    Call.of("qr", a).into(r != null ? new INDArray[] {a, r} : new INDArray[] {a});
  }

  @Override
  public void potrf(INDArray a, boolean isLower) {
    Call.of("cholesky", symmetric(isLower ? 'L' : 'U', a)).into(isLower ? a : a.transpose());
  }

  /**
   * The eigenvalues rise. Adding the norm to the diagonal makes them all positive, and then the singular values and
   * vectors are the eigenvalues and eigenvectors.
   */
  @Override
  public int syev(char job, char uplo, INDArray a, INDArray values) {
    INDArray matrix = symmetric(uplo, a).castTo(DataType.DOUBLE);
    Preconditions.checkArgument(values.length() == a.rows(), "expected room for %s eigenvalues, got %s", a.rows(),
        values.length());
    double shift = matrix.norm2().getDouble(0);
    INDArray shifted = matrix.add(identityLike(matrix).muli(shift));
    INDArray vectors = Call.of("reverse", Call.of("svd", shifted).iargs(0, 1).results()[2]).iargs(1).result();
    // Rayleigh's quotients keep the digits of a small eigenvalue, which the shift has rounded away.
    values.assign(matrix.mmul(vectors).muli(vectors).sum(0));
    if (is(job, 'V')) {
      a.assign(vectors);
    }
    return 0;
  }

  /** Either set of vectors may be null. */
  @Override
  public void gesvd(INDArray a, INDArray values, INDArray left, INDArray rightTransposed) {
    boolean hasVectors = left != null || rightTransposed != null;
    INDArray[] factors = Call.of("svd", a).iargs(1, hasVectors ? 1 : 0).results();
    values.assign(factors[0]);
    if (left != null) {
      left.assign(factors[1]);
    }
    if (rightTransposed != null) {
      rightTransposed.assign(factors[2].transpose());
    }
  }

  @Override
  public void getri(int size, INDArray a, int stride, int[] swaps, INDArray work, int workLength, int info) {
    throw Engine.unsupported("Lapack.getri");
  }
}
