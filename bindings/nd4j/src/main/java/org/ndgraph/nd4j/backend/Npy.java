package org.ndgraph.nd4j.backend;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ref.Reference;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Arrays;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.pointers.PagedPointer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.exception.ND4JIllegalStateException;
import org.nd4j.linalg.factory.Nd4j;

/** Reads and writes NumPy's .npy format through the engine. */
final class Npy {
  /** A pointer that was made from an address has no limit, so its header is believed. */
  private static final long UNKNOWN_SIZE = 1L << 46;

  private Npy() {}

  static INDArray read(Path path) {
    try (FileChannel file = FileChannel.open(path); BytePointer contents = new BytePointer(file.size() + 1)) {
      for (long at = 0, count = 0; at < file.size() && count >= 0; at += count) {
        count = file.read(contents.position(at).limit(Math.min(file.size(), at + Integer.MAX_VALUE)).asByteBuffer());
      }
      return read(contents.address(), file.size());
    } catch (IOException cause) {
      throw new UncheckedIOException("cannot read " + path, cause);
    } catch (ND4JIllegalStateException cause) {
      throw new ND4JIllegalStateException("cannot read " + path + ": " + cause.getMessage(), cause);
    }
  }

  static INDArray read(Pointer contents) {
    long size = contents.limit() > 0 ? (contents.limit() - contents.position()) * contents.sizeof() : UNKNOWN_SIZE;
    INDArray array = read(Buffer.addressOf(contents), size);
    Reference.reachabilityFence(contents);
    return array;
  }

  private static INDArray read(long address, long size) {
    long parsed = Engine.readNpy(address, size);
    try {
      long[] layout = Engine.layoutOf(parsed);
      DataType dtype = DataType.fromInt((int) layout[0]);
      if (dtype == DataType.UTF8) {
        throw Engine.unsupported("a .npy file of text");
      }
      int rank = layout.length / 2;
      boolean isFortran = rank > 1 && layout[1 + rank] < layout[2 * rank];
      INDArray array = Nd4j.createUninitialized(dtype, Arrays.copyOfRange(layout, 1, 1 + rank), isFortran ? 'f' : 'c');
      if (!array.isEmpty()) {
        copy(parsed, array.data().addressPointer(), array.length() * dtype.width());
      }
      return array;
    } finally {
      Engine.release(parsed);
    }
  }

  static Pointer write(INDArray array) {
    INDArray packed = array.dup('c');
    long[] shape = packed.isEmpty() && packed.rank() == 0 ? new long[] {0} : packed.shape();
    long file = Engine.writeNpy(packed.dataType().toInt(), shape,
        packed.isEmpty() ? 0 : Buffer.of(packed.data()).firstAddress());
    Reference.reachabilityFence(packed);
    try {
      BytePointer contents = new BytePointer(Engine.layoutOf(file)[1]);
      copy(file, contents, contents.capacity());
      return contents;
    } finally {
      Engine.release(file);
    }
  }

  private static void copy(long array, Pointer target, long bytes) {
    Pointer.memcpy(target, new PagedPointer(Engine.addressOf(array)), bytes);
  }
}
