package org.ndgraph.nd4j.backend;

import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.BaseShapeInfoProvider;

/** Arrays of one layout share its shapeInfo record. */
public final class NdgraphShapeInfoProvider extends BaseShapeInfoProvider {
  private static final long MAX_BYTES = 16 << 20;
  /** This counts the objects around a record too. */
  private static final long BYTES_OF_RECORD = 1 << 10;

  private final Recent<Pair<DataBuffer, long[]>> records = new Recent<>(MAX_BYTES, record -> BYTES_OF_RECORD);

  @Override
  public Pair<DataBuffer, long[]> createShapeInformation(long[] shape, long[] strides, long elementStride, char order,
      DataType dtype, boolean isEmpty) {
    return createShapeInformation(shape, strides, elementStride, order, ShapeInfos.flags(dtype, isEmpty));
  }

  @Override
  public Pair<DataBuffer, long[]> createShapeInformation(long[] shape, long[] strides, long elementStride, char order,
      long flags) {
    long[] record = ShapeInfos.record(shape, strides, elementStride, order, flags);
    return records.find(record, () -> Pair.create(ShapeInfos.bufferOf(record), record.clone()));
  }

  @Override
  public long getCachedBytes() {
    return records.bytes();
  }

  @Override
  public void purgeCache() {
    records.clear();
  }
}
