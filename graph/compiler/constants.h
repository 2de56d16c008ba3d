// What a model's plans share: the results of constant folding, and packed weights.
#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "ir/op_decl.h"

namespace ndg::core {

// Equal for small arrays with equal elements, and for views of the same elements.
std::string identity_of(const NDArray& constant);

// A weight is resident once. A large folded value is computed only when it is read, and one that has been packed, or
// read to compute another, gives up its memory until it is read again.
class Constants {
 public:
  // For a pure op or a view, of fixed sizes.
  Values fold(const Call& call, const Values& inputs, const Types& outputs);
  // Plans keep the results that they use. It does nothing while another thread packs.
  void forget_folded();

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
    std::function<void(const View&)> unpack;  // Empty if something is lost in packing.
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
  // Nothing if the result is better computed now.
  std::optional<NDArray> deferred(const Call& call, const Values& inputs, const Types& outputs);
  void forget();  // For both, the caller holds the mutex.

  std::mutex mutex_;
  std::unordered_map<std::string, Folded> folded_;
  size_t folded_bytes_ = 0;
  std::unordered_map<const DataBuffer*, int> deferred_depth_;
  std::unordered_map<std::string, PackedEntry> packed_;
};

}  // namespace ndg::core
