package org.ndgraph;

import java.util.Objects;

/**
 * Bytes of the arrays, arenas and workspaces that the engine has allocated on a device.
 *
 * @param cap 0 for none
 * @param peak of {@code live}, since a cap was last set
 * @param cached free, and kept for reuse
 */
public record MemoryUse(long cap, long live, long peak, long cached) {
  public static MemoryUse of(String device) {
    long[] figures = Native.memoryFigures(Native.utf8(Objects.requireNonNull(device, "device")));
    return new MemoryUse(figures[0], figures[1], figures[2], figures[3]);
  }

  /** A call that would take the live bytes past it fails. 0 lifts it. */
  public static void setCap(String device, long bytes) {
    Native.memorySetCap(Native.utf8(device), bytes);
  }

  /** Gives what is cached back to the system. */
  public static void trim(String device) {
    Native.memoryTrim(Native.utf8(device));
  }
}
