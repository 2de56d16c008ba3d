package org.ndgraph.nd4j.backend;

import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.common.base.Preconditions;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.buffer.DataTypeEx;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.cpu.nativecpu.CpuNDArrayFactory;
import org.nd4j.linalg.exception.ND4JIllegalStateException;
import org.nd4j.linalg.factory.Nd4j;

/** Makes arrays as nd4j-native does, and replaces each method of it that would call libnd4j or OpenBLAS. */
public final class NdgraphArrayFactory extends CpuNDArrayFactory {
  public NdgraphArrayFactory(DataType dtype, char order) {
    super(dtype, order);
  }

  @Override
  public void createBlas() {
    blas = new BlasThreads();
  }

  @Override
  public void createLevel1() {
    level1 = new BlasLevel1();
  }

  @Override
  public void createLevel2() {
    level2 = new BlasLevel2();
  }

  @Override
  public void createLevel3() {
    level3 = new BlasLevel3();
  }

  @Override
  public void createLapack() {
    lapack = new Factorizations();
  }

  @Override
  public INDArray sort(INDArray array, boolean descending) {
    return sort(array, descending, Integer.MAX_VALUE);
  }

  @Override
  public INDArray sort(INDArray array, boolean descending, int... axes) {
    if (array.length() > 1) {
      new Slices(array, axes).sort(descending);
    }
    return array;
  }

  @Override
  public void shuffle(List<INDArray> arrays, Random random, List<int[]> axes) {
    Slices.shuffle(arrays, random, axes);
  }

  @Override
  public INDArray[] tear(INDArray array, int... axes) {
    return new Slices(array, axes).copies();
  }

  /** `axis` is the one that a pulled vector runs along, so 1 pulls rows. */
  @Override
  public INDArray pullRows(INDArray source, INDArray destination, int axis, long[] indices) {
    Preconditions.checkState(indices != null && indices.length > 0, "expected at least one index");
    Preconditions.checkArgument(axis == 0 || axis == 1, "expected the axis 0 or 1, got %s", axis);
    long[] shape = {indices.length, indices.length};
    shape[axis] = source.size(axis);
    INDArray pulled = destination != null ? destination : Nd4j.createUninitialized(source.dataType(), shape, order);
    Preconditions.checkState(Arrays.equals(shape, pulled.shape()), "expected a destination of the shape %s, got %s",
        shape, pulled.shape());
    INDArray matrix = source.rank() == 1 ? source.reshape(source.length(), 1) : source;
    Call.of("gather", matrix, Nd4j.createFromArray(indices)).iargs(1 - axis).into(pulled);
    return pulled;
  }

  @Override
  public INDArray accumulate(INDArray target, INDArray... arrays) {
    for (INDArray array : ofOneLength(target, arrays)) {
      target.addi(array.reshape('c', target.shape()));
    }
    return target;
  }

  /** Each of the arrays becomes the mean too, as does the target unless it is null. */
  @Override
  public INDArray average(INDArray target, INDArray[] arrays) {
    INDArray model = ofOneLength(target, arrays)[0];
    INDArray[] flat = Arrays.stream(arrays).map(Matrices::flat).toArray(INDArray[]::new);
    INDArray mean = Nd4j.createUninitialized(model.dataType(), model.length());
    Call.of("mergeavg", flat).into(mean);
    for (INDArray array : arrays) {
      array.assign(mean);
    }
    return target != null ? target.assign(mean) : null;
  }

  private static INDArray[] ofOneLength(INDArray target, INDArray[] arrays) {
    Preconditions.checkArgument(arrays != null && arrays.length > 0, "expected at least one array");
    long length = (target != null ? target : arrays[0]).length();
    for (INDArray array : arrays) {
      if (array.length() != length) {
        throw new ND4JIllegalStateException("expected arrays of " + length + " elements, got " + array.length());
      }
    }
    return arrays;
  }

  @Override
  public void convertDataEx(DataTypeEx from, Pointer source, DataTypeEx to, Pointer target, long length) {
    Conversions.convert(from, source, to, target, length);
  }

  @Override
  public Pointer convertToNumpy(INDArray array) {
    return Npy.write(array);
  }

  @Override
  public INDArray createFromNpyPointer(Pointer contents) {
    return Npy.read(contents);
  }

  @Override
  public INDArray createFromNpyHeaderPointer(Pointer contents) {
    return Npy.read(contents);
  }

  @Override
  public INDArray createFromNpyFile(File file) {
    return Npy.read(file.toPath());
  }
}
