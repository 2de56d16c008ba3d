package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class DescriptionsTest {
  /** This is NDG_KIND_FLOATING in the C interface. */
  private static final int FLOATING = 4;

  @Test
  void theEnumOfDtypesAgreesWithTheEnginesTable() {
    Set<DType> listed = LongStream.iterate(0, index -> index + 1).mapToObj(Native::dtypeAt)
        .takeWhile(number -> number != 0).map(DType::of).collect(Collectors.toSet());
    assertEquals(Set.of(DType.values()), listed);
    for (DType dtype : DType.values()) {
      assertEquals(Native.string(Native.dtypeName(dtype.number())), dtype.toString());
      assertEquals(Native.dtypeBits(dtype.number()), Byte.SIZE * dtype.bytes(), dtype.toString());
      assertEquals(Native.dtypeKind(dtype.number()) == FLOATING, dtype.isFloating(), dtype.toString());
    }
  }

  @Test
  void anInputHasFixedSizesNamedSizesOrNoKnownRank() {
    try (Builder builder = new Builder()) {
      Symbol rows = builder.placeholder("rows", DType.FLOAT32, -1, 3);
      Symbol scalar = builder.placeholder("scalar", DType.INT64);
      Symbol any = builder.placeholder("any", DType.FLOAT64, (long[]) null);
      try (Graph graph = builder.build(rows.add(1), scalar.add(1), any.add(1))) {
        assertEquals(List.of(new ValueInfo("rows", DType.FLOAT32, List.of("rows_dim0", 3L)),
            new ValueInfo("scalar", DType.INT64, List.of()), new ValueInfo("any", DType.FLOAT64, null)),
            graph.inputs());
        assertEquals(graph.inputs().get(0), builder.describe(rows));
      }
    }
  }
}
