package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

/** What a user is likely to try either works, or says what is wrong. */
class MistakesTest {
  private final NDArray matrix = Expect.vector(1, 2, 3, 4).reshape(2, 2);

  private NDArray runKernel(Function<Invocation<NDArray>, List<NDArray>> kernel) {
    new Op("tried").inputs("x").attribute("k", 3).attribute("large", 1L << 40).attribute("axes", List.of(0, 1))
        .attribute("unset", AttributeType.NUMBER, false).shapes(Invocation::inputs).cpu(kernel).replacing().register();
    return Ndgraph.call("tried", matrix);
  }

  @Test
  void whatIsClosedCanBePrinted() {
    matrix.close();
    assertEquals("NDArray(the NDArray is closed)", matrix.toString());
    Symbol x = new Builder().placeholder("x", DType.FLOAT32);
    x.builder().close();
    assertEquals("Symbol(the Builder is closed)", x.toString());
  }

  @Test
  void anAttributeMayBeAnyCollectionOfNumbers() {
    for (Object axes : List.of(List.of(0), new int[] {0}, new Integer[] {0}, (byte) 0)) {
      Expect.elements(new Call("reduce_sum").set("axes", axes).run(matrix).get(0), 4, 6);
    }
    Expect.failure("attribute 'axes'", () -> new Call("reduce_sum").set("axes", List.of("rows")));
    Expect.failure("axes", () -> new Call("reduce_sum").set("axes", List.of(0.5)).run(matrix));
  }

  @Test
  void anAttributeIsGivenInAnyTypeThatHoldsIt() {
    runKernel(call -> {
      int count = call.attribute("k");
      float scale = call.attribute("k");
      int[] axes = call.attribute("axes");
      assertEquals(List.of(3, 3f), List.of(count, scale));
      assertArrayEquals(new int[] {0, 1}, axes);
      Expect.failure("attribute 'large'", () -> call.<Integer>attribute("large"));
      Expect.failure("attribute 'k'", () -> call.flag("k"));
      Expect.failure("attribute 'unset' is unset", () -> call.number("unset"));
      Expect.failure("input: expected an index below 1, got 1", () -> call.input(1));
      Expect.failure("upstream: expected an index below 0", () -> call.upstream(0));
      return call.inputs();
    });
  }

  @Test
  void aFunctionThatReturnsNullIsNamed() {
    Expect.failure("tried: expected its kernel to return a list of results, got null", () -> runKernel(call -> null));
    Expect.failure("got [null]", () -> runKernel(call -> Arrays.asList((NDArray) null)));
    new Op("bodiless").inputs("x").body(call -> null).register();
    Expect.failure("its body", () -> Ndgraph.call("bodiless", matrix));
    new Op("shapeless").inputs("x").shapes(call -> null).cpu(Invocation::inputs).register();
    Expect.failure("its shape function", () -> Ndgraph.call("shapeless", matrix));
    Builder builder = new Builder();
    Symbol flag = builder.placeholder("flag", DType.BOOL);
    Expect.failure("the result of ifTrue", () -> builder.cond(flag, () -> null, () -> List.of(flag)));
    Expect.failure("the result of condition", () -> builder.whileLoop(List.of(flag), carried -> null, same -> same));
  }

  @Test
  void aNullArgumentIsNamed() {
    Graph graph = Graph.load(Path.of("examples/moons.fb"));
    Expect.failure("path:", () -> Graph.load((Path) null));
    Expect.failure("the map of arrays:", () -> graph.run(null));
    Expect.failure("outputs:", () -> graph.run(Map.of(), (String) null));
    Expect.failure("elements:", () -> NDArray.of(new String[] {null}));
    Expect.failure("dtype:", () -> matrix.to((DType) null));
    Expect.failure("inputs:", () -> Ops.mergemax((List<NDArray>) null));
    Expect.failure("expected an NDArray", new Op("sampled").inputs("x").sample(Map.of("x", 1))::register);
  }
}
