package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.HashSet;
import java.util.Set;

/**
 * Closes every array that its thread makes while it is open, but for those that are kept. Scopes may be nested.
 *
 * <pre>
 * try (Scope scope = new Scope()) {
 *   return scope.keep(Ops.softmax(x.matmul(weights).add(bias)));
 * }
 * </pre>
 */
public final class Scope implements AutoCloseable {
  private static final ThreadLocal<Scope> INNERMOST = new ThreadLocal<>();
  private static final int FIRST_SWEEP = 1024;

  private final Thread thread = Thread.currentThread();
  private final Scope outer = INNERMOST.get();
  /** A handle does not keep its array from being collected, so a long-lived scope holds no more than the program. */
  private final Set<Handle> handles = new HashSet<>();
  private int nextSweep = FIRST_SWEEP;
  private boolean isOpen = true;

  /** Opens a scope on this thread, which is the only one that may use it. */
  public Scope() {
    INNERMOST.set(this);
  }

  static void adopt(NDArray array) {
    Scope scope = INNERMOST.get();
    if (scope != null) {
      scope.add(array.handle());
    }
  }

  /** Lets an array outlast this scope, and returns it. It then belongs to the scope around this one, if any. */
  public NDArray keep(NDArray array) {
    expectOwnThread();
    if (!isOpen) {
      throw new IllegalStateException("the Scope is closed");
    }
    Handle handle = nonNull(array, "array").handle();
    for (Scope each = INNERMOST.get(); each != outer; each = each.outer) {
      if (each.handles.remove(handle) && outer != null) {
        outer.add(handle);
      }
    }
    return array;
  }

  /** Closes the arrays, and any scope inside this one that is still open. */
  @Override
  public void close() {
    expectOwnThread();
    while (isOpen) {
      Scope innermost = INNERMOST.get();
      innermost.isOpen = false;
      innermost.handles.forEach(Handle::close);
      innermost.handles.clear();
      INNERMOST.set(innermost.outer);
    }
  }

  private void add(Handle handle) {
    handles.add(handle);
    if (handles.size() >= nextSweep) {
      handles.removeIf(Handle::isClosed);
      nextSweep = Math.max(FIRST_SWEEP, 2 * handles.size());
    }
  }

  private void expectOwnThread() {
    if (Thread.currentThread() != thread) {
      throw new IllegalStateException("the Scope belongs to the thread " + thread.getName());
    }
  }
}
