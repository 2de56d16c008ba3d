package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;

/** A cache by lists of words, which takes no lock to read. It is emptied when it is full. */
final class Recent<T> {
  private static final class Key {
    final long[] words;

    Key(long[] words) {
      this.words = words;
    }

    @Override
    public boolean equals(Object other) {
      return Arrays.equals(words, ((Key) other).words);
    }

    @Override
    public int hashCode() {
      return Arrays.hashCode(words);
    }
  }

  private final Map<Key, T> items = new ConcurrentHashMap<>();
  private final AtomicLong bytes = new AtomicLong();
  private final long maxBytes;
  private final ToLongFunction<T> bytesOf;

  Recent(long maxBytes, ToLongFunction<T> bytesOf) {
    this.maxBytes = maxBytes;
    this.bytesOf = bytesOf;
  }

  /** The words must not change afterwards. Making an item may use the cache. */
  T find(long[] words, Supplier<T> make) {
    Key key = new Key(words);
    T item = items.get(key);
    if (item == null) {
      item = make.get();
      if (bytes.get() > maxBytes) {
        clear();
      }
      bytes.addAndGet(bytesOf.applyAsLong(item));
      items.put(key, item);
    }
    return item;
  }

  long bytes() {
    return bytes.get();
  }

  void clear() {
    bytes.set(0);
    items.clear();
  }
}
