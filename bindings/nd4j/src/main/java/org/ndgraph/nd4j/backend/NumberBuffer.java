package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.cpu.nativecpu.buffer.BaseCpuDataBuffer;
import org.nd4j.linalg.factory.Nd4j;

/**
 * This is a DataBuffer of any dtype but text. Unlike nd4j-native's, it stays out of ND4J's DeallocatorService, whose
 * record of every array and view outlives them, fills the old generation, and costs more than a small op does.
 */
final class NumberBuffer extends BaseCpuDataBuffer {
  private static final long serialVersionUID = 1;

  private NumberBuffer(DataType dtype, long count, Buffer memory) {
    type = dtype;
    elementSize = (byte) dtype.width();
    length = count;
    underlyingLength = count;
    allocationMode = AllocationMode.MIXED_DATA_TYPES;
    ptrDataBuffer = memory;
    actualizePointerAndIndexer();
  }

  static DataBuffer zeros(DataType dtype, long count) {
    return new NumberBuffer(dtype, count, Buffer.allocate(count, dtype));
  }

  static DataBuffer in(MemoryWorkspace workspace, DataType dtype, long count, boolean isZeroed) {
    long bytes = Math.multiplyExact(count, dtype.width());
    Buffer memory = Buffer.over(workspace.alloc(bytes, dtype, isZeroed), count, dtype);
    NumberBuffer data = new NumberBuffer(dtype, count, memory);
    data.attached = true;
    data.parentWorkspace = workspace;
    data.workspaceGenerationId = workspace.getGenerationId();
    return data;
  }

  static DataBuffer view(DataBuffer viewed, long start, long count) {
    if (viewed.wasClosed()) {
      throw new IllegalArgumentException("cannot make a view of a buffer that has been closed");
    }
    int size = viewed.getElementSize();
    Buffer memory = Buffer.of(viewed).view(count * size, start * size);
    // ND4J gives some strided views a length that falls short of their last element, so the indexer takes all there is.
    NumberBuffer data = new NumberBuffer(viewed.dataType(), memory.reach() / size, memory);
    data.length = count;
    data.offset = start;
    data.originalOffset = start;
    data.underlyingLength = viewed.underlyingLength();
    data.wrappedDataBuffer = viewed;
    data.originalBuffer = viewed.originalDataBuffer() != null ? viewed.originalDataBuffer() : viewed;
    return data;
  }

  /** The constructor has set both. */
  @Override
  protected void initTypeAndSize() {}

  @Override
  protected DataBuffer create(long count) {
    return zeros(type, count);
  }

  @Override
  public DataBuffer create(double[] values) {
    return Nd4j.createTypedBufferDetached(values, type);
  }

  @Override
  public DataBuffer create(float[] values) {
    return Nd4j.createTypedBufferDetached(values, type);
  }

  @Override
  public DataBuffer create(int[] values) {
    return Nd4j.createTypedBufferDetached(values, type);
  }
}
