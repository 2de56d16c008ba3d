package org.ndgraph.nd4j.backend;

import org.nd4j.common.base.Preconditions;
import org.nd4j.linalg.api.blas.Level1;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.executioner.DefaultOpExecutioner;
import org.nd4j.linalg.api.ops.impl.reduce3.Dot;
import org.nd4j.linalg.factory.Nd4j;

/** These are BLAS's routines on vectors. A count takes that many elements from the start. */
final class BlasLevel1 implements Level1 {
  private static INDArray vector(long count, DataBuffer data, long offset, long step) {
    return Nd4j.create(data, new long[] {count}, new long[] {step}, offset, 'c');
  }

  private static INDArray first(long count, INDArray array) {
    if (count == array.length()) {
      return array;
    }
    Preconditions.checkArgument(count < array.length() && array.elementWiseStride() > 0,
        "expected %s evenly spaced elements, got %ndSInfo", count, array);
    return vector(count, array.data(), array.offset(), array.elementWiseStride());
  }

  private static int indexBy(String op, INDArray array) {
    INDArray index = Nd4j.scalar(DataType.INT32, 0);
    Call.of(op, array).into(index);
    return index.getInt(0);
  }

  @Override
  public double dot(long count, double unused, INDArray x, INDArray y) {
    DefaultOpExecutioner.validateDataType(x.dataType(), "dot", y);
    return Nd4j.exec(new Dot(first(count, x), first(count, y))).getDouble(0);
  }

  @Override
  public double dot(long count, DataBuffer x, int offsetX, int stepX, DataBuffer y, int offsetY, int stepY) {
    return dot(count, 1, vector(count, x, offsetX, stepX), vector(count, y, offsetY, stepY));
  }

  @Override
  public double nrm2(INDArray x) {
    return x.norm2().getDouble(0);
  }

  @Override
  public double asum(INDArray x) {
    return x.norm1().getDouble(0);
  }

  @Override
  public double asum(long count, DataBuffer x, int offsetX, int stepX) {
    return asum(vector(count, x, offsetX, stepX));
  }

  @Override
  public int iamax(INDArray x) {
    return indexBy("argamax", x);
  }

  @Override
  public int iamax(long count, INDArray x, int step) {
    return iamax(vector(count, x.data(), x.offset(), step));
  }

  @Override
  public int iamax(long count, DataBuffer x, int offsetX, int stepX) {
    return iamax(vector(count, x, offsetX, stepX));
  }

  @Override
  public int iamin(INDArray x) {
    return indexBy("argamin", x);
  }

  @Override
  public void swap(INDArray x, INDArray y) {
    INDArray old = x.dup();
    x.assign(y);
    y.assign(old);
  }

  @Override
  public void copy(INDArray x, INDArray y) {
    y.assign(x);
  }

  @Override
  public void copy(long count, DataBuffer x, int offsetX, int stepX, DataBuffer y, int offsetY, int stepY) {
    copy(vector(count, x, offsetX, stepX), vector(count, y, offsetY, stepY));
  }

  @Override
  public void axpy(long count, double alpha, INDArray x, INDArray y) {
    INDArray sums = first(count, y);
    Call.of("axpy", first(count, x).reshape('c', sums.shape()), sums).targs(alpha).into(sums);
  }

  @Override
  public void axpy(long count, double alpha, DataBuffer x, int offsetX, int stepX, DataBuffer y, int offsetY,
      int stepY) {
    axpy(count, alpha, vector(count, x, offsetX, stepX), vector(count, y, offsetY, stepY));
  }

  @Override
  public void scal(long count, double alpha, INDArray x) {
    first(count, x).muli(alpha);
  }

  @Override
  public void rot(long count, INDArray x, INDArray y, double cosine, double sine) {
    INDArray old = first(count, x).dup();
    scal(count, cosine, x);
    axpy(count, sine, y, x);
    scal(count, cosine, y);
    axpy(count, -sine, old, y);
  }

  @Override
  public void rotg(INDArray a, INDArray b, INDArray cosine, INDArray sine) {
    throw Engine.unsupported("Level1.rotg");
  }

  @Override
  public void rotmg(INDArray d1, INDArray d2, INDArray b1, double b2, INDArray parameters) {
    throw Engine.unsupported("Level1.rotmg");
  }

  @Override
  public boolean supportsDataBufferL1Ops() {
    return true;
  }
}
