package org.ndgraph;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;

/** Declares the C interface for Java. Handles are longs, text is UTF-8, and a failure is thrown. */
final class Native {
  /** Holds a callback's exception while the failure is on its way through the engine. */
  private static final ThreadLocal<Throwable> PENDING = new ThreadLocal<>();

  static {
    Libraries.load("ndgraph_jni");
  }

  private Native() {}

  /** Null stays null. */
  static byte[] utf8(String text) {
    if (text != null && text.indexOf(0) >= 0) {
      throw NdgraphException.invalid("expected a name, got text with a NUL in it");
    }
    return text == null ? null : text.getBytes(UTF_8);
  }

  static byte[][] utf8(String[] names, String argument) {
    return Arrays.stream(nonNull(names, argument)).map(name -> utf8(nonNull(name, argument))).toArray(byte[][]::new);
  }

  static String string(byte[] bytes) {
    return new String(bytes, UTF_8);
  }

  /** Keeps a callback's exception for the call that led to it, and gives the text for the engine. */
  static byte[] defer(Throwable thrown) {
    if (thrown instanceof NdgraphException) {
      return thrown.getMessage().getBytes(UTF_8);
    }
    PENDING.set(thrown);
    return thrown.toString().getBytes(UTF_8);
  }

  /** The native side calls this. */
  static void fail(int status, byte[] bytes) throws Throwable {
    // A plug-in's callback may fail with any number.
    NdgraphException.Status[] known = NdgraphException.Status.values();
    NdgraphException failure = new NdgraphException(
        status >= 1 && status <= known.length ? known[status - 1] : NdgraphException.Status.CALLBACK_FAILED,
        string(bytes));
    Throwable pending = PENDING.get();
    PENDING.remove();
    if (pending == null || !failure.getMessage().endsWith(pending.toString())) {
      throw failure;
    }
    pending.addSuppressed(failure);
    throw pending;
  }

  /** The native side calls this. */
  static void warn(byte[] message) {
    System.getLogger("org.ndgraph").log(System.Logger.Level.WARNING, string(message));
  }

  /** The native side calls this when the engine is out of memory. */
  static boolean collect() {
    return MemoryPressure.collect();
  }

  static native byte[] version();
  static native void seed(long seed, byte[] generator);
  static native void setThreads(int threads);
  static native int threads();
  static native long[] memoryFigures(byte[] device);
  static native long liveBytes(long array);
  static native void noteEffect();
  static native void memorySetCap(byte[] device, long bytes);
  static native void memorySetEviction(byte[] device, byte[] policy);
  static native void memoryTrim(byte[] device);
  static native void synchronize();
  static native void streamEnter(byte[] device, long stream);
  static native void streamLeave();
  static native long limitCreate(double seconds);
  static native void limitApply(long limit);
  static native void limitLift(long limit);
  static native void limitCancel(long limit);
  static native void limitRelease(long limit);
  static native void jsonWalk(byte[] json, Object receiver);

  static native int dtypeAt(long index);
  static native byte[] dtypeName(int dtype);
  static native int dtypeKind(int dtype);
  static native int dtypeBits(int dtype);

  static native long arrayCreate(int dtype, int rank, long[] shape, Object elements);
  static native long arrayCreateText(int rank, long[] shape, byte[][] strings);
  static native long plainInteger(long number);
  static native long plainNumber(double number);
  static native long arrayBorrow(Object buffer, int dtype, int rank, long[] shape, int readOnly);
  static native long[] arrayDescribe(long array);
  static native long arrayConvert(long array, int dtype, byte[] device);
  static native void arrayRead(long array, Object elements, long bytes);
  static native byte[] arrayText(long array, long index);
  static native long arrayAddress(long array);
  static native byte[] arrayFormat(long array);
  static native long arrayStored(long array);
  static native long arrayReformat(long array, byte[] format);
  static native long sparseParts(long matrix);
  static native long sparseLoad(byte[] path);
  static native Object bufferAt(long address, long bytes);
  static native long valueRetain(long value);
  static native void valueRelease(long value);
  static native int valueKind(long value);
  static native long valueParts(long value);
  static native long sequenceCreate(long arrays);
  static native long mapCreate(long keys, long values);
  static native long noneCreate();

  static native long listCreate();
  static native void listAppend(long list, byte[] name, long value);
  static native long listSize(long list);
  static native byte[] listName(long list, long index);
  static native long listValue(long list, long index);
  static native void listRelease(long list);
  static native long npyLoad(byte[] path);
  static native void npySave(byte[] path, long array);
  static native long arrayLoad(byte[] path);
  static native void matrixSave(byte[] path, long array);
  static native void binSave(byte[] path, long array);
  static native long arraysLoad(byte[] path);
  static native void arraysSave(byte[] path, long arrays);
  static native long npzLoad(byte[] path);
  static native void npzSave(byte[] path, long arrays);

  static native long callCreate(byte[] op);
  static native void callAddInput(long call, long input);
  static native void callAddOutput(long call, long output);
  static native void callSetInteger(long call, byte[] name, long value);
  static native void callSetNumber(long call, byte[] name, double value);
  static native void callSetIntegers(long call, byte[] name, long[] values, long count);
  static native void callSetNumbers(long call, byte[] name, double[] values, long count);
  static native void callSetText(long call, byte[] name, byte[] value);
  static native void callSetNd4j(long call, long[] iargs, long iargCount, double[] targs, long targCount,
      boolean[] bargs, long bargCount, int[] dargs, long dargCount);
  static native long callRun(long call, byte[] device);
  static native long callApply(long call, long[] inputs, long count);
  static native void callRelease(long call);

