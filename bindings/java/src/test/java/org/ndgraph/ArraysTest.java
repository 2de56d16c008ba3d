package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ArraysTest {
  private static ByteBuffer direct(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  @Test
  void elementsComeBackInOrder() {
    NDArray transposed = NDArray.of(new int[] {1, 2, 3, 4, 5, 6}, 2, 3).to(Expect.DEVICE).transpose();
    assertArrayEquals(new long[] {3, 2}, transposed.shape());
    assertArrayEquals(new long[] {1, 3}, transposed.strides());
    assertArrayEquals(new int[] {1, 4, 2, 5, 3, 6}, transposed.toIntArray());
    assertEquals(4, transposed.asBuffer().getInt(4));
    Expect.elements(transposed.get(-1), 3, 6);
    assertArrayEquals(new long[] {Long.MAX_VALUE}, NDArray.scalar(Long.MAX_VALUE).toLongArray());
    assertArrayEquals(new boolean[] {true, false}, NDArray.of(new boolean[] {true, false}).toBooleanArray());
    assertArrayEquals(new String[] {"a\0b", "😀"}, NDArray.of(new String[] {"a\0b", "😀"}).toStringArray());
    assertEquals("float32[0, 3] on cpu: []", NDArray.of(new float[0], 0, 3).toString());
    assertEquals(0, NDArray.of(new float[0]).asBuffer().capacity());
  }

  @Test
  void opsAreTypedMethods() {
    NDArray x = Expect.vector(0, Math.log(3), 0, 0).reshape(2, 2);
    Expect.elements(Ops.softmax(x), 0.25, 0.75, 0.5, 0.5);
    Expect.elements(Ops.softmax(x, options -> options.axis(0)), 0.5, 0.75, 0.5, 0.25);
    Expect.elements(Ops.mergemax(List.of(Expect.vector(1, 5), Expect.vector(3, 2))), 3, 5);
    Expect.elements(Ops.unstack(Expect.vector(7, 8)).get(1), 8);
    Expect.elements(new Call("reduce_sum").iargs(0).on(Expect.DEVICE).run(x).get(0), 0, Math.log(3));
    assertEquals("int32[1] on cpu: [6]", NDArray.of(new int[] {3}).mul(2).toString());
    assertEquals("float32[1] on cpu: [1.5]", NDArray.of(new int[] {3}).mul(0.5).toString());
    Expect.failure("matmul", () -> x.matmul(Expect.vector(1, 2, 3)));
    Expect.failure("unknown op 'nothing'", () -> Ndgraph.call("nothing", x));
  }

  @Test
  void directBuffersAreNotCopied() {
    FloatBuffer buffer = direct(12).asFloatBuffer().put(new float[] {9, 1, 2}).position(1);
    NDArray array = NDArray.wrap(buffer);
    buffer.put(1, 5);
    new Call("neg").into(array).run(array);
    assertEquals(List.of(9f, -5f, -2f), List.of(buffer.get(0), buffer.get(1), buffer.get(2)));
    NDArray own = NDArray.of(new float[] {1, 2});
    ByteBuffer view = own.asBuffer().putFloat(0, 7);
    Expect.elements(own, 7, 2);
    own.close();
    assertEquals(2, view.getFloat(4));
  }

  @Test
  void badBuffersAndShapesAreRefused() {
    Expect.failure("heap", () -> NDArray.wrap(FloatBuffer.allocate(2)));
    Expect.failure("BIG_ENDIAN", () -> NDArray.wrap(ByteBuffer.allocateDirect(8), DType.FLOAT32));
    Expect.failure("aligned", () -> NDArray.wrap(direct(9).position(1), DType.FLOAT32));
    Expect.failure("2 elements do not fill the shape [3]", () -> NDArray.wrap(direct(8), DType.FLOAT32, 3));
    Expect.failure("-1", () -> NDArray.of(new float[2], -1, -2));
    NDArray readOnly = NDArray.wrap(direct(8).asFloatBuffer().asReadOnlyBuffer());
    Expect.failure("read-only", () -> new Call("neg").into(readOnly).run(readOnly));
  }

  @Test
  void useAfterCloseIsAnException() {
    for (int turn = 0; turn < 50; turn++) {
      NDArray array = NDArray.of(new float[100_000]);
      CompletableFuture<Void> closing = CompletableFuture.runAsync(array::close);
      assertThrows(IllegalStateException.class, () -> {
        while (true) {
          Ops.neg(array).close();
        }
      });
      closing.join();
      array.close();
    }
  }

  @Test
  void anArrayThatIsNeverClosedIsCollected() throws InterruptedException {
    ByteBuffer buffer = direct(8);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    NDArray.wrap(buffer, DType.INT64);
    buffer = null;
    for (int turn = 0; turn < 500 && watched.get() != null; turn++) {
      System.gc();
      Thread.sleep(10);
    }
    assertNull(watched.get());
  }

  @Test
  void numpysFilesKeepTheirValues(@TempDir Path folder) {
    NDArray.saveNpz(folder.resolve("a.npz"), Map.of("é😀", Expect.vector(1, 2)));
    NDArray.loadNpz(folder.resolve("a.npz")).get("é😀").saveNpy(folder.resolve("a.npy"));
    Expect.elements(NDArray.loadNpy(folder.resolve("a.npy")), 1, 2);
    NDArray.load(folder.resolve("a.npy")).saveBin(folder.resolve("a.bin"));
    Expect.elements(NDArray.load(folder.resolve("a.bin")), 1, 2);
  }
}
