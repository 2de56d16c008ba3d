package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.time.Duration;
import java.util.function.Supplier;

/** A deadline for runs, and a way to cancel them. A run that meets it stops between its steps, as INTERRUPTED. */
public final class Limit extends Resource {
  /** Makes a limit that only {@link #cancel} ends. */
  public Limit() {
    super(Native.limitCreate(Double.POSITIVE_INFINITY), Native::limitRelease);
  }

  /** The time counts from now. */
  public Limit(Duration timeout) {
    super(Native.limitCreate(nonNull(timeout, "timeout").getSeconds() + timeout.getNano() / 1e9),
        Native::limitRelease);
  }

  /** Does some work on this thread, whose runs are held to the limit. Several threads may share one. */
  public <T> T within(Supplier<T> work) {
    try (Lease lease = new Lease()) {
      long handle = lease.of(this);
      Native.limitApply(handle);
      try {
        return nonNull(work, "work").get();
      } finally {
        Native.limitLift(handle);
      }
    }
  }

  /** Stops the runs within this limit. Any thread may call this. */
  public void cancel() {
    try (Lease lease = new Lease()) {
      Native.limitCancel(lease.of(this));
    }
  }
}
