// ND4J makes thousands of small calls for each step of training, and nearly all repeat an earlier one. So each thread
// keeps its recent calls by their words, and a repeated one is neither parsed nor bound again.
#include <boost/container_hash/hash.hpp>
#include <cstring>

#include "bindings/c/nd4j_call.h"
#include "libnd4j/memory/caches.h"
#include "libnd4j/threads.h"

using namespace ndg::core;

namespace {

constexpr size_t kMaxCalls = 2048;
constexpr size_t kMaxCallsOfOneKey = 16;

struct Key {
  Key(const ndg_nd4j_call& given, size_t array_count) {
    words = {given.family, given.number, static_cast<int64_t>(given.input_count), static_cast<int64_t>(array_count)};
    span_of(given.buffers, array_count, "buffers");
    span_of(given.buffer_sizes, array_count, "buffer_sizes");
    for (const int64_t* record : span_of(given.shape_infos, array_count, "shape_infos"))
      words.insert(words.end(), record, record + ShapeInfo::length_for(*non_null(record, "shape_infos")));
    add(span_of(given.iargs, given.iarg_count, "iargs"));
    add(span_of(given.targs, given.targ_count, "targs"));
    add(span_of(given.bargs, given.barg_count, "bargs"));
    add(span_of(given.dargs, given.darg_count, "dargs"));
  }

  template <typename T>
  void add(std::span<const T> list) {
    words.push_back(std::ssize(list));
    for (const T each : list) {
      if constexpr (std::is_integral_v<T>) {
        words.push_back(each);
      } else {
        words.push_back(std::bit_cast<int64_t>(each));
      }
    }
  }

  bool operator==(const Key&) const = default;
  friend size_t hash_value(const Key& key) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.words.data()), key.words.size() * 8});
  }

  SmallVector<int64_t, 48> words;
};

// Holds what a call was prepared for beside its key: the values that it read, and how its arrays overlap.
class Conditions {
 public:
  Conditions(const ndg_nd4j_call& given, const BoundNd4jCall& bound) : arrays_read_(bound.arrays_read()) {
    for (const View& array : bound.arrays()) {
      const int64_t element_size = size_of(array.dtype);
      needs_.push_back({static_cast<size_t>(extent_of(array.shape, array.strides).end * element_size),
                        static_cast<uintptr_t>(element_size - 1)});
    }
    for (const int index : arrays_read_) contents_ += bytes_of(given, index);
    overlaps_ = overlaps_in(given);
  }

  bool hold_for(const ndg_nd4j_call& given) const {
    for (size_t i = 0; i < needs_.size(); ++i) {
      const bool fits = given.buffers[i] != nullptr && given.buffer_sizes[i] >= needs_[i].bytes &&
                        (address_of(given, i) & needs_[i].misalignment) == 0;
      if (!fits && needs_[i].bytes > 0) return false;
    }
    for (std::string_view rest = contents_; const int index : arrays_read_) {
      if (!rest.starts_with(bytes_of(given, index))) return false;
      rest.remove_prefix(needs_[index].bytes);
    }
    return overlaps_in(given) == overlaps_;
  }

 private:
  struct Need {
    size_t bytes;
    uintptr_t misalignment;
  };
  // This is an input, an output that overlaps it, and whether they start at one address.
  using Overlaps = SmallVector<std::tuple<size_t, size_t, bool>, 4>;

  static uintptr_t address_of(const ndg_nd4j_call& given, size_t index) {
    return reinterpret_cast<uintptr_t>(given.buffers[index]);
  }

  std::string_view bytes_of(const ndg_nd4j_call& given, size_t index) const {
    return {static_cast<const char*>(given.buffers[index]), needs_[index].bytes};
  }

  Overlaps overlaps_in(const ndg_nd4j_call& given) const {
    Overlaps found;
    for (size_t output = given.input_count; output < needs_.size(); ++output) {
      for (size_t input = 0; input < given.input_count; ++input) {
        const uintptr_t read = address_of(given, input);
        const uintptr_t written = address_of(given, output);
        if (std::max(read, written) < std::min(read + needs_[input].bytes, written + needs_[output].bytes))
          found.emplace_back(input, output, read == written);
      }
    }
    return found;
  }

