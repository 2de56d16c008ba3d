package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class GraphsTest {
  private final Graph moons = Graph.load(Path.of("examples/moons.fb"), Expect.OPTIONS);
  private final Map<String, NDArray> point = Map.of("points", NDArray.of(new float[] {0.5f, 0.25f}, 1, 2));

  @Test
  void aLimitStopsOnlyTheRunsWithinIt() {
    try (Limit late = new Limit(Duration.ZERO); Limit open = new Limit()) {
      Expect.failure("deadline", () -> late.within(() -> moons.run(point)));
      Expect.elements(open.within(() -> moons.run(point, "moon")).get("moon"), 1);
      open.cancel();
      Expect.failure("cancelled", () -> open.within(() -> moons.run(point)));
      Expect.elements(moons.run(point, "moon").get("moon"), 1);
    }
  }

  @Test
  void everyPrecisionReachesTheEngine() {
    for (String name : List.of("float32", "tf32", "bfloat16", "float16", "float8")) {
      Supplier<Graph> load = () -> Graph.load(Path.of("examples/moons.fb"), Expect.OPTIONS.withPrecision(name));
      if (Expect.DEVICE.equals("cpu") && !List.of("float32", "bfloat16").contains(name)) {
        Expect.failure("on the CPU, got " + name, load::get);
      } else {
        Expect.elements(load.get().run(point, "moon").get("moon"), 1);
      }
    }
    Expect.failure("got 'half'", () -> GraphOptions.DEFAULT.withPrecision("half"));
  }

  @Test
  void aStreamIsForAGpu() {
    Supplier<NDArray> work = () -> Ndgraph.onStream(0, Expect.DEVICE, () -> moons.run(point, "moon").get("moon"));
    if (Expect.DEVICE.equals("cpu")) {
      Expect.failure("device: expected a GPU, got cpu", work::get);
    } else {
      Expect.elements(work.get(), 1);
    }
  }

  @Test
  void aMemoryCapStopsWhatWouldPassIt() {
    MemoryUse.setCap("cpu", MemoryUse.of("cpu").live() + (64 << 20));
    try (NDArray row = NDArray.of(new float[1 << 14]); NDArray column = NDArray.of(new float[1 << 14], 1 << 14, 1)) {
      Expect.failure("would pass its cap", () -> row.add(column));
      assertTrue(MemoryUse.of("cpu").peak() <= MemoryUse.of("cpu").cap());
    } finally {
      MemoryUse.setCap("cpu", 0);
    }
  }

  @Test
  void aPlanTouchesItsFilesOnlyIfAllowed(@TempDir Path folder) {
    NDArray.of(new double[] {4, 9}, 1, 2).saveMatrix(folder.resolve("a.csv"));
    String plan = """
        CP createvar A %1$s/a.csv false MATRIX csv 1 2 -1 -1 copy
        CP sqrt A.MATRIX.FP64 B.MATRIX.FP64
        CP mvvar B %1$s/b.mtx mm
        """.formatted(folder);
    Graph graph = Graph.load(plan.getBytes(StandardCharsets.UTF_8), Expect.OPTIONS);
    Expect.failure("input 'A'", () -> graph.run(Map.of()));
    graph.runWithFiles(Map.of());
    Expect.elements(NDArray.load(folder.resolve("b.mtx")), 2, 3);
  }

  @Test
  void listsPassBetweenOps() {
    Expect.elements(Ops.gatherList(Ops.unstackList(Expect.vector(4, 5, 6)), NDArray.of(new long[] {2, 0})), 6, 4);
  }

  @Test
  void threadsGetNd4jsResults() {
    assertEquals(List.of(new ValueInfo("points", DType.FLOAT32, List.of("points_dim0", 2L))), moons.inputs());
    IntStream.range(0, 64).parallel()
        .forEach(turn -> Expect.elements(moons.run(point).get("probabilities"), 0.19252904, 0.80747104));
    Expect.elements(Graph.load(moons.toBytes()).run(point, "moon").get("moon"), 1);
    assertTrue(moons.profile(point, null).stream().anyMatch(step -> step.results().equals("int64[1]")));
  }

  @Test
  void aFailureNamesItsCause() {
    Expect.failure("missing input 'points'", () -> moons.run(Map.of()));
    assertEquals(NdgraphException.Status.BAD_FILE,
        assertThrows(NdgraphException.class, () -> Graph.load(new byte[] {1, 2, 3})).status());
    moons.close();
    assertEquals("the Graph is closed", assertThrows(IllegalStateException.class, () -> moons.run(point)).getMessage());
  }

  @Test
  void branchesLoopsAndGradients() {
    Builder builder = new Builder();
    Symbol x = builder.placeholder("x", DType.FLOAT64);
    Symbol grown = builder.whileLoop(List.of(x), at -> at.get(0).lessThan(20), at -> List.of(at.get(0).mul(x))).get(0);
    Symbol y = builder.cond(x.greaterThan(2), () -> List.of(grown), () -> List.of(x.div(4))).get(0).named("y");
    Symbol slope = builder.gradients(y, x).get(0).named("slope");
    Graph graph = builder.build(List.of(y, slope), List.of(), Expect.OPTIONS);
    Map<String, NDArray> three = Map.of("x", NDArray.scalar(3.0));
    Expect.elements(graph.run(three).get("y"), 27);
    Expect.elements(graph.run(Map.of("x", NDArray.scalar(1.5))).get("slope"), 0.25);
    Expect.elements(graph.gradients(three, Map.of("y", NDArray.scalar(2.0)), "x").get("x"), 54);
    Expect.failure("another builder", () -> x.add(new Builder().placeholder("x", DType.FLOAT64)));
  }

  @Test
  void trainingFindsASlopeAndResumes(@TempDir Path folder) {
    Builder builder = new Builder();
    Symbol x = builder.placeholder("x", DType.FLOAT64, -1);
    assertArrayEquals(new long[] {-1}, x.shape());
    Symbol error = x.mul(builder.variable("w", NDArray.scalar(0.0))).sub(builder.placeholder("y", DType.FLOAT64, -1));
    Graph graph = builder.build(List.of(), List.of(Ops.reduceSum(error.mul(error))), Expect.OPTIONS);
    Map<String, NDArray> data = Map.of("x", Expect.vector(1, 2, 3), "y", Expect.vector(3, 6, 9));
    Trainer trainer = new Trainer(graph, "{\"updater\": {\"@class\": \"Sgd\", \"learningRate\": 0.02}}");
    assertEquals(126, trainer.step(data), 1e-9);
    Expect.elements(trainer.variables().get("w"), 0.02 * 2 * 42);
    trainer.save(folder.resolve("line.fb"));
    Trainer resumed = new Trainer(Graph.load(folder.resolve("line.fb"), Expect.OPTIONS));
    resumed.fit(data, 40, 2);
    Expect.elements(resumed.variables().get("w"), 3);
    assertEquals(81L, resumed.configuration().get("iterationCount"));
  }

  @Test
  void anInterruptStopsAnEndlessRun() {
    Builder builder = new Builder();
    Symbol start = builder.placeholder("x", DType.FLOAT32);
    Graph endless = builder.build(
        builder.whileLoop(List.of(start), at -> at.get(0).greaterThan(0), at -> List.of(Ops.abs(at.get(0)))).get(0));
    CompletableFuture.delayedExecutor(200, TimeUnit.MILLISECONDS).execute(Thread.currentThread()::interrupt);
    NdgraphException stop = assertThrows(NdgraphException.class, () -> endless.run(Map.of("x", NDArray.scalar(1f))));
    assertTrue(Thread.interrupted());
    assertEquals(NdgraphException.Status.INTERRUPTED, stop.status());
  }

  @Test
  void optionsForAGpuReachTheEngine() {
    Builder builder = new Builder();
    Symbol x = builder.placeholder("x", DType.FLOAT64, -1);
    byte[] saved = builder.build(x.mul(2)).toBytes();
    Expect.failure("got tf32", () -> Graph.load(saved, GraphOptions.DEFAULT.withTf32(true)));
    Graph tuned = Graph.load(saved, Expect.OPTIONS.withTune(true));
    Expect.elements(tuned.run(Map.of("x", Expect.vector(1, 5))).values().iterator().next(), 2, 10);
  }
}
