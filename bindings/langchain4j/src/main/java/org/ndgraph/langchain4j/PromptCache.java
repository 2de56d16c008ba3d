package org.ndgraph.langchain4j;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;
import org.ndgraph.Graph;
import org.ndgraph.NdgraphException;
import org.ndgraph.Session;

/** Keeps the KV cache of the latest answer, so that the conversation's next turn reads only what is new. */
final class PromptCache implements AutoCloseable {
  /** The session has seen these tokens. */
  record Entry(Session session, long[] tokens) {}

  private final Graph graph;
  private final AtomicReference<Entry> idle = new AtomicReference<>();

  PromptCache(Graph graph) {
    this.graph = graph;
    idle.set(new Entry(graph.session(), new long[0]));
  }

  /** Returns a session that has seen some start of the prompt, but not its last token. The caller then owns it. */
  Entry take(long[] prompt) {
    Entry kept = idle.getAndSet(null);
    if (kept == null) {
      return new Entry(graph.session(), new long[0]);
    }
    int mismatch = Arrays.mismatch(kept.tokens(), prompt);
    int shared = Math.max(Math.min(mismatch < 0 ? prompt.length : mismatch, prompt.length - 1), 0);
    try {
      if (shared < kept.tokens().length) {
        kept.session().truncate(shared);
      }
    } catch (NdgraphException forgetful) { // The state of an RNN or a sliding window cannot be cut back.
      kept.session().reset();
      shared = 0;
    }
    return new Entry(kept.session(), Arrays.copyOf(prompt, shared));
  }

  void put(Entry entry) {
    Entry older = idle.getAndSet(entry);
    if (older != null) {
      older.session().close();
    }
  }

  @Override
  public void close() {
    put(null);
  }
}
