package org.ndgraph;

import java.lang.ref.Reference;
import java.util.function.LongConsumer;
import java.util.function.Supplier;

/**
 * Owns something of the engine's, until it is closed or collected. Any use after that throws an
 * {@link IllegalStateException}. If another thread is using it, closing takes effect once that call ends.
 */
public abstract class Resource implements AutoCloseable {
  private final Handle handle;

  Resource(long address, LongConsumer release) {
    handle = new Handle(this, address, release);
  }

  final Handle handle() {
    return handle;
  }

  /** The handle stays valid until it is left. */
  final Handle enter() {
    boolean isOpen = handle.enter();
    Reference.reachabilityFence(this);
    if (!isOpen) {
      throw new IllegalStateException("the " + getClass().getSimpleName() + " is closed");
    }
    return handle;
  }

  /** Debuggers and logs call toString on anything, so it gives the reason for a failure in place of throwing it. */
  static String textOrReason(String kind, Supplier<String> text) {
    try {
      return text.get();
    } catch (IllegalStateException | NdgraphException failure) {
      return kind + "(" + failure.getMessage() + ")";
    }
  }

  @Override
  public final void close() {
    handle.close();
  }
}
