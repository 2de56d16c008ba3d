#include "ir/op_decl.h"

#include <algorithm>

namespace ndg::core {

bool accepts(TypeSet set, DType dtype) {
  switch (set) {
    case TypeSet::Numeric: return dtype != DType::Utf8 && !is_storage_only(dtype);
    case TypeSet::Floating: return is_floating(dtype) && !is_storage_only(dtype);
    case TypeSet::Integer: return is_integer(dtype) && !is_storage_only(dtype);
    case TypeSet::Castable: return dtype != DType::Utf8;
    case TypeSet::Text: return dtype == DType::Utf8;
    default: return true;
  }
}

std::string_view format_as(TypeSet set) {
  switch (set) {
    case TypeSet::Castable:
    case TypeSet::Numeric: return "a numeric or boolean type";
    case TypeSet::Floating: return "a floating type";
    case TypeSet::Integer: return "an integer type";
    case TypeSet::Text: return "utf8";
    case TypeSet::List: return "a list";
    case TypeSet::Map: return "a map";
    default: return "any type";
  }
}

bool OpDecl::is_host_work() const {
  const auto* kernel_body = std::get_if<KernelBody>(&body);
  return kernel_body != nullptr && kernel_body->is_host_work;
}

bool OpDecl::has_attribute(std::string_view attribute) const {
  return std::ranges::count(attribute_specs, attribute, &AttributeSpec::name) > 0;
}

bool OpDecl::needs_size_from_data(const Attributes& attributes, size_t inputs) const {
  return size_from_data && inputs <= size_from_data->max_inputs && !attributes.has(size_from_data->attribute);
}

bool OpDecl::sizes_depend_on_data(const Attributes& attributes, size_t inputs) const {
  const auto* kernel_body = std::get_if<KernelBody>(&body);
  return (kernel_body != nullptr && !kernel_body->infer) || is_beyond_arrays() ||
         needs_size_from_data(attributes, inputs);
}

OpDecl& OpDecl::also(std::initializer_list<const char*> names) {
  aliases.insert(aliases.end(), names.begin(), names.end());
  return *this;
}

OpDecl& OpDecl::legacy(LegacyType type, int64_t number) {
  nd4j.legacy_ids.emplace_back(type, number);
  return *this;
}

OpDecl& OpDecl::inputs(std::initializer_list<InputSpec> specs) {
  input_specs = specs;
  return *this;
}

OpDecl& OpDecl::attributes(std::initializer_list<AttributeSpec> specs) {
  for (const AttributeSpec& spec : specs) {
    attribute_specs.push_back(spec);
    attribute_specs.back().default_value = spec.default_value.converted_to(spec.type).value();
  }
  return *this;
}

OpDecl& OpDecl::position(std::string_view attribute, Nd4jPosition first, std::optional<Nd4jPosition> second) {
  std::vector<Nd4jPosition>& positions = attribute_specs[Attributes(attribute_specs).index_of(attribute)].positions;
  positions = {first};
  if (second) positions.push_back(*second);
  return *this;
}

OpDecl& OpDecl::irregular_nd4j(std::function<void(Nd4jCall&)> edit) {
  nd4j.edit_call = std::move(edit);
  return *this;
}

OpDecl& OpDecl::irregular_saving(std::function<void(Nd4jEncoding&, const Node&)> edit) {
  nd4j.edit_encoding = std::move(edit);
  return *this;
}

OpDecl& OpDecl::follows_arrays(void (*follow)(Binding&, const Values& given)) {
  nd4j.follow_arrays = follow;
  return *this;
}

OpDecl& OpDecl::adds_to_outputs(bool (*prepare)(Binding&)) {
  nd4j.adds_to_outputs = prepare;
  return *this;
}

OpDecl& OpDecl::saved_as(std::string nd4j_name) {
  nd4j.saved_name = std::move(nd4j_name);
  return *this;
}

OpDecl& OpDecl::not_in_nd4j(std::string stand_in) {
  nd4j.is_known = false;
  nd4j.stand_in = std::move(stand_in);
  return *this;
}

OpDecl& OpDecl::masks(Masking form) {
  masking = std::move(form);
  return behaves(Behaviour::Random);
}

OpDecl& OpDecl::updates(std::initializer_list<StateUpdate> state) {
  state_updates = state;
  return *this;
}

OpDecl& OpDecl::behaves(Behaviour how) {
  behaviour = how;
  return *this;
}

OpDecl& OpDecl::known_as(ops::Handle own) {
  handle = own;
  return *this;
}

OpDecl& OpDecl::moves_data() {
  traits.moves_data = true;
  return *this;
}

OpDecl& OpDecl::identity() {
  traits.is_identity = true;
  return *this;
}

OpDecl& OpDecl::precision(PrecisionClass how) {
  traits.precision = how;
  return *this;
}

OpDecl& OpDecl::as_activation(helpers::Activation (*form)(const Attributes&)) {
  traits.activation = form;
  return *this;
}

OpDecl& OpDecl::on_sizes(SizeRule rule) {
  traits.on_sizes = rule;
  return *this;
}

OpDecl& OpDecl::scalar_forms(ScalarForms forms) {
  traits.scalar_forms = forms;
  return *this;
}

OpDecl& OpDecl::batch_norm() {
  traits.is_batch_norm = true;
  return *this;
}

OpDecl& OpDecl::sized_by_data(DataDependentSize how) {
  size_from_data = std::move(how);
  return *this;
}

OpDecl& OpDecl::on_lists(ListBody list_body) {
  body = std::move(list_body);
  return behaves(Behaviour::View);
}

OpDecl& OpDecl::on_sparse(SparseRule rule) {
  sparse_rule = rule;
  return *this;
}

OpDecl& OpDecl::only_sparse(SparseRule rule) {
  body = SparseBody();
  return not_in_nd4j().on_sparse(rule);
}

OpDecl& OpDecl::kernel(KernelBody kernel_body) {
  body = std::move(kernel_body);
  return *this;
}

OpDecl& OpDecl::view(ViewBody view_body) {
  body = std::move(view_body);
  return behaves(Behaviour::View).moves_data().precision(PrecisionClass::OfInput);
}

OpDecl& OpDecl::gradient(GradientRule rule) {
  gradient_rule = std::move(rule);
  return *this;
}

OpDecl& OpDecl::joint_gradient(JointGradientRule rule) {
  joint_gradient_rule = rule;
  return *this;
}

OpDecl& OpDecl::sample(std::initializer_list<std::optional<SampleInput>> arrays, NamedAttributes values) {
  samples.push_back({arrays, std::move(values)});
  return *this;
}

}  // namespace ndg::core
