// NVRTC compiles these after the scalar headers. Each struct is a kernel, and its fields are the words that
// indexing.cpp passes.

constexpr int kBlock = 256;

#define EACH_ITEM(i, count) \
  for (I64 i = I64(blockIdx.x) * kBlock + threadIdx.x; i < (count); i += I64(gridDim.x) * kBlock)

struct ErrorWord {
  unsigned long long site;
  I64 index;
  I64 size;

  __device__ void report(U64 own_site, I64 bad_index, I64 axis_size) {
    if (atomicCAS(&site, 0, own_site) != 0) return;
    index = bad_index;
    size = axis_size;
  }
};

template <typename Word>
struct Take {
  const Word* source;
  const I64* indices;
  Word* output;
  I64 outer, length, inner, index_count;
  ErrorWord* error;
  U64 site;

  __device__ void run() const {
    EACH_ITEM(i, outer * index_count * inner) {
      const I64 slice = i / inner;
      const I64 index = indices[slice % index_count];
      if (index >= -length && index < length) {
        output[i] = source[(slice / index_count * length + (index < 0 ? index + length : index)) * inner + i % inner];
        continue;
      }
      output[i] = Word{};
      // The word is across the bus, so only the first line reports.
      if (i % inner == 0 && slice < index_count) error->report(site, index, length);
    }
  }
};

template <typename T>
struct Put {
  T* target;
  const I64* places;
  const I64* order;
  const T* updates;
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
    EACH_ITEM(i, outer * count * inner) {
      const I64 line = i / inner / count;
      const I64 first = i / inner % count;
      const I64 place = places[order[first]];
      if (first > 0 && places[order[first - 1]] == place) continue;
      if (place < 0 || place >= length) {
        if (line == 0 && i % inner == 0) error->report(site, place, length);
        continue;
      }
      T& element = target[(line * length + place) * inner + i % inner];
      T value = element;
      for (I64 next = first; next < count && places[order[next]] == place; ++next)
        value = combined(value, updates[(line * count + order[next]) * inner + i % inner]);
      element = value;
    }
  }
};

// One pass of a merge sort. Each element of a sorted run finds its place in the neighbouring run by bisection.
template <typename T>
struct Merge {
  const T* keys;
  const I64* from;
  I64* to;
  I64 rows, length, width, descending;

  __device__ void run() const {
    EACH_ITEM(i, rows * length) {
      const I64 row = i - i % length;
      const I64 own_run = i % length / width;
      const I64 start = minimum<I64>((own_run ^ 1) * width, length);
      I64 low = start;
      I64 high = minimum<I64>(start + width, length);
      while (low < high) {
        const I64 middle = low + (high - low) / 2;
        const I64 other = from[row + middle];
        if (comes_first(keys[row + other], other, keys[row + from[i]], from[i], descending != 0)) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      to[i - own_run % 2 * width + (low - start)] = from[i];
    }
  }
};

template <typename T, typename Total>
struct Scan {
  const T* source;
  T* output;
  I64 outer, length, inner, exclusive, block_per_line;

  __device__ void run() const {
    if (block_per_line == 0) {
      EACH_ITEM(line, outer * inner) scan_alone(start_of(line));
    } else {
      for (I64 line = blockIdx.x; line < outer * inner; line += gridDim.x) scan_together(start_of(line));
    }
  }

  __device__ I64 start_of(I64 line) const { return line / inner * length * inner + line % inner; }

  __device__ void scan_alone(I64 start) const {
    Total total = 0;
    for (I64 at = start; at < start + length * inner; at += inner) {
      const Total next = add<Total>(total, source[at]);
      output[at] = T(exclusive != 0 ? total : next);
      total = next;
    }
  }

  __device__ void scan_together(I64 start) const {
    __shared__ Total of_warps[kBlock / 32];
    const int lane = threadIdx.x % 32;
    Total carried = 0;
    for (I64 step = threadIdx.x; step - threadIdx.x < length; step += kBlock) {
      Total through = step < length ? Total(source[start + step * inner]) : Total(0);
      for (int distance = 1; distance < 32; distance *= 2) {
        const Total earlier = __shfl_up_sync(~0U, through, distance);
        if (lane >= distance) through = add(earlier, through);
      }
      const Total previous = __shfl_up_sync(~0U, through, 1);
      __syncthreads();
      if (lane == 31) of_warps[threadIdx.x / 32] = through;
      __syncthreads();
      Total before_warp = carried;
      for (int warp = 0; warp < kBlock / 32; ++warp) {
        if (warp == threadIdx.x / 32) before_warp = carried;
        carried = add(carried, of_warps[warp]);
      }
      const Total in_warp = exclusive == 0 ? through : lane > 0 ? previous : Total(0);
      if (step < length) output[start + step * inner] = T(add(before_warp, in_warp));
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
    EACH_ITEM(i, value_count) {
      const T* row = sorted + i / values_per_row * sorted_per_row;
      I64 low = 0;
      I64 high = sorted_per_row;
      while (low < high) {
        const I64 middle = low + (high - low) / 2;
        if (values[i] < row[middle]) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      output[i] = low;
    }
  }
};
