package org.ndgraph;

/**
 * Runs the collector as the engine's memory grows. An array is a few bytes to the JVM, which by itself would let
 * unreachable ones fill the machine.
 */
final class MemoryPressure {
  private static final long MIN_ALLOWANCE = 128 << 20;
  /** The engine keeps about this much for a handle, beside the elements that it counts. */
  private static final long BYTES_OF_HANDLE = 512;

  private static volatile long limit = nextLimit(0);

  private MemoryPressure() {}

  /** Each new owner of memory calls this. `array` is the owner's handle if it is an array, and otherwise 0. */
  static void check(long array) {
    if (bytesHeld(array) > limit) {
      collectIfPastLimit();
    }
  }

  /** Frees all that is unreachable, and tells whether there was any. */
  static synchronized boolean collect() {
    long before = Native.liveBytes(0);
    System.gc();
    Handle.closeOrphans();
    limit = nextLimit(Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory());
    return Native.liveBytes(0) < before;
  }

  static synchronized void noteNewCap() {
    limit = nextLimit(0);
  }

  /** Of several threads that pass the limit at once, only the first collects. */
  private static synchronized void collectIfPastLimit() {
    if (bytesHeld(0) > limit) {
      collect();
    }
  }

  private static long bytesHeld(long array) {
    return Native.liveBytes(array) + Handle.openCount() * BYTES_OF_HANDLE;
  }

  /**
   * A collection takes time in proportion to the heap, so that much may be allocated before the next. The allowance
   * grows with what is in use too, so a program that closes all its arrays soon has no more collections.
   */
  private static long nextLimit(long heapBytes) {
    long held = bytesHeld(0);
    long allowance = Math.max(MIN_ALLOWANCE, Math.max(heapBytes, held / 2));
    MemoryUse host = MemoryUse.of("cpu");
    long room = host.cap() - host.live();
    return held + (room > 0 ? Math.min(allowance, Math.max(room / 2, host.cap() / 16)) : allowance);
  }
}
