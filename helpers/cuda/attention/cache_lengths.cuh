// Finds which keys of a KV cache the queries of a step see. NVRTC compiles this before each kernel for attention.

struct KeyRange {
  int begin, end;

  NDG_INLINE bool has(int key) const { return key >= begin && key < end; }
};

struct CacheLengths {
  const I64* lengths;
  I64 room, time, is_causal, window;

  NDG_INLINE int clamped(I64 length) const { return int(max(min(length, room), I64{1})); }
  NDG_INLINE int length(int batch) const { return clamped(lengths[batch]); }
  NDG_INLINE int position(int step, int length) const { return max(length - int(time), 0) + step; }

  // A query in the padding stands for its row's last.
  NDG_INLINE KeyRange seen_by(int step, int length) const {
    const int after_own = min(position(step, length) + 1, length);
    return {window > 0 ? max(after_own - int(window), 0) : 0, is_causal != 0 ? after_own : length};
  }

  NDG_INLINE KeyRange seen_by(int first_step, int last_step, int length) const {
    return {seen_by(first_step, length).begin, seen_by(last_step, length).end};
  }
};
