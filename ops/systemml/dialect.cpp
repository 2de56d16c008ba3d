#include "ops/systemml/dialect.h"

#include "libnd4j/plain_text.h"

namespace ndg::core::systemml {
namespace {

template <typename Spec>
size_t index_among(std::vector<Spec>& specs, const Spec& spec) {
  const size_t index = std::ranges::find(specs, spec.name, &Spec::name) - specs.begin();
  if (index == specs.size()) specs.push_back(spec);
  return index;
}

Slot slot_of(OpDecl& op, std::string_view word) {
  if (word == "-") return {Slot::Kind::Ignored};
  if (word == "out") return {Slot::Kind::Output};
  const size_t mark = std::string_view("#%!$").find(word[0]);
  const Arity arity = word.ends_with('?') ? Arity::Optional : word.ends_with("...") ? Arity::Variadic : Arity::One;
  word = word.substr(0, word.find_last_not_of("?.") + 1);
  if (mark == std::string_view::npos) {
    const std::string name(word);
    return {Slot::Kind::Input, index_among(op.input_specs, InputSpec(name.c_str(), TypeSet::Any, arity)), name};
  }
  const std::string name(word.substr(1));
  AttributeSpec spec = std::array{attr::integer(name), attr::number(name), attr::flag(name), attr::text(name)}[mark];
  spec.may_be_unset = arity == Arity::Optional;
  return {Slot::Kind::Attribute, index_among(op.attribute_specs, spec), name};
}

}  // namespace

// The dialect is never destroyed, since a host's other threads may run ops while the process exits.
const Dialect& Dialect::get() {
  static const Dialect* const all = [] {
    auto* opcodes = new Dialect;
    for (const auto declare_family : {declare_aggregates, declare_linear_algebra, declare_indexing, declare_elementwise,
                                      declare_generators, declare_conv_pool, declare_printing, declare_tables}) {
      declare_family(*opcodes);
    }
    opcodes->ops_.build_indexes();
    return opcodes;
  }();
  return *all;
}

OpDecl& Dialect::declare(const char* opcode, std::string_view layouts) {
  OpDecl& op = ops_.declare(opcode, fmt::format("SystemML's instruction with the fields {}.", layouts))
                   .attributes({attr::flag("gpu"), attr::flag("early")});
  Opcode& declared = opcodes_[opcode] = {&op, {}, layouts.starts_with("= ")};
  for (const std::string_view layout : split(layouts.substr(declared.is_keyed ? 2 : 0), "|")) {
    Layout& slots = declared.layouts.emplace_back();
    for (const std::string_view word : words_of(layout)) slots.push_back(slot_of(op, word));
  }
  return op;
}

const Opcode* Dialect::find(const std::string& opcode) const {
  const auto found = opcodes_.find(opcode);
  return found != opcodes_.end() ? &found->second : nullptr;
}

const Registry& dialect() { return Dialect::get().registry(); }

Var as_real(const Var& x) {
  require(x.dtype() != DType::Utf8, "expected a number or a matrix, got text");
  return cast(x, DType::Float64);
}

Var matrix_at(const Inputs& x, const Call& call, size_t index) {
  call.expect_rank(index, 2);
  return as_real(x[index]);
}

Var indices_of(const Var& numbers, const char* what) {
  const Var whole = cast(flat(as_real(numbers)), DType::Int64);
  return only_if(whole + -1, invoke("greaterthan_scalar", {whole}, {{"scalar", 0}}),
                 fmt::format("expected {} of 1 or more", what));
}

}  // namespace ndg::core::systemml
