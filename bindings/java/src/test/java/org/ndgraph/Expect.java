package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Objects;
import org.junit.jupiter.api.function.Executable;

/** What the tests share. NDGRAPH_TEST_DEVICE=cuda holds the GPU to the same values. */
final class Expect {
  static final String DEVICE = Objects.requireNonNullElse(System.getenv("NDGRAPH_TEST_DEVICE"), "cpu");
  static final GraphOptions OPTIONS = GraphOptions.DEFAULT.withDevice(DEVICE);

  private Expect() {}

  static NDArray vector(double... elements) {
    return NDArray.of(elements).to(DEVICE);
  }

  static void elements(NDArray actual, double... expected) {
    assertArrayEquals(expected, actual.toDoubleArray(), 1e-5);
  }

  static void failure(String text, Executable action) {
    String message = assertThrows(NdgraphException.class, action).getMessage();
    assertTrue(message.contains(text), message);
  }
}
