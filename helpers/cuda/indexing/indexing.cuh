// Gather, weighted gather, a deterministic scatter over sorted indices, and binary search.
// Each of these sees an array as [outer, length, inner], with `inner` counted in what one thread moves.

template <typename Word, typename Index>
struct Take {
  const Word* source;
  const I64* indices;
  Word* output;
  I64 outer, length, inner, index_count;
  ErrorWord* error;
  U64 site;

  __device__ void run() const {
    EACH_ITEM(Index, i, outer * index_count * inner) {
      const Index slice = i / Index(inner);
      const Index within = i % Index(inner);
      const I64 index = indices[slice % Index(index_count)];
      if (index >= -length && index < length) {
        output[i] =
            source[(slice / Index(index_count) * length + (index < 0 ? index + length : index)) * inner + within];
        continue;
      }
      output[i] = Word{};
      // The word is across the bus, so only the first line reports.
      if (within == 0 && slice < index_count) error->report(site, index, length);
    }
  }
};

struct CheckLabels {
  I64* labels;
  I64 count, classes;
  ErrorWord* error;
  U64 site;

  __device__ void run() const {
    EACH_ITEM(I64, i, count) {
      if (labels[i] >= 0 && labels[i] < classes) continue;
      error->report(site, labels[i], classes);
      labels[i] = 0;
    }
  }
};

// There is an axis for each of `Taps`. One that is not 0 is that axis's count, so that its loop unrolls.
template <typename T, int Lanes, typename Index, int... Taps>
struct Interpolation {
  static constexpr int kAxes = sizeof...(Taps);

  const Pack<T, Lanes>* source;
  Pack<T, Lanes>* output;
  I64 items, inner;
  struct {
    const I64* indices;
    const T* weights;
    I64 length, count, taps;
  } axes[kAxes];
  ErrorWord* error;
  U64 site;

  // `slice` counts along the source's axes before this one.
  template <int Axis>
  NDG_INLINE Pack<T, Lanes> sum_from(I64 slice, const Index (&positions)[kAxes], Index within, I64 (&bad)[2]) const {
    if constexpr (Axis == kAxes) {
      return source[slice * inner + within];
    } else {
      constexpr int kUnrolled[] = {Taps...};
      const auto& axis = axes[Axis];
      const I64 taps = kUnrolled[Axis] > 0 ? kUnrolled[Axis] : axis.taps;
      Pack<T, Lanes> sum{};
      UNROLLED for (I64 tap = 0; tap < taps; ++tap) {
        const I64 index = axis.indices[positions[Axis] * taps + tap];
        const U64 position = index < 0 ? index + axis.length : index;
        const bool is_good = position < U64(axis.length);
        if (!is_good) bad[0] = index, bad[1] = axis.length;
        const T weight = axis.weights[positions[Axis] * taps + tap];
        const auto x =
            is_good ? sum_from<Axis + 1>(slice * axis.length + position, positions, within, bad) : Pack<T, Lanes>{};
        UNROLLED for (int l = 0; l < Lanes; ++l) sum.lane[l] += weight * x.lane[l];
      }
      return sum;
    }
  }

  __device__ void run() const {
    EACH_ITEM(Index, i, items) {
      const Index within = i % Index(inner);
      Index rest = i / Index(inner), positions[kAxes];
      UNROLLED for (int axis = kAxes - 1; axis >= 0; --axis) {
        positions[axis] = rest % Index(axes[axis].count);
        rest /= Index(axes[axis].count);
      }
      I64 bad[2] = {0, -1};
      output[i] = sum_from<0>(rest, positions, within, bad);
      if (bad[1] >= 0 && within == 0 && rest == 0) error->report(site, bad[0], bad[1]);
    }
  }
};

// Adds up each stretch of sorted updates that all go to one position, as those of a padding token do in an embedding's
// gradient. One thread would otherwise have to go through them all.
template <typename T, int Lanes, typename Index, int Stretch>
struct SumStretches {
  Pack<T, Lanes>* totals;
  const I64* positions;
  const I64* order;
  const Pack<T, Lanes>* updates;
  I64 outer, inner, count;

  __device__ void run() const {
    const Index stretches = Index(count / Stretch);
    EACH_ITEM(Index, i, outer * stretches * inner) {
      const Index line = i / Index(inner) / stretches;
      const I64* own = order + i / Index(inner) % stretches * Stretch;
      if (positions[own[0]] != positions[own[Stretch - 1]]) continue;
      const Pack<T, Lanes>* first = updates + line * count * inner + i % Index(inner);
      Pack<T, Lanes> total = first[own[0] * inner];
#pragma unroll 9
      for (int next = 1; next < Stretch; ++next) {
        const Pack<T, Lanes> update = first[own[next] * inner];
        UNROLLED for (int l = 0; l < Lanes; ++l) total.lane[l] += update.lane[l];
      }
      totals[i] = total;
    }
  }
};

// `order` sorts `positions`, in which a bad index is `length`. There are `totals` if Stretch is not 0.
template <typename T, int Lanes, typename Index, int Stretch>
struct Put {
  Pack<T, Lanes>* target;
  const I64* indices;
  const I64* positions;
  const I64* order;
  const Pack<T, Lanes>* updates;
  const Pack<T, Lanes>* totals;
  I64 outer, length, inner, count, combine;
  ErrorWord* error;
  U64 site;

  // `combine` is a Combine.
  __device__ T combined(T old, T update) const {
    switch (combine) {
      case 1: return add(old, update);
      case 2: return multiply(old, update);
      case 3: return maximum(old, update);
      case 4: return minimum(old, update);
      default: return update;
    }
  }

  __device__ void run() const {
    EACH_ITEM(Index, i, outer * count * inner) {
      const Index within = i % Index(inner);
      const Index line = i / Index(inner) / Index(count);
      const Index first = i / Index(inner) % Index(count);
      const I64 position = positions[order[first]];
      if (first > 0 && positions[order[first - 1]] == position) continue;
      if (position == length) {
        if (line == 0 && within == 0) error->report(site, indices[order[first]], length);
        continue;
      }
      Pack<T, Lanes>& element = target[(line * length + position) * inner + within];
      Pack<T, Lanes> value = element;
      const auto is_own = [&](I64 update) { return update < count && positions[order[update]] == position; };
      for (I64 next = first; is_own(next); ++next) {
        const Pack<T, Lanes>* source = updates + (line * count + order[next]) * inner;
        if constexpr (Stretch > 0) {
          if (next % Stretch == 0 && is_own(next + Stretch - 1)) {
            source = totals + (line * (count / Stretch) + next / Stretch) * inner;
            next += Stretch - 1;
          }
        }
        const Pack<T, Lanes> update = source[within];
        UNROLLED for (int l = 0; l < Lanes; ++l) value.lane[l] = combined(value.lane[l], update.lane[l]);
      }
      element = value;
    }
  }
};

template <typename T>
struct Search {
  const T* sorted;
  const T* values;
  I64* output;
  I64 sorted_per_row, values_per_row, value_count;

  __device__ void run() const {
    EACH_ITEM(I64, i, value_count) {
      const T* row = sorted + i / values_per_row * sorted_per_row;
      I64 low = 0;
      I64 high = sorted_per_row;
      while (low < high) {
        const I64 middle = low + (high - low) / 2;
        if (values[i] == values[i] && !(row[middle] <= values[i])) {  // NaN is the largest.
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      output[i] = low;
    }
  }
};
