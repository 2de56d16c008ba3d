// These calls declare a user's op.
#include <ranges>

#include "bindings/c/invocations.h"
#include "graph/custom/user_ops.h"

using namespace ndg::core;

template <>
struct ndg::core::Object<ndg_op> {
  static constexpr std::string_view kType = "ndg_op";
  OpDecl declaration;
  std::array<Callback, NDG_CUDA + 1> callbacks{};  // The index is the ndg_role.
  std::string cuda_source{};
};

namespace {

// Names become those of functions, of their parameters, and of members in CUDA source.
bool is_identifier(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  return !name.empty() && name.find_first_not_of(kAllowed) == std::string_view::npos &&
         (name[0] < '0' || name[0] > '9');
}

size_t index_among(const char* word, std::string_view argument, std::initializer_list<std::string_view> allowed) {
  const auto* found = word != nullptr ? std::ranges::find(allowed, word) : allowed.begin();
  if (found == allowed.end())
    fail(Status::InvalidArgument, "{}: expected one of {}, got {:?}", argument, std::vector(allowed),
         std::string_view(word));
  return found - allowed.begin();
}

template <typename Change>
ndg_status change(ndg_op* op, const Change& apply) {
  return status_of([&] {
    OpDecl& declaration = object_of(op, "op").declaration;
    with_context([&] { return declaration.name; }, [&] { apply(declaration); });
  });
}

const char* new_parameter(const OpDecl& op, const char* name) {
  const std::string_view text = non_null(name, "name");
  require(is_identifier(text), "expected an identifier, got {:?}", text);
  require(!op.has_attribute(name) && std::ranges::count(op.input_specs, name, &InputSpec::name) == 0,
          "two of its inputs and attributes are named '{}'", name);
  return name;
}

AttributeValue value_for(const AttributeSpec& spec, const NDArray& array) {
  Attributes holder({&spec, 1});
  if (array.dtype() == DType::Utf8 && array.count() == 1) {
    holder.set(0, *ArrayAccess::read(array).as<std::string>());
  } else {
    holder.read(0, array);
  }
  return holder.get(spec.name);
}

SampleInput sample_like(const NDArray& array) {
  require(array.dtype() != DType::Utf8 && array.count() > 0, "sample: expected some numbers, got {}", type_of(array));
  const std::vector<Scalar> elements = scalars_of(array);
  const auto [low, high] = std::ranges::minmax(elements | std::views::transform(&Scalar::to_double));
  if (is_floating(array.dtype())) return {array.shape(), low, high};
  return {array.shape(), low, high + 1, array.dtype()};
}

Sample default_sample(const OpDecl& op) {
  Sample sample;
  for (const InputSpec& spec : op.input_specs) {
    const SampleInput input =
        spec.types == TypeSet::Integer ? SampleInput{{4, 4}, 0, 4, DType::Int64} : SampleInput{{4, 4}, 0.25, 2};
    sample.inputs.insert(sample.inputs.end(), spec.arity == Arity::Variadic ? 2 : 1, input);
  }
  for (const AttributeSpec& spec : op.attribute_specs) {
    if (spec.is_required() && spec.type != AttributeType::Text)
      sample.attributes.emplace_back(spec.name, spec.type == AttributeType::DType ? AttributeValue(DType::Float32) : 1);
  }
  return sample;
}

std::unique_ptr<UserOp> complete(const Object<ndg_op>& op, int32_t flags) {
  const auto& [unused, body, gradient, shapes, cpu, cuda] = op.callbacks;
  const bool has_kernel = shapes || cpu || cuda || !op.cuda_source.empty();
  require(body ? !has_kernel : shapes && cpu, "expected either a body, or shapes and a CPU function");
  require(!cuda || op.cuda_source.empty(), "expected a CUDA function or CUDA source, got both");
  require((flags & ~(NDG_OP_REPLACES | NDG_OP_HAS_EFFECTS)) == 0, "flags: {} has an unknown one", flags);
  auto user = std::make_unique<UserOp>(op.declaration);
  OpDecl& declaration = user->declaration;
  if (body) user->body = std::make_unique<TracedBodies>(tracer_of(body));
  if (gradient) user->gradient = std::make_unique<TracedBodies>(tracer_of(gradient));
  if (has_kernel)
    declaration.kernel(
        kernel_body({shape_function_of(shapes), kernel_function_of(cpu), kernel_function_of(cuda), op.cuda_source}));
  if ((flags & NDG_OP_HAS_EFFECTS) != 0) declaration.behaves(Behaviour::Effect);
  if (declaration.samples.empty()) declaration.samples.push_back(default_sample(declaration));
  return user;
}

}  // namespace

