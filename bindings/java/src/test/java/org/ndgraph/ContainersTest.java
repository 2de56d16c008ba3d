package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ContainersTest {
  private static Graph line() {
    Builder builder = new Builder();
    Symbol slope = builder.variable("slope", NDArray.of(new float[] {2}));
    return builder.build(builder.placeholder("x", DType.FLOAT32, -1).mul(slope).named("y"));
  }

  private static float[] results(Graph graph) {
    return graph.run(Map.of("x", NDArray.of(new float[] {1, 3}))).get("y").toFloatArray();
  }

  @Test
  void aSequenceGivesItsEntries() {
    NDArray sequence = Containers.sequence(List.of(NDArray.of(new long[] {1, 2}), NDArray.scalar(3L)));
    assertEquals(ValueKind.SEQUENCE, sequence.kind());
    assertEquals("[int64[2] on cpu: [1, 2], int64[] on cpu: [3]]", Containers.parts(sequence).toString());
    assertEquals(ValueKind.NONE, Containers.none().kind());
  }

  @Test
  void aMatrixOfValuesIsAMapForEachRow() {
    NDArray maps = Containers.map(NDArray.of(new String[] {"a", "b"}), NDArray.of(new float[] {1, 2, 3, 4}, 2, 2));
    assertEquals(ValueKind.MAP_SEQUENCE, maps.kind());
    assertEquals(List.of(Map.of("a", 1.0, "b", 2.0), Map.of("a", 3.0, "b", 4.0)), Containers.toMaps(maps));
    NDArray twice = NDArray.of(new long[] {7, 7});
    NdgraphException error = assertThrows(NdgraphException.class, () -> Containers.map(twice, twice));
    assertTrue(error.getMessage().contains("7 twice"));
  }

  @Test
  void aGraphIsWrittenAsOnnx(@TempDir Path folder) {
    line().withoutOptimizerState().save(folder.resolve("line.onnx"));
    Graph again = Graph.load(folder.resolve("line.onnx"), GraphOptions.DEFAULT.withAllowMissingOps(true));
    assertArrayEquals(new float[] {2, 6}, results(again));
    assertEquals("ndgraph", again.metadata().producer());
    assertEquals(Map.of("ai.onnx", 19L), again.metadata().opsets());
    assertEquals(Map.of(), line().metadata().properties());
  }

  @Test
  void largeWeightsAreRoundedAtLoad(@TempDir Path folder) {
    float[] thirds = new float[64 * 64];
    Arrays.fill(thirds, 1 / 3f);
    Builder builder = new Builder();
    Symbol x = builder.placeholder("x", DType.FLOAT32, 1, 64);
    Symbol weights = builder.variable("w", NDArray.of(thirds, 64, 64));
    Path file = folder.resolve("product.fb");
    builder.build(builder.call("matmul", List.of(x, weights), Map.of()).get(0).named("y")).save(file);
    Graph rounded = Graph.load(file, GraphOptions.DEFAULT.withWeights(DType.BFLOAT16));
    float[] first = new float[64];
    first[0] = 1;
    assertEquals(171 / 512f, rounded.run(Map.of("x", NDArray.of(first, 1, 64))).get("y").toFloatArray()[0]);
    assertThrows(NdgraphException.class, () -> Graph.load(file, GraphOptions.DEFAULT.withWeights(DType.INT32)));
  }

  @Test
  void weightsPassThroughSafetensors(@TempDir Path folder) {
    Path file = folder.resolve("weights.safetensors");
    NDArray.saveArrays(file, Map.of("slope", line().weights().get("slope").mul(5)));
    assertArrayEquals(new float[] {10, 30}, results(line().withWeights(NDArray.loadArrays(file))));
  }
}
