package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class NumbersTest {
  private final NDArray bytes = Expect.vector(1, 200, 255).to(DType.UINT8);

  @Test
  void aNumberKeepsItsValueBesideAnArray() {
    assertEquals(List.of(DType.UINT8, DType.INT64, DType.FLOAT32),
        List.of(bytes.sub(1).dtype(), bytes.add(1000).dtype(), bytes.add(1.0).dtype()));
    Expect.elements(bytes.add(1000), 1001, 1200, 1255);
    Expect.elements(bytes.lessThan(256), 1, 1, 1);
    assertArrayEquals(new long[] {(1L << 53) + 1}, NDArray.scalar(0).add((1L << 53) + 1).toLongArray());
    assertEquals(0.1, Expect.vector(1).mul(0.1).toDoubleArray()[0]);
  }

  @Test
  void andBesideASymbol() {
    Symbol sum = new Builder().placeholder("x", DType.UINT8, -1).add(1000).named("sum");
    assertEquals(DType.INT64, sum.dtype());
    Graph graph = sum.builder().build(List.of(sum), List.of(), Expect.OPTIONS);
    Expect.elements(graph.run(Map.of("x", bytes)).get("sum"), 1001, 1200, 1255);
  }

  @Test
  void aKernelsResultIsNotCut() {
    new Op("as_int8").inputs("x").shapes(call -> List.of(new ArrayType(DType.INT8, call.input(0).shape())))
        .cpu(Invocation::inputs).register();
    Expect.elements(Ndgraph.call("as_int8", Expect.vector(-3)), -3);
    Expect.failure("got 200", () -> Ndgraph.call("as_int8", bytes));
  }

  @Test
  void largeUnsignedIntegersPrintWhole() {
    assertEquals("uint64[] on cpu: [18446744073709551615]", NDArray.scalar(-1).to(DType.UINT64).toString());
  }
}
