package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.function.DoublePredicate;
import java.util.function.ToLongFunction;
import org.apache.commons.math3.stat.descriptive.SummaryStatistics;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.environment.Nd4jEnvironment;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ndarray.INDArrayStatistics;
import org.nd4j.linalg.api.ops.BroadcastOp;
import org.nd4j.linalg.api.ops.CustomOp;
import org.nd4j.linalg.api.ops.CustomOpDescriptor;
import org.nd4j.linalg.api.ops.IndexAccumulation;
import org.nd4j.linalg.api.ops.Op;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.api.ops.RandomOp;
import org.nd4j.linalg.api.ops.ReduceOp;
import org.nd4j.linalg.api.ops.ScalarOp;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterUpdate;
import org.nd4j.linalg.api.ops.impl.summarystats.Variance;
import org.nd4j.linalg.api.ops.performance.PerformanceTracker;
import org.nd4j.linalg.api.rng.Random;
import org.nd4j.linalg.api.shape.LongShapeDescriptor;
import org.nd4j.linalg.api.shape.TadPack;
import org.nd4j.linalg.api.shape.options.ArrayOptionsHelper;
import org.nd4j.linalg.cache.TADManager;
import org.nd4j.linalg.cpu.nativecpu.buffer.Utf8Buffer;
import org.nd4j.linalg.factory.Nd4j;

/** ND4J hands every op to this class, which runs it on the engine, between the hooks of ND4J's profiler. */
public final class NdgraphExecutioner extends UnsupportedExecution {
  private static final INDArray[] NO_ARRAYS = {};
  /** This op leaves its outputs as they are, however many it has. */
  private static final long NO_OP = CustomOps.hashOf("noop");

  private final Tads tads = new Tads();

  @Override
  public INDArray exec(Op op, OpContext context) {
    checkForCompression(op);
    long start = profilingConfigurableHookIn(op);
    INDArray result = new LegacyOp(op, context).run();
    profilingConfigurableHookOut(op, context, start);
    return result;
  }