  static native long graphLoad(byte[] path, byte[] device, int threads, int noOptimize, byte[] precision,
      int tune, int allowMissingOps, byte[] weights, int normalize, byte[] savedBy);
  static native long graphLoadBytes(byte[] bytes, long size, byte[] device, int threads, int noOptimize,
      byte[] precision, int tune, int allowMissingOps, byte[] weights, int normalize, byte[] savedBy);
  static native long graphValueCount(long graph, int group);
  static native byte[] graphValueName(long graph, int group, long index);
  static native long[] graphValueType(long graph, int group, long index);
  static native byte[] graphValueSizeName(long graph, int group, long index, int axis);
  static native long graphRun(long graph, long feeds, byte[][] outputs, long count, long out);
  static native long graphRunWithFiles(long graph, long feeds, byte[][] outputs, long count);
  static native long graphProfile(long graph, long feeds, byte[][] outputs, long count, byte[] path);
  static native long graphGradients(long graph, long feeds, byte[][] wrt, long count, long upstream);
  static native long graphSparseGradients(long graph, long feeds, byte[][] wrt, long count, long upstream);
  static native byte[] graphDescribe(long graph);
  static native long graphMetadata(long graph);
  static native long graphWeights(long graph);
  static native long graphWithWeights(long graph, long weights);
  static native long graphWithoutOptimizerState(long graph);
  static native long graphSave(long graph, byte[] path);
  static native long graphSaveBytes(long graph);
  static native void graphRelease(long graph);

  static native long sessionCreate(long graph, byte[][] stateInputs, byte[][] stateOutputs, long stateCount,
      long capacity, int cacheDtype);
  static native long sessionRun(long session, long feeds, byte[][] outputs, long count, long out);
  static native long sessionProfile(long session, long feeds, byte[][] outputs, long count, byte[] path);
  static native long sessionLength(long session);
  static native long sessionLengths(long session);
  static native void sessionTruncate(long session, long length);
  static native void sessionReset(long session);
  static native long sessionCopy(long session);
  static native long sessionState(long session);
  static native void sessionRelease(long session);
  /** The temperature, topP and seed have one element each, or none if they are unset. */
  static native long generationCreate(long graph, long session, long[] tokens, long[] lengths, long promptCount,
      long maxTokens, long feeds, double[] temperature, long topK, double[] topP, long[] seed, long[] stop,
      long stopCount);
  static native long[] generationNext(long generation, long count);
  static native void generationRelease(long generation);

  static native long builderCreate(long start);
  static native int builderPlaceholder(long builder, byte[] name, int dtype, int rank, long[] shape);
  static native int builderConstant(long builder, byte[] name, long value);
  static native int builderVariable(long builder, byte[] name, long value);
  static native int builderNumber(long builder, long number);
  static native long[] builderCall(long builder, long call, int[] inputs, long count);
  static native int builderGradients(long builder, int[] results, int[] upstream, long count, int[] wrt, long wrtCount);
  static native int builderBeginRegion(long builder, int[] like, long count);
  static native int builderEndRegion(long builder, int[] results, long count);
  static native void builderAbandonRegion(long builder);
  static native int builderIf(long builder, int condition, int ifTrue, int ifFalse);
  static native int builderWhile(long builder, int[] initial, long count, int condition, int body);
  static native int builderFind(long builder, byte[] name);
  static native void builderRename(long builder, int symbol, byte[] name);
  static native byte[] builderValueName(long builder, int symbol);
  static native long[] builderValueType(long builder, int symbol);
  static native byte[] builderValueSizeName(long builder, int symbol, int axis);
  static native int builderDtype(long builder, int symbol);
  static native long builderFinish(long builder, int[] outputs, long outputCount, int[] losses, long lossCount,
      byte[] device, int threads, int noOptimize, byte[] precision, int tune);
  static native void builderRelease(long builder);

  static native long trainerCreate(long graph, byte[] configuration);
  static native double trainerStep(long trainer, long feeds);
  static native long trainerState(long trainer);
  static native long trainerShare(long trainer, long state, long feeds, long draw, double fraction, int isSummed);
  static native double trainerApply(long trainer, long summedShares);
  static native void trainerEndEpoch(long trainer);
  static native long trainerShuffle(long trainer, long count);
  static native long trainerVariables(long trainer);
  static native long trainerConfiguration(long trainer);
  static native long trainerGraph(long trainer);
  static native void trainerRelease(long trainer);

  static native byte[] opsDescribe();
  static native long opDescribe(byte[] op);
  static native long opCheck(byte[] op, byte[] device);
  static native void pluginLoad(byte[] path);
  static native long opCreate(byte[] name, byte[] doc);
  static native void opAddInput(long op, byte[] name, byte[] types, byte[] arity);
  static native void opAddAttribute(long op, byte[] name, byte[] type, long defaultValue, int isRequired);
  static native void opAddSample(long op, long inputs, long attributes);
  static native void opSetCallback(long op, int role, Object function);
  static native void opSetCudaSource(long op, byte[] source);
  static native void opRegister(long op, int flags);
  static native void opRelease(long op);

  static native long invocationInputCount(long call);
  static native long invocationOutputCount(long call);
  static native long invocationAttribute(long call, byte[] name);
  static native long[] invocationBegin(long call);
  static native void invocationReturn(long call, long builder, int[] results, long count);
  static native long[] invocationInputType(long call, long index);
  static native void invocationDeclareOutput(long call, int dtype, int rank, long[] shape);
  static native long[] invocationCopyInputs(long call);
  static native void invocationCopyToOutputs(long call, long[] results, long count);
  static native long invocationStream(long call);
}
