package org.ndgraph.nd4j.backend;

/**
 * A thread cuts its small buffers from one allocation, which is freed when the last of them is unreachable. A slab is
 * small too, so a buffer that lives on pins little.
 */
final class Slab {
  static final int MAX_PIECE = 512;
  private static final int BYTES = 4096;
  private static final int ALIGNMENT = 16;
  private static final ThreadLocal<Slab> CURRENT = ThreadLocal.withInitial(Slab::new);

  private final Allocation allocation = new Allocation(BYTES);
  private long used;

  private Slab() {}

  static Slab withRoomFor(long bytes) {
    Slab slab = CURRENT.get();
    if (slab.used + bytes > BYTES) {
      slab = new Slab();
      CURRENT.set(slab);
    }
    return slab;
  }

  /** Returns the address of zeros that nothing has used. */
  long take(long bytes) {
    long address = allocation.address + used;
    used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return address;
  }
}