  SmallVector<Need, 4> needs_;
  SmallVector<int> arrays_read_;
  std::string contents_;
  Overlaps overlaps_;
};

struct PreparedRun {
  Conditions conditions;
  const OpDecl* op;
  SmallVector<int> operands;
  DirectCall run;
};

struct KnownShapes {
  Conditions conditions;
  std::vector<int64_t> words;
};

template <typename Item>
struct Recent : LruCache<Key, const Item, NoMutex> {
  Recent() : LruCache<Key, const Item, NoMutex>(kMaxCalls, kMaxCallsOfOneKey) {}

  static std::shared_ptr<const Item> find_for(const Key& key, const ndg_nd4j_call& given) {
    return thread_cache<Recent>().find(key, [&](const Item& each) { return each.conditions.hold_for(given); });
  }
};

template <typename Action>
auto naming(const OpDecl& op, const Action& action) {
  return with_context([&] { return op.name; }, action);
}

bool has_text(const BoundNd4jCall& bound) { return std::ranges::count(bound.arrays(), DType::Utf8, &View::dtype) > 0; }

void run(const ndg_nd4j_call& given) {
  Key key(given, given.input_count + given.output_count);
  std::shared_ptr<const PreparedRun> prepared = Recent<PreparedRun>::find_for(key, given);
  if (!prepared) {
    const BoundNd4jCall bound(given, true);
    if (!can_run_directly(bound.call()) || has_text(bound) || given.output_count == 0)
      return naming(bound.op(), [&] { bound.store(bound.run_eagerly()); });
    prepared = std::make_shared<PreparedRun>(Conditions(given, bound), &bound.op(), bound.operands(),
                                             naming(bound.op(), [&] { return bound.prepare(); }));
    thread_cache<Recent<PreparedRun>>().add(std::move(key), prepared);
  }
  SmallVector<std::byte*, 8> addresses;
  for (const int operand : prepared->operands) addresses.push_back(static_cast<std::byte*>(given.buffers[operand]));
  naming(*prepared->op, [&] { prepared->run(addresses.data()); });
}

std::vector<int64_t> output_shapes(const ndg_nd4j_call& given) {
  Key key(given, given.input_count);
  if (const auto known = Recent<KnownShapes>::find_for(key, given)) return known->words;
  const BoundNd4jCall bound(given, false);
  return naming(bound.op(), [&] {
    const bool is_effect = bound.op().behaviour == Behaviour::Effect;
    if (is_effect || (can_run_directly(bound.call()) && !has_text(bound))) {
      std::vector<int64_t> words = describe_results(given, result_types(bound.call()), {});
      if (!is_effect)
        thread_cache<Recent<KnownShapes>>().add(std::move(key),
                                                std::make_shared<KnownShapes>(Conditions(given, bound), words));
      return words;
    }
    const Values results = bound.run_eagerly();
    Types types;
    for (const Value& result : results) types.push_back(type_of(result.dense()));
    return describe_results(given, types, results);
  });
}

// Runs the action with the call's random state, and returns the state that it leaves.
template <typename Action>
Draw with_random_state(const ndg_nd4j_call& given, const Action& action) {
  const ThreadLimit limit(0);
  if (given.random_state == nullptr) return action(), Draw();
  const OwnDraws draws({Generator::Nd4j, given.random_state[0], given.random_state[1]});
  action();
  return OwnDraws::next();
}

thread_local std::vector<int64_t> latest_shapes;

}  // namespace

ndg_status ndg_nd4j_run(const ndg_nd4j_call* call) {
  return status_of([&] {
    const ndg_nd4j_call& given = sized(call, "call");
    const Draw next = with_random_state(given, [&] { run(given); });
    if (given.random_state == nullptr) return;
    given.random_state[0] = next.seed;
    given.random_state[1] = next.counter;
  });
}

ndg_status ndg_nd4j_output_shapes(const ndg_nd4j_call* call, const int64_t** words, size_t* count) {
  return status_of([&] {
    const ndg_nd4j_call& given = sized(call, "call");
    non_null(words, "words");
    non_null(count, "count");
    with_random_state(given, [&] { latest_shapes = output_shapes(given); });
    *words = latest_shapes.data();
    *count = latest_shapes.size();
  });
}
