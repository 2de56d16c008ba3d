// A model's plans share the results of constant folding, and prepacked weights.
#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "ir/op_decl.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {

// The text is equal for small arrays with equal elements, and for views of the same elements.
std::string identity_of(const NDArray& constant);

// A weight is resident once. A large folded value is computed only when it is read, and one that has been packed, or
// read to compute another, gives up its memory until it is read again.
class Constants {
 public:
  // The op is pure or a view, and its sizes are fixed.
  Values fold(const Call& call, const Values& inputs, const Types& outputs);
  // Plans keep the results that they use.
  void forget_folded() { folded_.clear(); }

  // This is the call whose folded result a constant is a view of. The result is dense, in C order.
  struct Origin {
    const OpDecl* op;
    Attributes attributes;
    Values inputs;
    Shape shape;
  };
  // Only the calls that widen small weights are remembered: dequantize, and a cast from a half type to float32.
  std::optional<Origin> origin_of(const NDArray& constant);

  // A Packed is made from an array, and can unpack(view) again. `form` tells apart its ways of packing one array.
  template <typename Packed, typename... Arguments>
  std::shared_ptr<const Packed> packed(const NDArray& weights, std::string_view form, const Arguments&... arguments) {
    const auto pack = [&]() -> Packing {
      const auto result = std::make_shared<const Packed>(weights, arguments...);
      if constexpr (requires(View view) { result->unpack(view); })
        return {result, [result](const View& to) { result->unpack(to); }};
      return {result, {}};
    };
    return std::static_pointer_cast<const Packed>(find_or_pack(weights, form, pack));
  }

 private:
  struct Packing {
    std::shared_ptr<const void> packed;
    std::function<void(const View&)> unpack;  // It is empty if something is lost in packing.
  };

  struct Folded {
    Values inputs;  // They are kept so that their identities are not reused.
    Values results;
  };

  struct PackedEntry {
    std::weak_ptr<DataBuffer> source;
    std::weak_ptr<const void> packed;
  };

  std::shared_ptr<const void> find_or_pack(const NDArray& weights, std::string_view form,
                                           const std::function<Packing()>& pack);
  void remember_origin(const Call& call, const Values& inputs, const NDArray& result);
  // Returns nothing if the result is better computed now.
  std::optional<NDArray> deferred(const Call& call, const Values& inputs, const Types& outputs);

  // Plans for ever new shapes can bring ever new constants, so this is bounded, in bytes.
  LruCache<std::string, Folded> folded_{64 << 20};
  std::mutex mutex_;
  std::unordered_map<const DataBuffer*, int> deferred_depth_;
  std::unordered_map<std::string, PackedEntry> packed_;
  size_t packed_before_sweep_ = 0;
  std::unordered_map<const DataBuffer*, std::pair<std::weak_ptr<DataBuffer>, Origin>> origins_;
  size_t origins_before_sweep_ = 0;
};

}  // namespace ndg::core
