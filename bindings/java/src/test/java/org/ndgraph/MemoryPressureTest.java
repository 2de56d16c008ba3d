package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** No array here is closed. */
class MemoryPressureTest {
  private static final long MIB = 1 << 20;

  private long before;

  @BeforeEach
  void startAfresh() {
    MemoryUse.trim("cpu");
    MemoryUse.setCap("cpu", 0);
    before = MemoryUse.of("cpu").live();
  }

  @AfterEach
  void liftTheCap() {
    MemoryUse.setCap("cpu", 0);
  }

  private static NDArray ones(long mebibytes) {
    return Ops.fill(new long[] {mebibytes * MIB / Float.BYTES}, options -> options.value(1));
  }

  private static void converge(int steps) {
    NDArray x = ones(4);
    for (int step = 0; step < steps; step++) {
      x = x.mul(0.5).add(1);
    }
    Expect.elements(x.get(0), 2);
  }

  @Test
  void unreachableArraysDoNotPileUp() {
    converge(100);
    long peak = MemoryUse.of("cpu").peak() - before;
    assertTrue(peak < 200 * MIB, peak + " bytes");
  }

  @Test
  void norDoThoseOfBuffers() {
    for (int turn = 0; turn < 100; turn++) {
      try (NDArray x = ones(4)) {
        assertEquals(1, x.asBuffer().getFloat(0));
      }
    }
    assertTrue(MemoryUse.of("cpu").peak() - before < 200 * MIB);
  }

  @Test
  void aCapIsMetByCollecting() {
    MemoryUse.setCap("cpu", before + 20 * MIB);
    converge(30);
    for (int turn = 0; turn < 3; turn++) {
      assertEquals(1, ones(16).shape().length);
    }
    assertEquals(NdgraphException.Status.OUT_OF_MEMORY, assertThrows(NdgraphException.class, () -> ones(24)).status());
  }

  @Test
  void anEffectIsNotRepeated() {
    AtomicInteger calls = new AtomicInteger();
    new Op("counted").inputs("x").shapes(Invocation::inputs).withEffects().cpu(call -> {
      calls.incrementAndGet();
      return call.inputs();
    }).register();
    Builder builder = new Builder();
    Symbol count = Ndgraph.call("counted", builder.constant(NDArray.of(new long[] {8 * MIB})));
    Graph graph = builder.build(builder.call("fill", List.of(count), Map.of("value", 1)).get(0));
    MemoryUse.setCap("cpu", before + 20 * MIB);
    assertThrows(NdgraphException.class, () -> graph.run(Map.of()));
    assertEquals(1, calls.get());
  }
}
