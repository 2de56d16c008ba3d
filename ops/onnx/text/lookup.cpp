// These turn strings, or other keys, into integers that the core can work with.
#include <bit>
#include <numeric>
#include <unordered_map>

#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

Types same_shape_of_integers(const Call& call) { return {{DType::Int64, call.input(0).shape}}; }

void rank(const Operands& on, const Call& call) {
  const Texts texts(on, call, 0);
  Pieces sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  std::ranges::transform(texts, on.outputs[0].as<int64_t>(), [&](std::string_view text) {
    return std::ranges::lower_bound(sorted, text) - sorted.begin();
  });
}

// Equal numbers have equal keys, as do all NaNs.
std::vector<int64_t> keys_of(const View& numbers, bool are_floats) {
  const DenseInput dense(Device::cpu(), numbers, are_floats ? DType::Float64 : DType::Int64);
  if (!are_floats) return {dense.as<int64_t>(), dense.as<int64_t>() + dense.count()};
  std::vector<int64_t> keys(dense.count());
  std::transform(dense.as<double>(), dense.as<double>() + dense.count(), keys.begin(), [](double number) {
    return std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number);
  });
  return keys;
}

struct Table {
  explicit Table(const Call& call) {
    const auto fill = [&](auto& map, const auto& keys) {
      for (int64_t index = 0; index < std::ssize(keys); ++index) {
        if (const auto [entry, is_new] = map.try_emplace(keys[index], index); call.flag("last_wins"))
          entry->second = index;
      }
    };
    const NDArray& keys = call.array("keys");
    keys.dtype() == DType::Utf8 ? fill(texts, texts_in(call, "keys"))
                                : fill(numbers, keys_of(ArrayAccess::read(keys), is_floating(keys.dtype())));
    if (is_floating(keys.dtype()) && !call.flag("matches_nan")) numbers.erase(-1);
  }

  std::unordered_map<std::string_view, int64_t> texts;
  std::unordered_map<int64_t, int64_t> numbers;
};

void find_keys(const Operands& on, const Call& call) {
  const Table& table = call.shared_array("keys").prepared([&] { return Table(call); });
  const auto find_all = [&](const auto& map, const auto& keys) {
    std::ranges::transform(keys, on.outputs[0].as<int64_t>(), [&](const auto& key) {
      const auto found = map.find(key);
      return found != map.end() ? found->second : -1;
    });
  };
  const DType dtype = call.array("keys").dtype();
  if (dtype == DType::Utf8) return find_all(table.texts, Texts(on, call, 0));
  require(on.inputs[0].dtype != DType::Utf8 && is_floating(on.inputs[0].dtype) == is_floating(dtype),
          "input 'X': expected {}, as the keys are, got {}", dtype, on.inputs[0].dtype);
  find_all(table.numbers, keys_of(on.inputs[0], is_floating(dtype)));
}

}  // namespace

Var look_up(const Var& x, const Call& call, std::string_view keys, bool last_wins, bool matches_nan) {
  return invoke_onnx(x.builder(), "(look up)", {x},
                     {{"keys", call.get(keys)}, {"last_wins", last_wins}, {"matches_nan", matches_nan}});
}

void declare_lookup(Registry& registry) {
  declare(registry, "(rank texts)", "For each string, how many of the others come before it in the order of bytes.",
          "X")
      .kernel({.infer = same_shape_of_integers, .run = rank, .is_host_work = true})
      .sample({SampleInput{{3, 5}, 0, 9, DType::Utf8}});
  declare(registry, "(look up)", "The index of each element among the keys, or -1.", "X",
          {attr::array("keys"), attr::flag("last_wins"), attr::flag("matches_nan")})
      .kernel({.infer = same_shape_of_integers, .run = find_keys, .is_host_work = true})
      .sample({int64s({3, 5}, 0, 4)}, {{"keys", Axes{3, 1}}});
}

}  // namespace ndg::core::onnx
