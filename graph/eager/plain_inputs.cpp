#include "graph/eager/plain_inputs.h"

#include <algorithm>
#include <optional>
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {

const InputSpec* spec_of(const OpDecl& op, const Binding& binding, size_t given) {
  const auto operand = std::ranges::find(binding.operands, static_cast<int>(given));
  if (operand == binding.operands.end() || op.input_specs.empty()) return nullptr;
  return &op.input_specs[std::min<size_t>(operand - binding.operands.begin(), op.input_specs.size() - 1)];
}

bool takes_data(const OpDecl& op, const Binding& binding, size_t given) {
  const auto is_for_integers = [](const InputSpec& spec) { return spec.types == TypeSet::Integer; };
  const InputSpec* spec = spec_of(op, binding, given);
  return spec != nullptr && (!is_for_integers(*spec) || std::ranges::all_of(op.input_specs, is_for_integers));
}

NDArray scalar_for(const OpDecl& op, const Scalar& number, DType dtype) {
  // A view or a list could hand the array to a caller who writes to it.
  if (op.behaviour == Behaviour::View || op.is_beyond_arrays()) return array_of_scalars({number}, dtype, {});

  constexpr size_t kMaxScalars = 128;
  thread_local LruCache<std::pair<uint64_t, DType>, NDArray, NoMutex> scalars(kMaxScalars);
  const std::pair key(number.bits(dtype), dtype);
  if (const std::shared_ptr<NDArray> known = scalars.find(key)) return *known;
  return *scalars.add(key, std::make_shared<NDArray>(array_of_scalars({number}, dtype, {})));
}

}  // namespace ndg::core
