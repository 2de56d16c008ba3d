package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

/**
 * Counts the bytes of the arrays, arenas and workspaces that the engine has allocated on a device.
 *
 * @param cap 0 for none
 * @param peak of {@code live}, since a cap was last set
 * @param cached free, and kept for reuse
 * @param evictions this and the rest are for a GPU, and count from the start of the process
 */
public record MemoryUse(long cap, long live, long peak, long cached, long evictions, long uploads, long uploadedBytes,
    long downloads, long downloadedBytes) {
  public static MemoryUse of(String device) {
    long[] figures = Native.memoryFigures(Native.utf8(nonNull(device, "device")));
    return new MemoryUse(figures[0], figures[1], figures[2], figures[3], figures[4], figures[5], figures[6],
        figures[7], figures[8]);
  }

  /** To stay under the cap, a GPU moves arrays to the host. A call that still cannot fails. 0 lifts the cap. */
  public static void setCap(String device, long bytes) {
    Native.memorySetCap(Native.utf8(device), bytes);
    MemoryPressure.noteNewCap();
  }

  /** Chooses what is evicted from a full GPU first: "lru", which is the default, "lfu" or "fewest_evictions". */
  public static void setEvictionPolicy(String device, String policy) {
    Native.memorySetEviction(Native.utf8(device), Native.utf8(policy));
  }

  /** Gives unreachable arrays, what is cached, and the arenas of idle graphs back to the system. */
  public static void trim(String device) {
    MemoryPressure.collect();
    Native.memoryTrim(Native.utf8(device));
  }
}
