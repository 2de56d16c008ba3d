package org.ndgraph.nd4j.backend;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.bytedeco.javacpp.Pointer;

/**
 * Owns a block of zeros from the engine's pool. Few programs close their arrays, so most blocks wait for the collector,
 * to which a large one is a few bytes. So this class runs the collector as the blocks add up.
 */
final class Allocation {
  private static final long MIN_ALLOWANCE = Math.min(256L << 20, Runtime.getRuntime().maxMemory() / 4);
  /** JavaCPP's setting for the same purpose turns the collections off. */
  private static final boolean COLLECTS = !Boolean.getBoolean("org.bytedeco.javacpp.nopointergc");
  private static final int MAX_RETRIES = 5;
  private static final long NANOS_BETWEEN_RETRIES = 50_000_000;

  private static final Cleaner CLEANER = Cleaner.create();
  private static final AtomicLong HELD = new AtomicLong();
  /** This is the least that has been held since the last collection, whose frees come later, from another thread. */
  private static volatile long floor;
  private static volatile long heapBytes;

  final long address;
  private final Cleaner.Cleanable block;

  Allocation(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("expected a count of bytes from 0, got " + bytes);
    }
    if (COLLECTS && isPastAllowance()) {
      collectOnce();
    }
    long array = zeros(bytes);
    address = Engine.addressOf(array);
    HELD.addAndGet(bytes);
    block = CLEANER.register(this, () -> release(array, bytes));
  }

  void free() {
    block.clean();
  }

  private static void release(long array, long bytes) {
    Engine.release(array);
    long held = HELD.addAndGet(-bytes);
    if (held < floor) {
      floor = held;
    }
  }

  /** A collection takes time in proportion to the heap, so at least that much may be allocated before the next. */
  private static boolean isPastAllowance() {
    long least = floor;
    return HELD.get() - least > Math.max(MIN_ALLOWANCE, Math.max(heapBytes, least / 2));
  }

  /** Of several threads that pass the allowance at once, only the first collects. */
  private static synchronized void collectOnce() {
    if (isPastAllowance()) {
      floor = HELD.get();
      System.gc();
      heapBytes = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }
  }

  private static long zeros(long bytes) {
    for (int retries = 0; ; retries++) {
      try {
        return Engine.zeros(bytes);
      } catch (Engine.OutOfMemoryException full) {
        if (!COLLECTS || retries == MAX_RETRIES || bytes > Pointer.totalPhysicalBytes()) {
          throw full;
        }
        System.gc();
        LockSupport.parkNanos(NANOS_BETWEEN_RETRIES);
      }
    }
  }
}
