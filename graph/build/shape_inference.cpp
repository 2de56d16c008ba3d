#include "graph/build/shape_inference.h"

#include <algorithm>
#include <set>

#include "graph/custom/user_ops.h"
#include "graph/eager/dispatch.h"
#include "ir/builder.h"
#include "ir/op_decl.h"
#include "loops/loops.h"
#include "ops/dialects.h"

namespace ndg::core {
namespace {

// This size is larger than any window, and has many divisors.
constexpr int64_t kUsualSize = 5040;
constexpr int kMaxRetries = 4;

size_t count_free_sizes(const InputTypes& inputs) {
  size_t count = 0;
  for (const std::optional<Type>& type : inputs)
    count += std::ranges::count_if(type ? type->shape : Dims(), [](const Dim& size) { return size.is(kAnySize); });
  return count;
}

// A probe is one trace of a call, with a number for each of the sizes that may vary.
class Probe {
 public:
  Probe(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes, int64_t size)
      : Probe(op, inputs, attributes, std::vector<int64_t>(count_free_sizes(inputs), size)) {}

  Probe(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes, std::vector<int64_t> sizes) {
    try {
      Builder builder;
      Vars vars;
      for (auto next = sizes.begin(); std::optional<Type> type : inputs) {
        for (size_t axis = 0; type && axis < type->shape.size(); ++axis) {
          if (type->shape[axis].is(kAnySize)) type->shape[axis] = sizes_.new_symbol(*next++);
        }
        vars.push_back(type ? builder.input(*type) : Var());
      }
      const Vars traced = builder.call(op, vars, attributes);
      for (int64_t& size : sizes) size *= 2;
      const bool is_general = serves(sizes);
      for (const Var& result : traced) {
        Dims shape = result.shape();
        for (Dim& each : shape) each = each.current();
        exact_results.push_back({.dtype = result.dtype(), .shape = shape});
        shape = result.shape();
        for (Dim& each : shape) each = each.is_fixed() && is_general ? each.current() : kAnySize;
        results.push_back({.dtype = result.dtype(), .shape = shape});
      }
    } catch (const Error& failure) {
      error = failure;
    }
  }

  // Says whether the trace would have gone the same way.
  bool serves(const std::vector<int64_t>& sizes) const { return sizes_.bind(sizes).has_value(); }

  std::vector<ValueInfo> results;
  std::vector<ValueInfo> exact_results;  // These hold only for this one size.
  std::optional<Error> error;

