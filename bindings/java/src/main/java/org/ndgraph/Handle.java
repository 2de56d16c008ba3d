package org.ndgraph;

import java.lang.ref.Cleaner;
import java.lang.ref.PhantomReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;

/** Owns a native handle. It is released once it is closed or its owner is collected, and no call is using it. */
final class Handle extends PhantomReference<Object> {
  private static final Cleaner CLEANER = Cleaner.create();
  private static final Set<Handle> OPEN = ConcurrentHashMap.newKeySet();

  private final long address;
  private final LongConsumer release;
  /** The state is twice the number of calls in progress, plus 1 until the handle is closed. */
  private final AtomicInteger state = new AtomicInteger(1);
  private final Cleaner.Cleanable cleanable;

  /** `release` must not refer to the owner, which could then never be collected. */
  Handle(Object owner, long address, LongConsumer release) {
    super(owner, null);
    this.address = address;
    this.release = release;
    OPEN.add(this);
    cleanable = CLEANER.register(owner, this::closeOnce);
  }

  static int openCount() {
    return OPEN.size();
  }

  /** Closes the handles whose owners are collected, without waiting for the cleaner's thread to come to them. */
  static void closeOrphans() {
    OPEN.stream().filter(each -> each.refersTo(null)).forEach(Handle::closeOnce);
  }

  long address() {
    return address;
  }

  /** Returns false if the handle is closed. Otherwise the handle stays valid until {@link #leave}. */
  boolean enter() {
    return state.getAndUpdate(before -> before % 2 == 1 ? before + 2 : before) % 2 == 1;
  }

  boolean isClosed() {
    return state.get() % 2 == 0;
  }

  void leave() {
    drop(2);
  }

  void close() {
    cleanable.clean();
  }

  /** A second caller waits for the first, and so knows that the memory is free. */
  private synchronized void closeOnce() {
    if (state.get() % 2 == 1) {
      drop(1);
      OPEN.remove(this);
    }
  }

  private void drop(int amount) {
    if (state.addAndGet(-amount) == 0) {
      release.accept(address);
    }
  }
}