ndg_status ndg_op_create(const char* name, const char* doc, ndg_op** op) {
  return produce(op, [&] {
    const std::string_view whole = non_null(name, "name");
    const auto is_part = [](const auto& part) { return is_identifier({part.begin(), part.end()}); };
    require(!whole.empty() && std::ranges::all_of(std::views::split(whole, '.'), is_part),
            "name: expected an identifier, or several joined by dots, got {:?}", whole);
    return OpDecl{.name = name, .doc = doc != nullptr && *doc != '\0' ? doc : "A user's op."};
  });
}

ndg_status ndg_op_add_input(ndg_op* op, const char* name, const char* types, const char* arity) {
  return change(op, [&](OpDecl& declaration) {
    require(!declaration.is_variadic(), "only the last input may be variadic");
    constexpr std::array kSets = {TypeSet::Numeric, TypeSet::Floating, TypeSet::Integer};
    declaration.input_specs.emplace_back(
        new_parameter(declaration, name), kSets.at(index_among(types, "types", {"numeric", "floating", "integer"})),
        static_cast<Arity>(index_among(arity, "arity", {"one", "optional", "variadic"})));
  });
}

ndg_status ndg_op_add_attribute(ndg_op* op, const char* name, const char* type, const ndg_value* default_value,
                                int32_t is_required) {
  return change(op, [&](OpDecl& declaration) {
    constexpr size_t kMaxAttributes = 256;
    require(declaration.attribute_specs.size() < kMaxAttributes, "an op may have at most {} attributes",
            kMaxAttributes);
    const size_t index = index_among(non_null(type, "type"), "type",
                                     {"bool", "int", "number", "list of int", "dtype", "text", "list of number"});
    AttributeSpec spec{new_parameter(declaration, name), static_cast<AttributeType>(index + 1), {}, is_required == 0};
    if (default_value != nullptr) spec.default_value = value_for(spec, array_of(default_value));
    declaration.attribute_specs.push_back(std::move(spec));
  });
}

ndg_status ndg_op_add_sample(ndg_op* op, const ndg_list* inputs, const ndg_list* attributes) {
  return change(op, [&](OpDecl& declaration) {
    const std::vector<InputSpec>& specs = declaration.input_specs;
    Sample sample;
    for (const auto& [name, value] : values_of(inputs)) {
      const auto spec = std::ranges::find(specs, name, &InputSpec::name);
      require(spec != specs.end(), "sample: the op has no input '{}'", name);
      const auto position = static_cast<size_t>(spec - specs.begin());
      const size_t index = spec->arity == Arity::Variadic ? std::max(position, sample.inputs.size()) : position;
      sample.inputs.resize(std::max(sample.inputs.size(), index + 1));
      sample.inputs[index] = sample_like(value.dense());
    }
    const Attributes declared(declaration.attribute_specs);
    for (const auto& [name, value] : values_of(attributes))
      sample.attributes.emplace_back(name, value_for(declared.specs()[declared.index_of(name)], value.dense()));
    declaration.samples.push_back(std::move(sample));
  });
}

ndg_status ndg_op_set_callback(ndg_op* op, ndg_role role, ndg_callback callback, void* context) {
  return change(op, [&](OpDecl& /*declaration*/) {
    require(role >= NDG_BODY && role <= NDG_CUDA, "{} is not the number of a role", role);
    object_of(op, "op").callbacks.at(role) = {callback, context};
  });
}

ndg_status ndg_op_set_cuda_source(ndg_op* op, const char* source) {
  return change(op, [&](OpDecl& /*declaration*/) { object_of(op, "op").cuda_source = non_null(source, "source"); });
}

ndg_status ndg_op_register(const ndg_op* op, int32_t flags) {
  return status_of([&] {
    const Object<ndg_op>& own = object_of(op, "op");
    publish(keep(with_context([&] { return own.declaration.name; }, [&] { return complete(own, flags); })),
            (flags & NDG_OP_REPLACES) != 0);
  });
}

void ndg_op_release(ndg_op* op) { release_handle(op); }
