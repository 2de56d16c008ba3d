package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ResumingTest {
  @Test
  void fitFinishesTheEpochThatWasStopped() {
    Builder builder = new Builder();
    Symbol scaled = builder.placeholder("x", DType.FLOAT64, -1).mul(builder.variable("w", NDArray.scalar(1.0)));
    Graph graph = builder.build(List.of(), List.of(Ops.reduceSum(scaled)), Expect.OPTIONS);
    Trainer trainer = new Trainer(graph, """
        {"updater": {"@class": "Sgd", "learningRate": 0.1}, "iterationCount": 1,
         "epochProgress": {"size": 4, "steps": 1, "examples": 2, "loss": 6}}""");
    assertEquals((6 + 2) / 2.0, trainer.fit(Map.of("x", Expect.vector(1, 1, 1, 1)), 1, 2)[0]);
    assertEquals(2L, trainer.configuration().get("iterationCount"));
  }
}
