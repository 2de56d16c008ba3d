package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class CustomOpsTest {
  @Test
  void aBodyRunsIsDifferentiatedAndIsSaved() {
    new Op("scaled_gap").inputs("x", "y").attribute("scale", 1.0).body(call -> {
      Symbol gap = call.input(0).sub(call.input(1));
      return List.of(gap.mul(gap).mul(call.number("scale")));
    }).register();
    Expect.elements(Ndgraph.call("scaled_gap", Expect.vector(1, 5), Expect.vector(2)), 1, 9);
    assertEquals(Set.of("passed"), Set.copyOf(Ndgraph.checkOp("scaled_gap", Expect.DEVICE).values()));
    assertEquals(true, Ndgraph.describeOp("scaled_gap").get("differentiable"));

    Builder builder = new Builder();
    List<Symbol> inputs = List.of(builder.placeholder("x", DType.FLOAT64, -1), builder.constant(NDArray.scalar(2.0)));
    byte[] saved = builder.build(Ndgraph.call("scaled_gap", inputs, Map.of("scale", 3))).toBytes();
    Op another = new Op("scaled_gap").inputs("x").body(Invocation::inputs);
    Expect.failure("registered already", another::register);
    another.replacing().register();
    Graph loaded = Graph.load(saved, Expect.OPTIONS);
    Expect.elements(loaded.gradients(Map.of("x", Expect.vector(1, 5)), "x").get("x"), -6, 18);
  }

  @Test
  void aKernelWithItsOwnGradientAndCudaSource() {
    new Op("cube_root").input("x", "floating", "one")
        .shapes(Invocation::inputs)
        .cpu(call -> List.of(NDArray.of(Arrays.stream(call.input(0).toDoubleArray()).map(Math::cbrt).toArray())
            .reshape(call.input(0).shape())))
        .cudaSource("__device__ void run(const Call& call, long i) { call.output0[i] = cbrt(double(call.x[i])); }")
        .gradient(call -> List.of(call.upstream(0).div(call.result(0).mul(call.result(0)).mul(3))))
        .sample(Map.of("x", NDArray.of(new double[] {1, 2, 3, 9}, 2, 2)))
        .register();
    Expect.elements(Ndgraph.call("cube_root", Expect.vector(8, -27)), 2, -3);
    assertEquals("passed", Ndgraph.checkOp("cube_root", Expect.DEVICE).get("gradients"));
  }

  @Test
  void eachTypeOfAttributeReachesTheFunction() {
    StringBuilder seen = new StringBuilder();
    new Op("every_type").inputs("x").attribute("a", true).attribute("b", 2).attribute("c", new long[] {3})
        .attribute("d", new double[] {0.5}).attribute("e", DType.INT8).attribute("f", "é")
        .attribute("g", AttributeType.NUMBER, false)
        .body(call -> {
          seen.append(Arrays.deepToString("abcdefg".chars().mapToObj(c -> call.attribute("" + (char) c)).toArray()));
          return call.inputs();
        }).register();
    Ndgraph.call("every_type", List.of(Expect.vector(1)), Map.of("b", 7, "e", DType.BOOL));
    assertEquals("[true, 7, [3], [0.5], bool, é, null]", seen.toString());
  }

  @Test
  void aKernelsExceptionComesBack() {
    ArithmeticException refusal = new ArithmeticException("no");
    new Op("refusing").inputs("x").shapes(Invocation::inputs).cpu(call -> {
      throw refusal;
    }).register();
    assertSame(refusal, assertThrows(ArithmeticException.class, () -> Ndgraph.call("refusing", Expect.vector(1))));
    assertEquals("refusing: " + refusal, refusal.getSuppressed()[0].getMessage());
    new Op("short").inputs("x").shapes(Invocation::inputs).cpu(call -> List.of(NDArray.scalar(1.0))).register();
    Expect.failure("expected the shape [2], got []", () -> Ndgraph.call("short", Expect.vector(1, 2)));
  }
}
