package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SessionsTest {
  private static final SessionOptions SUM = SessionOptions.DEFAULT.withState(Map.of("past", "present"));
  private static final long[] PROMPT = {1, 2};

  private final Graph graph = summingDecoder();
  private final Session session = graph.session(SUM);
  private final GenerationOptions continuing = GenerationOptions.DEFAULT.withSession(session);

  /** The likeliest token is the sum of all those before it, modulo 11. So 1, 2 goes on with 3, 6, 1, 2. */
  private static Graph summingDecoder() {
    try (Builder builder = new Builder()) {
      Symbol ids = builder.placeholder("input_ids", DType.INT64, -1, -1);
      Symbol sums = builder.placeholder("past", DType.INT64, -1, 1).add(Ops.runningSum(ids));
      Symbol logits = Ops.onehot(Ops.floormod(sums, builder.constant(NDArray.scalar(11L))), 11);
      Symbol last = Ops.take(sums, builder.constant(NDArray.of(new long[] {-1})), options -> options.axis(1));
      return builder.build(List.of(logits.named("logits"), last.named("present")), List.of(), Expect.OPTIONS);
    }
  }

  private static Map<String, NDArray> ids(long... tokens) {
    return Map.of("input_ids", NDArray.of(tokens, 1, tokens.length));
  }

  private List<Long> generated(GenerationOptions options) {
    return graph.generate(PROMPT, options.withSession(graph.session(SUM))).stream().toList();
  }

  @Test
  void aRunWritesIntoTheCallersBuffer() {
    LongBuffer buffer = ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder()).asLongBuffer().put(0, 10);
    NDArray sum = NDArray.wrap(buffer, 1, 1);
    Map<String, NDArray> feeds = Map.of("input_ids", NDArray.of(PROMPT, 1, 2), "past", sum);
    NDArray result = graph.run(feeds, Map.of("present", sum), "present").get("present");
    assertEquals(13, buffer.get(0));
    assertEquals(sum.address(), result.address());
    Expect.failure("present", () -> graph.run(feeds, Map.of("present", NDArray.of(new long[2], 2, 1))));
    NDArray readOnly = NDArray.wrap(buffer.asReadOnlyBuffer(), 1, 1);
    Expect.failure("present", () -> graph.run(feeds, Map.of("present", readOnly)));

    NDArray logits = NDArray.of(new float[11], 1, 1, 11);
    session.run(ids(2), Map.of("logits", logits));
    Expect.elements(logits, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0);
  }

  @Test
  void aSessionKeepsItsStateAndOutlivesItsGraph(@TempDir Path folder) {
    graph.close();
    assertArrayEquals(new long[0], session.lengths());
    assertEquals(Set.of("logits"), session.run(ids(1, 2)).keySet());
    Session copy = session.copy();
    assertFalse(session.profile(ids(4), folder.resolve("step.json")).isEmpty());
    assertTrue(Files.exists(folder.resolve("step.json")));
    Expect.elements(session.state().get("past"), 7);
    assertEquals("Session(lengths=[3])", session.toString());

    session.reset();
    assertEquals(0, session.length());
    session.close();
    assertThrows(IllegalStateException.class, session::length);
    Expect.elements(copy.run(ids(5), "present").get("present"), 8);
    copy.truncate(0);
    assertEquals(0, copy.length());
  }

  @Test
  void aCapacityIsKept() {
    Session small = graph.session(SUM.withCapacity(2));
    small.run(ids(1, 2));
    Expect.failure("capacity", () -> small.run(ids(3)));
    assertEquals(2, small.length());
  }

  @Test
  void tokensAreComputedAsTheyAreAskedFor() {
    try (Generation<Long> tokens = graph.generate(PROMPT, continuing.withMaxTokens(4))) {
      assertEquals(0, session.length());
      assertEquals(List.of(3L, 6L), tokens.stream().limit(2).toList());
      assertEquals(4, session.length());
      assertTrue(tokens.hasNext() && tokens.hasNext());
      assertEquals(List.of(1L, 2L), tokens.stream().toList());
      assertThrows(NoSuchElementException.class, tokens::next);
      tokens.stream().close();
      assertThrows(IllegalStateException.class, tokens::hasNext);
    }
    // The next turn follows all that was given, whose sum is 15.
    assertEquals(9, graph.generate(new long[] {5}, continuing).next());
  }

  @Test
  void eachSequenceOfABatchEndsAtItsStopToken() {
    Object[] steps = graph.generate(new long[][] {{1, 2}, {2, 4}}, continuing.withStop(1, 10)).stream().toArray();
    assertArrayEquals(new long[][] {{3, 6}, {6, 1}, {1, Generation.NO_TOKEN}}, steps);
  }

  @Test
  void theOptionsReachTheEngine() {
    GenerationOptions plain = GenerationOptions.DEFAULT;
    List<Long> sampled = generated(plain.withTemperature(1).withSeed(-5));
    assertEquals(sampled, generated(plain.withTopP(1).withSeed(-5)));
    assertNotEquals(sampled, generated(plain.withTemperature(1).withSeed(6)));
    assertEquals(generated(plain), generated(plain.withTemperature(1).withTopK(1)));
    Map<String, NDArray> start = Map.of("past", NDArray.of(new long[] {4}, 1, 1));
    assertEquals(List.of(7L, 3L), generated(plain.withMaxTokens(2).withFeeds(start)));
  }

  @Test
  void aStepThatALimitStoppedCanBeTakenAgain() {
    Generation<Long> tokens = graph.generate(PROMPT, continuing);
    assertEquals(3, tokens.next());
    Expect.failure("deadline", () -> new Limit(Duration.ZERO).within(tokens::next));
    assertEquals(6, tokens.next());
  }

  @Test
  void mistakesAreNamedAtOnce() {
    Expect.failure("capacity: expected 1 or more, got 0", () -> SUM.withCapacity(0));
    Expect.failure("missing", () -> graph.session(SUM.withState(Map.of("missing", "present"))));
    Expect.failure("int8", () -> graph.session(SUM.withCacheDtype(DType.INT8)));
    Expect.failure("options", () -> graph.session(null));
    Expect.failure("another graph", () -> summingDecoder().generate(PROMPT, continuing));
    Expect.failure("prompt", () -> graph.generate(new long[][] {PROMPT, null}, continuing));
    Expect.failure("prompt", () -> graph.generate(new long[0][], continuing));
    Expect.failure("temperature", () -> graph.generate(PROMPT, continuing.withTemperature(-1)));
    Expect.failure("top_p", () -> graph.generate(PROMPT, continuing.withTopP(0)));
  }
}
