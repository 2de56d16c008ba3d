package org.ndgraph.nd4j.backend;

import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;
import org.nd4j.nativeblas.OpaqueDataBuffer;
import org.nd4j.nativeblas.OpaqueRandomGenerator;

/**
 * Gives nd4j-native's buffers, workspaces and generators what they would ask of libnd4j. Ops do not pass through here,
 * but go from {@link NdgraphExecutioner} straight to the engine.
 */
@SuppressWarnings("rawtypes")
public final class NdgraphNativeOps extends UnsupportedNativeOps {
  private volatile boolean isStarting;

  @Override
  public void initializeDevicesAndFunctions() {
    isStarting = true;
  }

  /**
   * As it starts, ND4J sets OMP_NUM_THREADS or else a count of the machine's cores. That call is passed over, since the
   * engine reads the same variable, and also heeds a container's quota.
   */
  @Override
  public void setOmpNumThreads(int count) {
    if (!isStarting) {
      Engine.setThreads(count);
    }
    isStarting = false;
  }

  @Override
  public int ompGetMaxThreads() {
    return Engine.threads();
  }

  @Override
  public int ompGetNumThreads() {
    return Engine.threads();
  }

  @Override
  public void enableDebugMode(boolean value) {
    Settings.INSTANCE.setDebug(value);
  }

  @Override
  public void enableVerboseMode(boolean value) {
    Settings.INSTANCE.setVerbose(value);
  }

  @Override
  public void setElementThreshold(int value) {
    Settings.INSTANCE.setElementwiseThreshold(value);
  }

  @Override
  public void setTADThreshold(int value) {
    Settings.INSTANCE.setTadThreshold(value);
  }

  @Override
  public boolean isExperimentalEnabled() {
    return false;
  }

  /** This counts GPUs, as in nd4j-native. */
  @Override
  public int getAvailableDevices() {
    return 0;
  }

  @Override
  public String buildInfo() {
    return new NdgraphBackend().buildInfo();
  }

  /** No error is ever pending, since a method that fails throws at once. */
  @Override
  public int lastErrorCode() {
    return 0;
  }

  @Override
  public String lastErrorMessage() {
    return "";
  }

  @Override
  public Pointer pointerForAddress(long address) {
    return new PagedPointer(address);
  }

  @Override
  public Pointer mallocHost(long bytes, int flags) {
    return WorkspaceMemory.allocate(bytes);
  }

  @Override
  public int freeHost(Pointer pointer) {
    WorkspaceMemory.free(pointer);
    return 1;
  }

  @Override
  public LongPointer mmapFile(PointerPointer extras, String name, long bytes) {
    return WorkspaceMemory.map(name, bytes);
  }

  @Override
  public void munmapFile(PointerPointer extras, LongPointer mapping, long bytes) {
    WorkspaceMemory.unmap(mapping);
  }

  @Override
  public OpaqueDataBuffer allocateDataBuffer(long count, int dtype, boolean onBoth) {
    return Buffer.allocate(count, DataType.fromInt(dtype));
  }

  @Override
  public OpaqueDataBuffer dbAllocateDataBuffer(long count, int dtype, boolean onBoth) {
    return allocateDataBuffer(count, dtype, onBoth);
  }

  @Override
  public OpaqueDataBuffer dbCreateExternalDataBuffer(long count, int dtype, Pointer primary, Pointer special) {
    return Buffer.over(primary, count, DataType.fromInt(dtype));
  }

  @Override
  public OpaqueDataBuffer dbCreateView(OpaqueDataBuffer buffer, long bytes, long offset) {
    return ((Buffer) buffer).view(bytes, offset);
  }

  @Override
  public Pointer dbPrimaryBuffer(OpaqueDataBuffer buffer) {
    return ((Buffer) buffer).primaryBuffer();
  }

  @Override
  public void dbSetPrimaryBuffer(OpaqueDataBuffer buffer, Pointer primary, long count) {
    ((Buffer) buffer).moveTo(primary, count);
  }

  @Override
  public void dbExpand(OpaqueDataBuffer buffer, long count) {
    ((Buffer) buffer).growTo(count);
  }

  @Override
  public void dbClose(OpaqueDataBuffer buffer) {
    ((Buffer) buffer).free();
  }

  /** ND4J calls this once a DataBuffer is unreachable, and with it the views that would keep it reachable. */
  @Override
  public void deleteDataBuffer(OpaqueDataBuffer buffer) {
    dbClose(buffer);
  }

  @Override
  public int dbDeviceId(OpaqueDataBuffer buffer) {
    return 0;
  }

  /** A buffer has no second copy to bring up to date. */
  @Override
  public void dbSyncToPrimary(OpaqueDataBuffer buffer) {}

  @Override
  public void dbSyncToSpecial(OpaqueDataBuffer buffer) {}

  @Override
  public OpaqueRandomGenerator createRandomGenerator(long root, long node) {
    return new RandomState(root, node);
  }

  @Override
  public void setRandomGeneratorStates(OpaqueRandomGenerator state, long root, long node) {
    ((RandomState) state).seed(root, node);
  }

  @Override
  public long getRandomGeneratorRootState(OpaqueRandomGenerator state) {
    return ((RandomState) state).root;
  }

  @Override
  public long getRandomGeneratorNodeState(OpaqueRandomGenerator state) {
    return ((RandomState) state).node;
  }

  @Override
  public int getRandomGeneratorNextInt(OpaqueRandomGenerator state) {
    return ((RandomState) state).nextInt();
  }

  @Override
  public long getRandomGeneratorNextLong(OpaqueRandomGenerator state) {
    return ((RandomState) state).nextLong();
  }

  @Override
  public float getRandomGeneratorNextFloat(OpaqueRandomGenerator state) {
    return ((RandomState) state).nextFloat();
  }

  @Override
  public double getRandomGeneratorNextDouble(OpaqueRandomGenerator state) {
    return ((RandomState) state).nextFloat();
  }

  /** The state is a Java object, which the collector frees. */
  @Override
  public void deleteRandomGenerator(OpaqueRandomGenerator state) {}
}
