package org.ndgraph.nd4j.backend;

import java.util.List;
import java.util.Map;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.aggregates.Aggregate;
import org.nd4j.linalg.api.ops.aggregates.Batch;
import org.nd4j.linalg.api.ops.executioner.DefaultOpExecutioner;

/** ND4J's base class refuses these methods too, but without naming them. */
abstract class UnsupportedExecution extends DefaultOpExecutioner {
  @Override
  public void exec(Aggregate op) {
    throw Engine.unsupported("OpExecutioner.exec(Aggregate)");
  }

  @Override
  public void exec(List<Aggregate> ops) {
    throw Engine.unsupported("OpExecutioner.exec(List<Aggregate>)");
  }

  @Override
  public <T extends Aggregate> void exec(Batch<T> ops) {
    throw Engine.unsupported("OpExecutioner.exec(Batch)");
  }

  @Override
  public void registerGraph(long id, Pointer graph) {
    throw Engine.unsupported("OpExecutioner.registerGraph");
  }

  @Override
  public Map<String, INDArray> executeGraph(long id, Map<String, INDArray> inputs, Map<String, Integer> indices) {
    throw Engine.unsupported("OpExecutioner.executeGraph");
  }

  @Override
  public void forgetGraph(long id) {
    throw Engine.unsupported("OpExecutioner.forgetGraph");
  }

  @Override
  public DataBuffer createConstantBuffer(long[] values, DataType dtype) {
    throw Engine.unsupported("OpExecutioner.createConstantBuffer");
  }

  @Override
  public DataBuffer createConstantBuffer(double[] values, DataType dtype) {
    throw Engine.unsupported("OpExecutioner.createConstantBuffer");
  }
}
