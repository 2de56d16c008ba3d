#include "bindings/c/nd4j_call.h"

#include <cstring>

#include "formats/samediff/strings.h"
#include "graph/eager/dispatch.h"
#include "ops/nd4j/legacy_calls.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

LegacyId legacy_id_of(const ndg_nd4j_call& given) { return {static_cast<LegacyType>(given.family), given.number}; }

const OpDecl& op_of(const ndg_nd4j_call& given) {
  require(given.family >= 0 && given.family <= NDG_ND4J_CUSTOM, "family: expected 0 to {}, got {}",
          static_cast<int>(NDG_ND4J_CUSTOM), given.family);
  if (given.family != NDG_ND4J_CUSTOM) return legacy_op(legacy_id_of(given));
  const OpDecl* op = Registry::get().find_by_hash(given.number);
  if (op == nullptr) fail(Status::Unsupported, "the custom op of the hash {} is not supported", given.number);
  return *op;
}

std::string joined_text(const NDArray& text) {
  const ArrayAccess strings = ArrayAccess::read(in_c_order(text));
  return samediff::joined_strings({strings.as<std::string>(), static_cast<size_t>(text.count())});
}

}  // namespace

BoundNd4jCall::BoundNd4jCall(const ndg_nd4j_call& given, bool has_outputs) : given_(given), op_(op_of(given)) {
  with_context([&] { return op_.name; },
               [&] {
                 for (size_t i = 0; i < given.input_count + (has_outputs ? given.output_count : 0); ++i) add_array(i);
                 bind();
               });
}

void BoundNd4jCall::add_array(size_t index) {
  const bool is_input = index < given_.input_count;
  const auto name = [&] {
    return fmt::format("{} {}", is_input ? "input" : "output", is_input ? index : index - given_.input_count);
  };
  with_context(name, [&] {
    const ShapeInfo info = ShapeInfo::parse(given_.shape_infos[index]);
    const View& view = arrays_.emplace_back(static_cast<std::byte*>(given_.buffers[index]), info.dtype(), info.shape(),
                                            info.strides());
    const Extent extent = extent_of(view.shape, view.strides);
    const int64_t needed = checked_multiply(extent.end, view.dtype != DType::Utf8 ? size_of(view.dtype) : 1);
    require(extent.begin == 0 && std::cmp_less_equal(needed, given_.buffer_sizes[index]),
            "the shape {} and the strides {} reach outside its buffer of {} bytes", view.shape, view.strides,
            given_.buffer_sizes[index]);
    require(needed == 0 || view.data != nullptr, "its buffer is NULL");
    if (is_input || view.dtype != DType::Utf8) {
      Value value = value_at(static_cast<int>(index));
      if (is_input) inputs_.push_back(std::move(value));
    }
  });
}

Value BoundNd4jCall::value_at(int index) const {
  const View& view = arrays_[index];
  if (view.dtype != DType::Utf8) return NDArray::borrow(view, Device::cpu(), nullptr, false);
  if (view.count() == 0) return NDArray(view.dtype, view.shape);
  return samediff::read_strings({view.as<char>(), given_.buffer_sizes[index]}, view.shape, all_axes(view.rank()));
}

void BoundNd4jCall::bind() {
  Nd4jArguments arguments = nd4j_arguments(given_.iargs, given_.iarg_count, given_.targs, given_.targ_count,
                                           given_.bargs, given_.barg_count, given_.dargs, given_.darg_count);
  Binding binding = given_.family == NDG_ND4J_CUSTOM
                        ? bind_nd4j(op_, inputs_.size(), std::move(arguments))
                        : bind_legacy(legacy_id_of(given_), inputs_.size(), std::move(arguments));
  follow_nd4j_arrays(op_, binding, inputs_);
  // An addend is numbered as it is here, since the outputs follow the inputs.
  Values with_addends = inputs_;
  read_outputs_as_addends(op_, binding, with_addends, Values(arrays_.size() - inputs_.size()));
  for (const auto& [attribute, input] : binding.attribute_inputs) {
    binding.attributes.read(attribute, inputs_[input].dense());
    arrays_read_.push_back(input);
  }
  transpose_for_output(binding);

  InputTypes types;
  call_inputs_ = binding.operands;
  for (const int input : call_inputs_) {
    types.emplace_back();
    if (input != kAbsent) types.back() = Type{arrays_[input].dtype, to_dims(arrays_[input].shape)};
  }
  call_.emplace(op_, std::move(types), std::move(binding.attributes));
}

