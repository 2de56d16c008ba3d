#include "checks/samples.h"

#include "ops/dialects.h"

namespace ndg::core::checks {
namespace {

NDArray drawn(const SampleInput& input, DType dtype, unsigned seed) {
  NDArray array = random_array(dtype, input.shape, input.low, input.high, seed);
  if (input.diagonal == 0 || array.rank() < 2) return array;
  const int64_t columns = input.shape.back();
  const int64_t rows = input.shape[array.rank() - 2];
  std::vector<double> elements = elements_of(array);
  for (int64_t i = 0; i < std::ssize(elements); ++i)
    elements[i] += i % columns == i / columns % rows ? input.diagonal : 0;
  return array_of(dtype, input.shape, std::move(elements));
}

}  // namespace

void restart_generator() { set_seed(2026, Generator::Philox); }

Values SampleCall::run(const RunOptions& options, const Values& outputs) const {
  restart_generator();
  return run_op(*op, inputs, Attributes(op->attribute_specs, attributes), options, outputs);
}

bool SampleCall::sizes_depend_on_data() const {
  return op->sizes_depend_on_data(Attributes(op->attribute_specs, attributes), inputs.size());
}

SampleCall SampleCall::in_layout(Layout layout) const {
  SampleCall moved = *this;
  for (Value& input : moved.inputs) {
    if (input.is_present()) input = laid_out(input.dense(), layout);
  }
  return moved;
}

SampleCall make_call(const OpDecl& op, const Sample& sample, DType dtype) {
  SampleCall call{&op, {}, sample.attributes};
  for (unsigned seed = 1; const std::optional<SampleInput>& input : sample.inputs)
    call.inputs.push_back(input ? drawn(*input, input->dtype.value_or(dtype), seed++) : Value());
  return call;
}

std::vector<DType> dtypes_of(const OpDecl& op, const Sample& sample) {
  std::vector<DType> dtypes(kAllDTypes.begin(), kAllDTypes.end());
  // The samples' numbers and tolerances need more bits than these have.
  std::erase_if(dtypes, is_storage_only);
  // A dialect's op declares no types for its inputs, and leaves the check to the core ops that it calls.
  if (is_of_dialect(op)) std::erase_if(dtypes, [](DType dtype) { return !is_floating(dtype); });
  bool any_is_free = false;
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    const std::optional<SampleInput>& input = sample.inputs[i];
    if (!input || input->dtype) continue;
    any_is_free = true;
    std::erase_if(dtypes, [&](DType dtype) {
      return !accepts(op.input_specs[std::min(i, op.input_specs.size() - 1)].types, dtype);
    });
  }
  return any_is_free ? dtypes : std::vector{DType::Float32};
}

SampleCall make_call(const OpDecl& op, const Sample& sample) {
  const std::vector<DType> dtypes = dtypes_of(op, sample);
  return make_call(op, sample, std::ranges::count(dtypes, DType::Float32) > 0 ? DType::Float32 : dtypes.front());
}

Vars inputs_on(Builder& builder, const SampleCall& call) {
  Vars inputs;
  for (const Value& input : call.inputs)
    inputs.push_back(input.is_present() ? builder.input(type_of(input.dense())) : Var());
  return inputs;
}

}  // namespace ndg::core::checks