 private:
  SizeTrace sizes_;
};

// A user's code sees only numbers, so all that can be done is to compare its answers for several sizes.
std::vector<ValueInfo> infer_by_comparing(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes) {
  std::set<int64_t> sizes = {1, 2, kUsualSize};
  for (const std::optional<Type>& type : inputs) {
    for (const Dim& size : type ? type->shape : Dims()) sizes.insert(size.current());
  }
  if (sizes.erase(kAnySize) == 0) sizes = {1};
  std::vector<std::vector<ValueInfo>> answers;
  std::vector<Error> errors;
  for (const int64_t size : sizes) {
    Probe probe(op, inputs, attributes, size);
    probe.error ? void(errors.push_back(*probe.error)) : void(answers.push_back(std::move(probe.exact_results)));
  }
  const auto is_as_first = [&](const Error& error) { return std::string_view(error.what()) == errors.front().what(); };
  if (answers.empty() && std::ranges::all_of(errors, is_as_first)) throw Error(errors.front());
  if (answers.empty()) return {};
  std::vector<ValueInfo> results = answers.back();
  for (size_t i = 0; i < results.size(); ++i) {
    if (answers.size() == 1 && sizes.size() > 1) std::ranges::fill(*results[i].shape, kAnySize);
    for (const std::vector<ValueInfo>& other : answers)
      results[i] = either(results[i], i < other.size() ? other[i] : ValueInfo());
  }
  return results;
}

// One size that may vary can have to be a multiple of another, as in a reshape to another array's shape.
std::optional<std::vector<ValueInfo>> infer_from_unequal_sizes(const Probe& equal, const OpDecl& op,
                                                               const InputTypes& inputs, const Attributes& attributes) {
  constexpr int64_t kMaxFactor = 256;
  constexpr size_t kMaxFreeSizes = 16;
  const size_t count = count_free_sizes(inputs);
  for (size_t larger = 0; larger < count && count <= kMaxFreeSizes; ++larger) {
    std::vector<int64_t> sizes(count, kUsualSize);
    for (int retries = 0; retries < kMaxRetries && (sizes[larger] += kUsualSize) <= kMaxFactor * kUsualSize;) {
      if (equal.serves(sizes)) continue;
      if (const Probe retry(op, inputs, attributes, sizes); !retry.error) return retry.results;
      ++retries;
    }
  }
  return std::nullopt;
}

std::vector<ValueInfo> infer_from_shapes(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes) {
  if (user_op_behind(op) != nullptr) return infer_by_comparing(op, inputs, attributes);
  const UnknownSizes hidden;
  const Probe first(op, inputs, attributes, kUsualSize);
  if (!first.error) return first.results;
  std::vector<int64_t> others;
  for (const std::optional<Type>& type : inputs) {
    for (const Dim& size : type ? type->shape : Dims()) others.push_back(std::max<int64_t>(size.current(), 1));
  }
  for (int64_t size = 1; size < kUsualSize; ++size) others.push_back(size);
  const size_t count = count_free_sizes(inputs);
  int retries = 0;
  for (const int64_t size : others) {
    if (first.serves(std::vector<int64_t>(count, size))) continue;
    if (const Probe retry(op, inputs, attributes, size); !retry.error) return retry.results;
    if (++retries == kMaxRetries) break;
  }
  if (retries > 0) return {};
  if (std::optional<std::vector<ValueInfo>> results = infer_from_unequal_sizes(first, op, inputs, attributes))
    return *std::move(results);
  throw Error(*first.error);
}

// A dialect's samples say nothing about other calls. SystemML's `<`, for one, gives float64 for matrices and bool for
// scalars.
std::span<const Sample> typical_samples(const OpDecl& op) {
  return is_of_dialect(op) ? std::span<const Sample>() : std::span<const Sample>(op.samples);
}

InputTypes with_shapes_of(const Sample& sample, InputTypes inputs, bool lends_sizes) {
  for (size_t i = 0; i < inputs.size() && !sample.inputs.empty(); ++i) {
    const std::optional<SampleInput>& model = sample.inputs[std::min(i, sample.inputs.size() - 1)];
    std::optional<Type>& input = inputs[i];
    if (input && model) input->shape = lends_sizes ? to_dims(model->shape) : Dims(model->shape.size(), kAnySize);
  }
  return inputs;
}

// Returns the sample's attributes, but for those that may decide the results' dtypes and number. It returns nothing if
// the sample sets such a dtype and the call does not.
std::optional<Attributes> with_attributes_of(const Sample& sample, const Attributes& own) {
  Attributes lent(own.specs(), sample.attributes);
  for (size_t i = 0; i < own.specs().size(); ++i) {
    const AttributeSpec& spec = own.specs()[i];
    if (spec.type == AttributeType::DType && !own.has(spec.name) && lent.has(spec.name)) return std::nullopt;
    if (spec.type == AttributeType::DType || spec.type == AttributeType::Flag) lent.set(i, own.get(spec.name));
  }
  return lent;
}

// The op's samples lend their ranks, or else their shapes and attributes, which leaves the results' dtypes.
std::vector<ValueInfo> infer_from_samples(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes) {
  for (const bool lends_all : {false, true}) {
    for (const Sample& sample : typical_samples(op)) {
      const std::optional<Attributes> settings = lends_all ? with_attributes_of(sample, attributes) : attributes;
      if (!settings) continue;
      Probe probe(op, with_shapes_of(sample, inputs, lends_all), *settings, kUsualSize);
      for (ValueInfo& result : probe.results) result.shape.reset();
      if (!probe.error) return std::move(probe.results);
    }
  }
  return {};
}

// This is for an op that cannot be traced. Zeros of these types show the results' dtypes and ranks.
std::vector<ValueInfo> infer_by_running(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes,
                                        bool has_ranks) {
  std::vector<ValueInfo> results;
  try {
    Values zeros;
    for (const std::optional<Type>& type : inputs) {
      zeros.push_back(type ? NDArray(type->dtype, to_shape(type->shape)) : Value());
      if (!type) continue;
      const ArrayAccess elements = ArrayAccess::write(zeros.back().dense());
      if (type->dtype == DType::Utf8) std::fill_n(elements.as<std::string>(), elements.count(), "0");
      if (type->dtype != DType::Utf8) fill(Device::cpu(), elements, 0);
    }
    for (const Value& result : run_op(op, zeros, attributes, {Device::cpu()})) {
      results.push_back({.dtype = result.dtype()});
      if (has_ranks) results.back().shape.emplace(result.shape().size(), kAnySize);
    }
  } catch (const Error&) {
    return {};
  }
  return results;
}

// The op runs with sizes of 1, or else with those of a sample.
std::vector<ValueInfo> infer_without_tracing(const OpDecl& op, const InputTypes& inputs, const Attributes& attributes,
                                             bool has_ranks) {
  InputTypes small = inputs;
  for (std::optional<Type>& type : small) {
    if (type) std::ranges::fill(type->shape, 1);
  }
  std::vector<ValueInfo> results = infer_by_running(op, small, attributes, has_ranks);
  if (!results.empty() || typical_samples(op).empty()) return results;
  return infer_by_running(op, with_shapes_of(op.samples.front(), small, true), attributes, false);
}

}  // namespace

std::vector<ValueInfo> infer_results(const Graph& graph, const Node& node) {
  const OpDecl& op = *node.op;
  bool has_shapes = true;
  bool has_dtypes = true;
  InputTypes inputs;
  for (const ValueId id : node.inputs) {
    inputs.emplace_back();
    if (id == kAbsent) continue;
    const ValueInfo& input = graph.values[id];
    inputs.back() = Type{input.dtype.value_or(DType::Float32), input.shape.value_or(Dims())};
    has_shapes = has_shapes && input.shape;
    has_dtypes = has_dtypes && input.dtype;
  }
  Attributes attributes = node.attributes;
  for (const auto& [attribute, input] : node.attribute_inputs) {
    const Value& contents = graph.values[input].contents;
    if (contents.is_present()) attributes.read(attribute, contents.dense());
    has_shapes = has_shapes && contents.is_present();
    // With no array to follow, a result has the type of its numbers.
    const bool decides_dtype = inputs.empty() && op.attribute_specs[attribute].type == AttributeType::Number;
    has_dtypes = has_dtypes && (contents.is_present() || !decides_dtype);
  }
  std::vector<ValueInfo> results;
  if (op.sizes_depend_on_data(attributes, inputs.size())) {
    results = infer_without_tracing(op, inputs, attributes, has_shapes);
  } else if (has_shapes && has_dtypes) {
    results = infer_from_shapes(op, inputs, attributes);
  }
  if (results.empty()) results = infer_from_samples(op, inputs, attributes);
  if (!has_dtypes) std::ranges::fill(results, ValueInfo());
  return results;
}

ValueInfo either(const ValueInfo& a, const ValueInfo& b) {
  ValueInfo both{.dtype = a.dtype == b.dtype ? a.dtype : std::nullopt};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return both;
  Dims& shape = both.shape.emplace(*a.shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is((*b.shape)[axis])) shape[axis] = kAnySize;
  }
  return both;
}

}  // namespace ndg::core
