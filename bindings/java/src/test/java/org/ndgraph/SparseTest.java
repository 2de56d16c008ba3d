package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SparseTest {
  /** [[1, 0, 2], [0, 0, 3]]. */
  private static NDArray matrix() {
    return Sparse.csr(2, 3, NDArray.of(new double[] {2, 1, 3}), NDArray.of(new int[] {2, 0, 2}),
        NDArray.of(new int[] {0, 2, 3})).to(Expect.DEVICE);
  }

  @Test
  void opsKeepAMatrixSparse() {
    NDArray gram = matrix().matmul(matrix().transpose()).mul(2);
    assertEquals("csr", gram.format());
    Expect.elements(gram.reformat("dense"), 10, 12, 12, 18);
    Expect.elements(matrix().matmul(Expect.vector(1, 10, 100)), 201, 300);
    assertTrue(matrix().toString().endsWith("as csr, with 3 stored"));
    Expect.failure("got a sparse matrix", () -> matrix().toDoubleArray());
    Expect.failure("the result would be dense", () -> matrix().add(1));
  }

  @Test
  void partsComeAndGo(@TempDir Path folder) {
    Map<String, NDArray> parts = Sparse.parts(matrix().reformat("block_column"));
    assertArrayEquals(new int[] {0, 2}, parts.get("indices").toIntArray());
    Sparse.blockColumns(2, 3, parts.get("values"), parts.get("indices")).saveMatrix(folder.resolve("x.mtx"));
    NDArray loaded = Sparse.load(folder.resolve("x.mtx"));
    assertEquals(3, loaded.stored());
    Expect.elements(loaded.reformat("dense"), 1, 0, 2, 0, 0, 3);
  }

  @Test
  void aGraphTakesOneAndGivesBlocks() {
    try (Builder builder = new Builder()) {
      Symbol x = builder.placeholder("x", DType.FLOAT64, 2, 3);
      Symbol y = x.matmul(builder.variable("w", NDArray.of(new double[] {1, 2, 3}, 3, 1)));
      NDArray gradient = builder.build(List.of(y), List.of(), Expect.OPTIONS)
          .sparseGradients(Map.of("x", matrix())).get("w");
      assertEquals(2, gradient.stored());
      Expect.elements(gradient.reformat("dense"), 1, 0, 5);
    }
  }

  @Test
  void anEvictionPolicyIsChecked() {
    Expect.failure("expected lru, lfu or fewest_evictions", () -> MemoryUse.setEvictionPolicy("cpu", "mru"));
  }
}
