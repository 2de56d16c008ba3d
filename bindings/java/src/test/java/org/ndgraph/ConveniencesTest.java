package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.Test;

class ConveniencesTest {
  private static final Path MOONS = Path.of("examples/moons.fb");

  private static long moonOf(Graph graph) {
    return graph.run(Map.of("points", NDArray.of(new float[][] {{1, -0.5f}}))).get("moon").getLong();
  }

  private static void assertClosed(NDArray array) {
    assertThrows(IllegalStateException.class, array::shape);
  }

  @Test
  void aScopeClosesWhatWasMadeInsideItAndNotKept() {
    NDArray before = Expect.vector(1, 2);
    NDArray lost;
    NDArray keptOnce;
    NDArray keptTwice;
    NDArray ofAnotherThread;
    try (Scope outer = new Scope()) {
      try (Scope inner = new Scope()) {
        lost = before.add(1);
        keptOnce = inner.keep(lost.mul(2));
        keptTwice = inner.keep(lost.mul(3));
        inner.keep(before);
        ofAnotherThread = CompletableFuture.supplyAsync(() -> before.sub(1), task -> new Thread(task).start()).join();
        assertInstanceOf(IllegalStateException.class, assertThrows(CompletionException.class,
            () -> CompletableFuture.runAsync(inner::close, task -> new Thread(task).start()).join()).getCause());
      }
      assertClosed(lost);
      Expect.elements(keptOnce, 4, 6);
      outer.keep(keptTwice);
    }
    assertClosed(keptOnce);
    Expect.elements(keptTwice, 6, 9);
    Expect.elements(before, 1, 2);
    Expect.elements(ofAnotherThread, 0, 1);
  }

  @Test
  void closingAScopeFreesTheMemoryOfThoseLeftOpenInsideIt() {
    long live = MemoryUse.of(Expect.DEVICE).live();
    Scope outer = new Scope();
    Scope inner = new Scope();
    for (int i = 0; i < 3000; i++) {
      Expect.vector(new double[100]).add(1);
    }
    outer.close();
    assertTrue(MemoryUse.of(Expect.DEVICE).live() < live + 100_000);
    assertThrows(IllegalStateException.class, () -> inner.keep(Expect.vector(1)));
  }

  @Test
  void nestedArraysComeAndGo() {
    int[][][] block = {{{1, 2}, {3, 4}, {5, 6}}};
    NDArray array = NDArray.of(block).to(Expect.DEVICE);
    assertArrayEquals(new long[] {1, 3, 2}, array.shape());
    assertArrayEquals(block, array.toNested(int[][][].class));
    assertArrayEquals(new float[][] {{1, 3, 5}, {2, 4, 6}}, array.get(0).transpose().toNested(float[][].class));
    String[][] words = {{"a"}, {"é"}};
    assertArrayEquals(words, NDArray.of(words).toNested(String[][].class));
    assertArrayEquals(new long[] {2, 0}, NDArray.of(new boolean[2][0]).shape());
    Expect.failure("axis 1 to have the length 1, got 2", () -> NDArray.of(new long[][] {{1}, {2, 3}}));
    Expect.failure("got null", () -> NDArray.of(new long[][] {{1}, null}));
    Expect.failure("got Float[]", () -> NDArray.of(new Float[] {1f}));
    Expect.failure("expected an array of rank 2, got the shape [1, 3, 2]", () -> array.toNested(float[][].class));
  }

  @Test
  void singleElementsAreRead() {
    NDArray array = NDArray.of(new long[][] {{1, 0}, {(1L << 53) + 1, 4}}).to(Expect.DEVICE);
    assertEquals(List.of((1L << 53) + 1, 4, 1.0, 4f, false), List.of(array.getLong(1, 0), array.getInt(-1, -1),
        array.getDouble(0, 0), array.get(1).get(1).getFloat(), array.getBoolean(0, 1)));
    assertEquals("b", NDArray.of(new String[] {"a", "b"}).getString(1));
    Expect.failure("that an int holds", () -> array.getInt(1, 0));
    Expect.failure("of the shape [2, 2], got [2, 0]", () -> array.getLong(2, 0));
    Expect.failure("of the shape [2, 2], got []", array::getLong);
  }