// ND4J wants most matrix products in F order, and the GEMMs write C order. So they compute the transposed product.
void BoundNd4jCall::transpose_for_output(Binding& binding) {
  const auto is_matrix = [](const View& array) { return array.rank() == 2; };
  if (!is_built_in(op_, "matmul") || inputs_.size() != 2 || arrays_.size() != 3 ||
      !std::ranges::all_of(arrays_, is_matrix) || arrays_[2].strides[0] >= arrays_[2].strides[1])
    return;
  Attributes& attributes = binding.attributes;
  const bool transposes_a = attributes.flag("transpose_a");
  const bool transposes_b = attributes.flag("transpose_b");
  const Shape product = {arrays_[0].shape[transposes_a ? 1 : 0], arrays_[1].shape[transposes_b ? 0 : 1]};
  const bool is_sound = arrays_[0].shape[transposes_a ? 0 : 1] == arrays_[1].shape[transposes_b ? 1 : 0];
  if (!is_sound || arrays_[2].shape != product || attributes.flag("transpose_result")) return;
  attributes.set(attributes.index_of("transpose_a"), !transposes_b);
  attributes.set(attributes.index_of("transpose_b"), !transposes_a);
  std::swap(binding.operands[0], binding.operands[1]);
  arrays_[2] = arrays_[2].permute({1, 0});
}

SmallVector<int> BoundNd4jCall::operands() const {
  SmallVector<int> operands;
  std::ranges::remove_copy(call_inputs_, std::back_inserter(operands), kAbsent);
  for (size_t output = inputs_.size(); output < arrays_.size(); ++output) operands.push_back(static_cast<int>(output));
  return operands;
}

DirectCall BoundNd4jCall::prepare() const {
  Views read;
  for (const int input : call_inputs_) {
    if (input != kAbsent) read.push_back(arrays_[input]);
  }
  return prepare_direct_call(*call_, read, outputs());
}

Values BoundNd4jCall::run_eagerly() const {
  Values read;
  for (const int input : call_inputs_)
    read.push_back(input == kAbsent ? Value() : input < std::ssize(inputs_) ? inputs_[input] : value_at(input));
  return run_op(op_, read, *call_, {Device::cpu()});
}

void BoundNd4jCall::store(const Values& results) const {
  const Views views = outputs();
  Types types;
  for (const Value& result : results) types.push_back(type_of(result.dense()));
  check_outputs(types, views);
  for (size_t i = 0; i < views.size(); ++i) {
    const NDArray& result = results[i].dense();
    if (result.dtype() != DType::Utf8) {
      // A result may be a view of an input, which its output may overlap.
      store_result(result.is_writable() ? result : copy_of(result, result.dtype(), Device::cpu()), views[i]);
    } else if (result.count() > 0) {
      const std::string bytes = joined_text(result);
      const size_t room = given_.buffer_sizes[inputs_.size() + i];
      require(bytes.size() <= room, "output {}: expected room for {} bytes of text, got {}", i, bytes.size(), room);
      std::memcpy(views[i].data, bytes.data(), bytes.size());
    }
  }
}

// As in ND4J, results have the memory order of the first input.
std::vector<int64_t> describe_results(const ndg_nd4j_call& given, const Types& types, const Values& results) {
  const int64_t* first = given.input_count > 0 ? given.shape_infos[0] : nullptr;
  const bool is_f_order = first != nullptr && first[0] > 1 && first[ShapeInfo::length_for(first[0]) - 1] == 'f';
  std::vector<int64_t> words;
  for (size_t i = 0; i < types.size(); ++i) {
    const Shape shape = to_shape(types[i].shape);
    const bool is_text = types[i].dtype == DType::Utf8;
    const bool follows = is_f_order && !is_text && shape.size() > 1;
    std::ranges::copy(ShapeInfo(types[i].dtype, shape, follows ? f_strides(shape) : c_strides(shape)).words(),
                      std::back_inserter(words));
    words.back() = follows ? int64_t{'f'} : int64_t{'c'};
    words.push_back(is_text && !results.empty() ? std::ssize(joined_text(results[i].dense()))
                                                : element_count(shape) * size_of(types[i].dtype));
  }
  return words;
}

}  // namespace ndg::core