  @Override
  public INDArray exec(Op op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(ScalarOp op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(ReduceOp op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(Variance op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(IndexAccumulation op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(BroadcastOp op) {
    return exec(op, null);
  }

  @Override
  public INDArray exec(RandomOp op, Random random) {
    long start = profilingConfigurableHookIn(op);
    INDArray result = new LegacyOp(op, null).draw(RandomState.of(random));
    profilingConfigurableHookOut(op, null, start);
    return result;
  }

  @Override
  public INDArray[] exec(CustomOp op) {
    Call call = callOf(op, null);
    if (op.numOutputArguments() == 0 && !op.isInplaceCall()) {
      for (LongShapeDescriptor shape : call.shapes()) {
        op.addOutputArgument(Nd4j.create(shape, false));
      }
    }
    return run(call, op, null, op.outputArguments());
  }

  @Override
  public INDArray[] exec(CustomOp op, OpContext context) {
    return run(callOf(op, context), op, context, context.getOutputArrays());
  }

  @Override
  public List<LongShapeDescriptor> calculateOutputShape(CustomOp op) {
    return calculateOutputShape(op, null);
  }

  /** SameDiff asks before an op has its inputs too, and takes an empty list to mean that the shapes are not known. */
  @Override
  public List<LongShapeDescriptor> calculateOutputShape(CustomOp op, OpContext context) {
    int inputs = context != null ? context.numInputArguments() : op.numInputArguments();
    return inputs == 0 && op.getDescriptor().getNumInputs() > 0 ? List.of() : callOf(op, context).shapes();
  }

  private static Call callOf(CustomOp op, OpContext context) {
    Call call = new Call(Family.CUSTOM, op.opHash());
    if (context != null) {
      Context.withArguments(call, context).inputs(context.getInputArrays().toArray(NO_ARRAYS));
      return ScanGradients.forwardArguments(op).map(call::iargs).orElse(call);
    }
    return call.inputs(op.inputArguments().toArray(NO_ARRAYS)).iargs(op.iArgs()).targs(op.tArgs()).bargs(op.bArgs())
        .dargs(op.dArgs()).drawingFrom(RandomState.of(Nd4j.getRandom()));
  }

  /** An op that is called in place with no outputs writes its result over its first input. */
  private INDArray[] run(Call call, CustomOp op, OpContext context, List<INDArray> given) {
    long start = profilingConfigurableHookIn(op, context);
    INDArray[] outputs = given.toArray(NO_ARRAYS);
    if (outputs.length == 0 && op.isInplaceCall()) {
      call.into(context != null ? context.getInputArray(0) : op.getInputArgument(0));
    } else if (op.opHash() != NO_OP) {
      call.into(outputs);
    }
    profilingConfigurableHookOut(op, context, start);
    return outputs;
  }

  @Override
  public OpContext buildContext() {
    return new Context();
  }

  @Override
  public Map<String, CustomOpDescriptor> getCustomOperations() {
    return CustomOps.DESCRIPTORS;
  }

  @Override
  public void scatterUpdate(ScatterUpdate.UpdateOp operation, INDArray array, INDArray indices, INDArray updates,
      int[] axes) {
    new Slices(array, axes).update(operation, indices, new Slices(updates, axes));
  }

  /** The profiler calls this after each op, so it must run none through the hooks. */
  @Override
  public INDArrayStatistics inspectArray(INDArray array) {
    INDArray copy = Nd4j.createUninitializedDetached(DataType.DOUBLE, array.length());
    Call.of("identity", array).into(copy);
    double[] numbers = copy.isEmpty() ? new double[0] : copy.data().asDouble();
    SummaryStatistics summary = new SummaryStatistics();
    Arrays.stream(numbers).forEach(summary::addValue);
    ToLongFunction<DoublePredicate> count = test -> Arrays.stream(numbers).filter(test).count();
    return INDArrayStatistics.builder().minValue(summary.getMin()).maxValue(summary.getMax())
        .meanValue(summary.getMean()).stdDevValue(Math.sqrt(summary.getPopulationVariance()))
        .countPositive(count.applyAsLong(x -> x > 0)).countNegative(count.applyAsLong(x -> x < 0))
        .countZero(count.applyAsLong(x -> x == 0)).countInf(count.applyAsLong(Double::isInfinite))
        .countNaN(count.applyAsLong(Double::isNaN)).build();
  }

  @Override
  public DataBuffer createShapeInfo(long[] shape, long[] strides, long elementStride, char order, DataType dtype,
      boolean isEmpty) {
    return createShapeInfo(shape, strides, elementStride, order, dtype, ShapeInfos.flags(dtype, isEmpty));
  }

  @Override
  public DataBuffer createShapeInfo(long[] shape, long[] strides, long elementStride, char order, DataType dtype,
      long flags) {
    return ShapeInfos.bufferOf(
        ShapeInfos.record(shape, strides, elementStride, order, ArrayOptionsHelper.setOptionBit(flags, dtype)));
  }

  @Override
  public TADManager getTADManager() {
    return tads;
  }

  @Override
  public TadPack tadShapeInfoAndOffsets(INDArray array, int[] axes) {
    Pair<DataBuffer, DataBuffer> found = tads.getTADOnlyShapeInfo(array, axes);
    return new TadPack(found.getFirst(), found.getSecond());
  }

  @Override
  public int useCount(DataBuffer buffer) {
    return Buffer.of(buffer).useCount();
  }

  @Override
  public String getString(DataBuffer buffer, long index) {
    return ((Utf8Buffer) buffer).getString(index);
  }

  @Override
  public void enableDebugMode(boolean value) {
    debug.set(value);
    Settings.INSTANCE.setDebug(value);
  }

  @Override
  public void enableVerboseMode(boolean value) {
    verbose.set(value);
    Settings.INSTANCE.setVerbose(value);
  }

  @Override
  public ExecutionerType type() {
    return ExecutionerType.NATIVE_CPU;
  }

  @Override
  public Properties getEnvironmentInformation() {
    Properties facts = super.getEnvironmentInformation();
    facts.put(Nd4jEnvironment.BACKEND_KEY, "CPU");
    facts.put(Nd4jEnvironment.OMP_THREADS_KEY, Engine.threads());
    facts.put(Nd4jEnvironment.BLAS_THREADS_KEY, Engine.threads());
    facts.put(Nd4jEnvironment.BLAS_VENDOR_KEY, "ndgraph");
    facts.put(Nd4jEnvironment.HOST_FREE_MEMORY_KEY, Pointer.maxBytes() - Pointer.totalBytes());
    facts.put(Nd4jEnvironment.MEMORY_BANDWIDTH_KEY, PerformanceTracker.getInstance().getCurrentBandwidth());
    return facts;
  }
}
