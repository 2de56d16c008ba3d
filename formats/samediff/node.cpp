#include "formats/samediff/node.h"

#include "formats/samediff/array.h"
#include "formats/samediff/frames.h"
#include "graph/eager/dispatch.h"
#include "ops/registry.h"

namespace ndg::core::samediff {
namespace {

const FlatProperty* property(const FlatNode& node, std::string_view name) {
  for (size_t i = 0; i < flatbuffers::VectorLength(node.properties()); ++i) {
    if (flatbuffers::GetStringView(node.properties()->Get(i)->name()) == name) return node.properties()->Get(i);
  }
  return nullptr;
}

bool flag_property(const FlatNode& node, std::string_view name, bool otherwise) {
  const FlatProperty* found = property(node, name);
  return found != nullptr && flatbuffers::VectorLength(found->bools()) > 0 ? found->bools()->Get(0) != 0 : otherwise;
}

std::vector<int64_t> integers_property(const FlatNode& node, std::string_view name) {
  const FlatProperty* found = property(node, name);
  if (found == nullptr) return {};
  return flatbuffers::VectorLength(found->longs()) > 0 ? elements<int64_t>(found->longs())
                                                       : elements<int64_t>(found->ints());
}

std::vector<DType> dtype_property(const FlatNode& node) {
  const FlatProperty* found = property(node, "dataType");
  if (found == nullptr || flatbuffers::VectorLength(found->strings()) == 0) return {};
  for (const auto& [name, dtype] : kFloatingNames) {
    if (found->strings()->Get(0)->string_view() == name) return {dtype};
  }
  return {};
}

Scalar read_scalar(const FlatArray& flat) {
  const std::array spec = {attr::number("scalar")};
  Attributes holder(spec);
  holder.read(0, read_array(flat));
  return holder.scalar("scalar");
}

std::string frame_name(const FlatNode& node) {
  const FlatProperty* found = property(node, "frameName");
  const auto* names =
      found != nullptr && flatbuffers::VectorLength(found->strings()) > 0 ? found->strings() : node.sargs();
  return flatbuffers::VectorLength(names) > 0 ? names->Get(0)->str()
                                              : fmt::format("{}", elements<int64_t>(node.iargs()));
}

AttributeValue value_of(const FlatProperty& saved, AttributeType type) {
  if (flatbuffers::VectorLength(saved.bools()) > 0) return saved.bools()->Get(0) != 0;
  if (flatbuffers::VectorLength(saved.arrays()) > 0) {
    const FlatArray& array = *saved.arrays()->Get(0);
    return type == AttributeType::Array ? AttributeValue(in_c_order(read_array(array))) : read_scalar(array);
  }
  if (flatbuffers::VectorLength(saved.strings()) > 0) return saved.strings()->Get(0)->str();
  if (type == AttributeType::Numbers) return elements<double>(saved.doubles());
  const std::vector<int64_t> integers = elements<int64_t>(saved.longs());
  return Axes(integers.begin(), integers.end());
}

}  // namespace

Attributes read_attributes(const flatbuffers::Vector<flatbuffers::Offset<FlatProperty>>* list, const OpDecl& op) {
  require(flatbuffers::VectorLength(list) <= op.attribute_specs.size(), "it has too many attributes");
  Attributes attributes(op.attribute_specs);
  for (size_t i = 0; i < flatbuffers::VectorLength(list); ++i) {
    const size_t index = attributes.index_of(flatbuffers::GetStringView(list->Get(i)->name()));
    attributes.set(index, value_of(*list->Get(i), op.attribute_specs[index].type));
  }
  return attributes;
}

Binding read_binding(const OwnNode& own, const OpDecl& op, size_t input_count) {
  const auto checked = [&](int64_t position, int64_t lowest) {
    require(position >= lowest && std::cmp_less(position, input_count), "it has no input {}", position);
    return static_cast<int>(position);
  };
  Binding binding{read_attributes(own.attributes(), op), {}, {}};
  for (const int position : elements<int>(own.operands())) binding.operands.push_back(checked(position, kAbsent));
  const size_t fed = flatbuffers::VectorLength(own.attribute_inputs());
  require(fed <= op.attribute_specs.size(), "it has too many attributes");
  for (size_t i = 0; i < fed; ++i) {
    const FlatProperty& saved = *own.attribute_inputs()->Get(i);
    const size_t index = binding.attributes.index_of(flatbuffers::GetStringView(saved.name()));
    for (const int64_t position : elements<int64_t>(saved.longs()))
      binding.attribute_inputs.push_back({index, checked(position, 0)});
  }
  return binding;
}

const OpDecl* find_op(const FlatNode& node) {
  const Registry& registry = Registry::get();
  if (node.op_type() == kLogicOp) return logic_ops().find(flatbuffers::GetStringView(node.op_name()));
  if (node.op_type() != kCustomOp) {
    // Some numbers are shared, and only the name tells their ops apart.
    const LegacyId id = {static_cast<LegacyType>(node.op_type()), node.op_number()};
    const OpDecl* named = registry.find(flatbuffers::GetStringView(node.op_name()));
    return named != nullptr && std::ranges::count(named->nd4j.legacy_ids, id) > 0 ? named : registry.find_legacy(id);
  }
  const OpDecl* op = registry.find_by_hash(node.op_number());
  if (op == nullptr) op = registry.find(flatbuffers::GetStringView(node.op_name()));
  if (op == nullptr) return nullptr;
  // SameDiff's scatterUpdate is saved under the name of another op, which takes two inputs.
  if (op->name == "scatter_update" && flatbuffers::VectorLength(node.inputs()) == 3)
    return registry.find("scatter_upd");
  return op->name == "Switch" ? &op_of(Logic::Switch) : op;
}

std::string describe_op(const FlatNode& node) {
  const std::string_view name = flatbuffers::GetStringView(node.op_name());
  if (node.op_type() == kLogicOp) return fmt::format("'{}' (control flow)", name);
  if (node.op_type() == kCustomOp && !name.empty()) return fmt::format("'{}'", name);
  return fmt::format("'{}' (type {}, number {})", name, node.op_type(), node.op_number());
}

Nd4jArguments read_arguments(const FlatNode& node, const OpDecl& op) {
  Nd4jArguments arguments{.iargs = elements<int64_t>(node.iargs()),
                          .targs = elements<Scalar>(node.targs()),
                          .bargs = elements<bool>(node.bargs())};
  if (&op == &op_of(Logic::Enter)) return {.named = {{"frame", frame_name(node)}}};
  if (node.op_type() == kCustomOp) {
    // Imported graphs carry dArgs that their ops never read, so those of other ops are not even checked.
    const bool reads_dtypes = std::ranges::count(op.attribute_specs, AttributeType::DType, &AttributeSpec::type) > 0;
    for (const int64_t number : reads_dtypes ? elements<int64_t>(node.dargs()) : std::vector<int64_t>()) {
      arguments.dargs.push_back(checked_dtype(number));
    }
    // SameDiff's topK puts whether to sort before k, where its kernel does not look for it.
    if (op.name == "top_k" && arguments.iargs.size() == 2) arguments.iargs.erase(arguments.iargs.begin());
    return arguments;
  }
  switch (static_cast<LegacyType>(node.op_type())) {
    case LegacyType::Scalar:
    case LegacyType::ScalarBool:
      if (node.scalar() != nullptr) arguments.targs = {read_scalar(*node.scalar())};
      return arguments;
    case LegacyType::Random:
      arguments.iargs = integers_property(node, "shape");
      if (arguments.iargs.empty()) arguments.iargs = integers_property(node, "length");
      // It is then only a copy of the input's declared shape.
      if (std::ranges::count(arguments.iargs, kAnySize) > 0) arguments.iargs.clear();
      arguments.dargs = dtype_property(node);
      return arguments;
    case LegacyType::Broadcast:
    case LegacyType::BroadcastBool: return {.iargs = integers_property(node, "dimension")};
    case LegacyType::ReduceFloat:
    case LegacyType::ReduceSame:
    case LegacyType::ReduceLong:
    case LegacyType::ReduceBool:
    case LegacyType::IndexReduce:
    case LegacyType::ReducePair:
    case LegacyType::SummaryStats:
      arguments.iargs = elements<int64_t>(node.dimensions());
      arguments.bargs = {flag_property(node, "keepDims", !arguments.bargs.empty() && arguments.bargs[0]),
                         flag_property(node, "biasCorrected", true)};
      if (flag_property(node, "isEmptyReduce", false)) arguments.named.emplace_back("axes", Axes());
      if (op.has_attribute("all_pairs"))
        arguments.named.emplace_back("all_pairs", flag_property(node, "isComplex", false));
      return arguments;
    default: return arguments;
  }
}

}  // namespace ndg::core::samediff
