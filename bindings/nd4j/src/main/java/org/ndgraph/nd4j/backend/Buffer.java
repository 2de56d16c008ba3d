package org.ndgraph.nd4j.backend;

import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;
import org.nd4j.linalg.cpu.nativecpu.buffer.BaseCpuDataBuffer;
import org.nd4j.nativeblas.OpaqueDataBuffer;

/**
 * This is the memory behind one of ND4J's DataBuffers, which ND4J knows only as a pointer. The memory lasts until it
 * is closed, or until the whole and all its views are unreachable.
 */
final class Buffer extends OpaqueDataBuffer {
  private final Buffer whole;
  private final long offset;
  private final int elementSize;
  // Only a whole buffer has these. The owner is an Allocation, a Slab, or null if the memory is another's.
  private Object owner;
  private long start;
  private long bytes;
  private volatile boolean hasViews;

  private Buffer(Buffer whole, long offset, int elementSize) {
    super(null);
    this.whole = whole != null ? whole : this;
    this.offset = offset;
    this.elementSize = elementSize;
  }

  static Buffer allocate(long count, DataType dtype) {
    Buffer buffer = new Buffer(null, 0, sizeOf(dtype));
    buffer.growTo(count);
    return buffer;
  }

  static Buffer over(Pointer memory, long count, DataType dtype) {
    Buffer buffer = new Buffer(null, 0, sizeOf(dtype));
    buffer.moveTo(memory, count);
    return buffer;
  }

  static Buffer of(DataBuffer data) {
    return (Buffer) ((BaseCpuDataBuffer) data).getOpaqueDataBuffer();
  }

  /** A pointer's own address leaves out its position. */
  static long addressOf(Pointer memory) {
    return memory.address() + memory.position() * memory.sizeof();
  }

  /** The length of a buffer of text counts its bytes. */
  private static int sizeOf(DataType dtype) {
    return dtype == DataType.UTF8 ? 1 : dtype.width();
  }

  /** The offset counts from the start of the whole, even for a view of a view. */
  Buffer view(long length, long newOffset) {
    if (newOffset < 0 || length > whole.bytes - newOffset) {
      throw new IllegalArgumentException(
          "a view of " + length + " bytes at " + newOffset + " reaches outside its buffer of " + whole.bytes);
    }
    whole.hasViews = true;
    return new Buffer(whole, newOffset, elementSize);
  }

  /** SameDiff reuses an array only if this is 1. */
  int useCount() {
    return whole.hasViews ? 2 : 1;
  }

  long firstAddress() {
    return whole.start != 0 ? whole.start + offset : 0;
  }

  /** Counts the bytes from the first address to the end of the whole. */
  long reach() {
    return Math.max(whole.bytes - offset, 0);
  }

  @Override
  public Pointer primaryBuffer() {
    return whole.start != 0 ? new PagedPointer(firstAddress()) : null;
  }

  void moveTo(Pointer memory, long count) {
    whole.free();
    whole.start = memory != null ? addressOf(memory) : 0;
    whole.bytes = whole.start != 0 ? Math.multiplyExact(count, elementSize) : 0;
  }

  void growTo(long count) {
    long wanted = Math.multiplyExact(count, elementSize);
    if (wanted <= whole.bytes) {
      return;
    }
    if (wanted <= Slab.MAX_PIECE) {
      Slab slab = Slab.withRoomFor(wanted);
      whole.copyTo(slab, slab.take(wanted), wanted);
    } else {
      Allocation allocation = new Allocation(wanted);
      whole.copyTo(allocation, allocation.address, wanted);
    }
  }

  private void copyTo(Object newOwner, long newStart, long newBytes) {
    if (bytes > 0) {
      Pointer.memcpy(new PagedPointer(newStart), new PagedPointer(start), bytes);
      free();
    }
    owner = newOwner;
    start = newStart;
    bytes = newBytes;
  }

  void free() {
    if (owner instanceof Allocation) {
      ((Allocation) owner).free();
    }
    owner = null;
    start = 0;
    bytes = 0;
  }
}