  @Test
  void aGraphLoadsFromAStreamAndFromAResource() throws IOException {
    try (InputStream stream = Files.newInputStream(MOONS)) {
      assertEquals(1, moonOf(Graph.load(stream, Expect.OPTIONS)));
    }
    ClassLoader before = Thread.currentThread().getContextClassLoader();
    try (URLClassLoader loader = new URLClassLoader(new URL[] {Path.of("").toUri().toURL()})) {
      Thread.currentThread().setContextClassLoader(loader);
      assertEquals(1, moonOf(Graph.loadResource("/examples/moons.fb", Expect.OPTIONS)));
      Expect.failure("examples/none.fb: it is not on the class path", () -> Graph.loadResource("examples/none.fb"));
      Expect.failure("the resource README.md", () -> Graph.loadResource("README.md"));
    } finally {
      Thread.currentThread().setContextClassLoader(before);
    }
  }

  private static Graph slopes() {
    Builder builder = new Builder();
    Symbol loss =
        builder.variable("w", NDArray.scalar(1.0)).mul(10).add(builder.variable("\"v\"", NDArray.scalar(1.0)));
    return builder.build(List.of(), List.of(loss), Expect.OPTIONS);
  }

  @Test
  void typedOptionsConfigureATrainer() {
    Trainer trainer = new Trainer(slopes(), TrainingOptions.DEFAULT.withFrozen("\"*").withClipValue(2).withL2(0.5)
        .withUpdater(Updater.sgd(1).withLearningRate(Schedule.exponential(0.1, 0.5))).withSeed(7));
    trainer.step(Map.of());
    trainer.step(Map.of());
    // Each step is the rate times the clipped gradient, 2, plus half the weight.
    assertEquals(0.75 - 0.05 * (2 + 0.375), trainer.variables().get("w").getDouble(), 1e-12);
    assertEquals(1, trainer.variables().get("\"v\"").getDouble());
    Expect.failure("beta1", () -> new Trainer(slopes(),
        TrainingOptions.DEFAULT.withUpdater(Updater.sgd(1).withBetas(0.9, 0.99))));
    Expect.failure("a finite number, got NaN", () -> new Trainer(slopes(), TrainingOptions.DEFAULT.withL1(Double.NaN)));
  }

  @Test
  void everyUpdaterAndScheduleLowersALoss() {
    List<Updater> updaters = List.of(Updater.nesterovs(0.1, 0.9), Updater.adaGrad(0.1), Updater.adaDelta(0.9),
        Updater.rmsProp(0.1, 0.9), Updater.adam(0.1).withBetas(0.8, 0.9).withEpsilon(1e-6), Updater.adaMax(0.1),
        Updater.nadam(0.1), Updater.amsGrad(0.1), Updater.adaBelief(0.1));
    List<Schedule> schedules = List.of(Schedule.constant(0.1).withWarmUp(2), Schedule.inverse(0.1, 0.5, 2),
        Schedule.step(0.1, 0.5, 2).withWarmUp(2).byEpoch(), Schedule.sigmoid(0.1, 0.5, 2), Schedule.poly(0.1, 2, 9),
        Schedule.piecewise(Map.of(0, 0.1, 2, 0.01)).byEpoch(), Schedule.cycle(0.01, 0.1, 20));
    for (int i = 0; i < updaters.size() + schedules.size(); i++) {
      Updater updater =
          i < updaters.size() ? updaters.get(i) : Updater.sgd(1).withLearningRate(schedules.get(i - updaters.size()));
      Graph graph = slopes();
      Trainer trainer = new Trainer(graph, TrainingOptions.DEFAULT.withUpdater(updater).withWeightDecay(0.01)
          .withL1(0.01).withClipNorm(5).withClipGlobalNorm(5).withAccumulation(1)
          .withFrozen(graph.trainables().subList(0, 1)));
      double first = trainer.step(Map.of());
      trainer.step(Map.of());
      assertTrue(trainer.step(Map.of()) < first, updater.toString());
    }
  }
}
