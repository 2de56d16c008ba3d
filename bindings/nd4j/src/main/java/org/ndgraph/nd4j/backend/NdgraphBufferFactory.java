package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.cpu.nativecpu.buffer.DefaultDataBufferFactory;

/** Makes a {@link NumberBuffer} for the results of ops and for views. The rarer buffers are nd4j-native's. */
public final class NdgraphBufferFactory extends DefaultDataBufferFactory {
  private static boolean holdsNumbers(DataType dtype, long length) {
    return length > 0 && (dtype.isFPType() || dtype.isIntType() || dtype == DataType.BOOL);
  }

  @Override
  public DataBuffer create(DataType dtype, long length, boolean isZeroed) {
    return holdsNumbers(dtype, length) ? NumberBuffer.zeros(dtype, length) : super.create(dtype, length, isZeroed);
  }

  @Override
  public DataBuffer create(DataType dtype, long length, boolean isZeroed, MemoryWorkspace workspace) {
    return holdsNumbers(dtype, length) ? NumberBuffer.in(workspace, dtype, length, isZeroed)
        : super.create(dtype, length, isZeroed, workspace);
  }

  @Override
  public DataBuffer create(DataBuffer viewed, long offset, long length) {
    return holdsNumbers(viewed.dataType(), length) ? NumberBuffer.view(viewed, offset, length)
        : super.create(viewed, offset, length);
  }
}
