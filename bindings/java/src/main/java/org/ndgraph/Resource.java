package org.ndgraph;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;

/**
 * Owns something of the engine's, until it is closed or collected. Any use after that throws an
 * {@link IllegalStateException}. If another thread is using it, closing takes effect once that call ends.
 */
public abstract class Resource implements AutoCloseable {
  static final Cleaner CLEANER = Cleaner.create();

  /** It must not refer to its owner, which could then never be collected. */
  static final class Handle implements Runnable {
    private final long address;
    private final LongConsumer release;
    /** Twice the number of calls in progress, and 1 more until it is closed. */
    private final AtomicInteger state = new AtomicInteger(1);

    private Handle(long address, LongConsumer release) {
      this.address = address;
      this.release = release;
    }

    long address() {
      return address;
    }

    void leave() {
      drop(2);
    }

    @Override
    public void run() {
      drop(1);
    }

    private void drop(int amount) {
      if (state.addAndGet(-amount) == 0) {
        release.accept(address);
      }
    }
  }

  private final Handle handle;
  private final Cleaner.Cleanable cleanable;

  Resource(long address, LongConsumer release) {
    handle = new Handle(address, release);
    cleanable = CLEANER.register(this, handle);
  }

  /** The handle stays valid until it is left. */
  final Handle enter() {
    int before = handle.state.getAndUpdate(state -> state % 2 == 1 ? state + 2 : state);
    Reference.reachabilityFence(this);
    if (before % 2 == 0) {
      throw new IllegalStateException("the " + getClass().getSimpleName() + " is closed");
    }
    return handle;
  }

  @Override
  public final void close() {
    cleanable.clean();
  }
}
