package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.Function;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * The tokens that a language model gives, from {@link Graph#generate}. {@link #hasNext} takes the step, so a session
 * holds a token from then on. A step that is interrupted may be asked for again.
 *
 * @param <T> a Long for one prompt, and a long[] for a batch
 */
public final class Generation<T> extends Resource implements Iterator<T> {
  /** In a batch, this stands for a sequence that has ended. */
  public static final long NO_TOKEN = -1;

  private final int promptCount;
  private final Function<long[], T> toItem;
  /** These are the tokens that hasNext has computed. It is null before the step, and empty at the end. */
  private long[] pending;

  Generation(Graph graph, long[][] prompts, GenerationOptions options, Function<long[], T> toItem) {
    super(create(graph, nonNull(prompts, "prompts"), nonNull(options, "options")), Native::generationRelease);
    this.promptCount = prompts.length;
    this.toItem = toItem;
    MemoryPressure.check(0);
  }

  private static long create(Graph graph, long[][] prompts, GenerationOptions options) {
    long[][] rows = Arrays.stream(prompts).map(prompt -> nonNull(prompt, "prompts")).toArray(long[][]::new);
    long[] lengths = Arrays.stream(rows).mapToLong(prompt -> prompt.length).toArray();
    long[] tokens = Arrays.stream(rows).flatMapToLong(Arrays::stream).toArray();
    double[] temperature = Stream.ofNullable(options.temperature()).mapToDouble(Double::doubleValue).toArray();
    double[] topP = Stream.ofNullable(options.topP()).mapToDouble(Double::doubleValue).toArray();
    long[] seed = Stream.ofNullable(options.seed()).mapToLong(Long::longValue).toArray();
    long[] stop = options.stop().stream().mapToLong(Long::longValue).toArray();
    return Lease.get(lease -> Native.generationCreate(lease.of(graph), lease.of(options.session()), tokens, lengths,
        lengths.length, options.maxTokens(), lease.list(options.feeds()), temperature, options.topK(), topP, seed, stop,
        stop.length));
  }

  @Override
  public synchronized boolean hasNext() {
    try (Lease lease = new Lease()) {
      long own = lease.of(this);
      if (pending == null) {
        pending = Native.generationNext(own, promptCount);
      }
      return pending.length > 0;
    }
  }

  @Override
  public synchronized T next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the generation has ended");
    }
    long[] tokens = pending;
    pending = null;
    return toItem.apply(tokens);
  }

  /** Returns the items that are left, each computed as the stream needs it. Closing the stream closes this. */
  public Stream<T> stream() {
    return StreamSupport.stream(Spliterators.spliteratorUnknownSize(this, Spliterator.ORDERED), false)
        .onClose(this::close);
  }
}
