#include "ir/call.h"

#include <algorithm>

#include "ir/op_decl.h"
#include "libnd4j/error.h"

namespace ndg::core {

Call::Call(const OpDecl& op, InputTypes inputs, Attributes attributes)
    : Attributes(std::move(attributes)), op_(op), inputs_(std::move(inputs)) {
  const std::vector<InputSpec>& specs = op.input_specs;
  while (!inputs_.empty() && !inputs_.back() && !op.is_variadic()) inputs_.pop_back();
  require(op.is_variadic() || inputs_.size() <= specs.size(), "expected at most {} inputs, got {}", specs.size(),
          inputs_.size());
  for (size_t i = 0; i < std::max(specs.size(), inputs_.size()); ++i) {
    const InputSpec& spec = specs[std::min(i, specs.size() - 1)];
    if (!has_input(i)) {
      if (spec.arity != Arity::Optional) fail(Status::InvalidArgument, "{} is missing", input_name(i));
    } else if (!accepts(spec.types, input(i).dtype)) {
      fail(Status::InvalidArgument, "{}: expected {}, got {}{}", input_name(i), spec.types, input(i).dtype,
           is_storage_only(input(i).dtype) ? ", which only stores values and must be cast first" : "");
    }
  }
  check_required();
}

std::string Call::input_name(size_t index) const {
  const std::vector<InputSpec>& specs = op_.input_specs;
  if (!op_.is_variadic() || index + 1 < specs.size()) return fmt::format("input '{}'", specs[index].name);
  return fmt::format("input '{}[{}]'", specs.back().name, index + 1 - specs.size());
}

DType Call::common_dtype() const {
  DType common = input(0).dtype;
  for (const std::optional<Type>& type : inputs_) {
    if (type) common = promote(common, type->dtype);
  }
  return common;
}

void Call::expect_rank(size_t index, int64_t rank) const {
  if (input(index).rank() == rank) return;
  fail(Status::InvalidArgument, "{}: expected rank {}, got the shape {}", input_name(index), rank, input(index).shape);
}

void Call::expect_rank_from(size_t index, int64_t lowest) const {
  if (input(index).rank() >= lowest) return;
  fail(Status::InvalidArgument, "{}: expected rank {} or more, got the shape {}", input_name(index), lowest,
       input(index).shape);
}

void Call::expect_shape(size_t index, const Dims& shape) const {
  if (input(index).shape == shape) return;
  fail(Status::InvalidArgument, "{}: expected the shape {}, got {}", input_name(index), shape, input(index).shape);
}

void Call::expect_broadcast_to(size_t index, const Dims& shape) const {
  const Dims& own = input(index).shape;
  const auto stretches = [](const Dim& from, const Dim& to) { return from.is(1) || from == to || from == 1; };
  if (own.size() <= shape.size() && std::equal(own.rbegin(), own.rend(), shape.rbegin(), stretches)) return;
  fail(Status::InvalidArgument, "{}: expected a shape that broadcasts to {}, got {}", input_name(index), shape, own);
}

}  // namespace ndg::core
