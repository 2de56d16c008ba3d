package org.ndgraph.nd4j.backend;

import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;

/** ND4J's workspaces free their memory by its address, and some of it twice. So this class remembers what they hold. */
final class WorkspaceMemory {
  private static final Map<Long, Allocation> ALLOCATIONS = new ConcurrentHashMap<>();
  private static final Map<Long, MappedByteBuffer> MAPPINGS = new ConcurrentHashMap<>();

  private WorkspaceMemory() {}

  static Pointer allocate(long bytes) {
    Allocation allocation = new Allocation(Math.max(bytes, 1));
    ALLOCATIONS.put(allocation.address, allocation);
    return new PagedPointer(allocation.address);
  }

  static void free(Pointer pointer) {
    Allocation allocation = ALLOCATIONS.remove(pointer.address());
    if (allocation != null) {
      allocation.free();
    }
  }

  /** The result holds the mapping's address. */
  static LongPointer map(String name, long bytes) {
    if (bytes > Integer.MAX_VALUE) {
      throw Engine.unsupported("a workspace in a mapped file of 2 GiB or more");
    }
    try (FileChannel file = FileChannel.open(Path.of(name), READ, WRITE)) {
      MappedByteBuffer mapping = file.map(FileChannel.MapMode.READ_WRITE, 0, bytes);
      long address = new Pointer(mapping).address();
      MAPPINGS.put(address, mapping);
      return new LongPointer(new long[] {address});
    } catch (IOException cause) {
      throw new UncheckedIOException("cannot map " + name, cause);
    }
  }

  /** The JVM unmaps the file once it has collected the buffer. */
  static void unmap(LongPointer mapping) {
    MAPPINGS.remove(mapping.get());
  }
}
