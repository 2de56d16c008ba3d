#include "formats/systemml/operations.h"

#include <cmath>

#include "formats/systemml/scalars.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

size_t first_output(const Layout& layout) {
  return std::ranges::find(layout, Slot::Kind::Output, &Slot::kind) - layout.begin();
}

// An operation gives one instruction's fields to the slots of its opcode.
class Operation {
 public:
  Operation(const Opcode& opcode, RegionBuilder& builder, Variables& variables)
      : opcode_(opcode),
        builder_(builder),
        variables_(variables),
        node_{.name = builder.node_name, .op = opcode.op, .attributes = Attributes(opcode.op->attribute_specs)} {}

  void set_flag(std::string_view name, bool value) { node_.attributes.set(node_.attributes.index_of(name), value); }

  // Returns the fields of the results.
  std::span<const Field> bind(std::span<const Field> fields) {
    const Layout& usual = opcode_.layouts[0];
    const size_t results = std::ranges::count(usual, Slot::Kind::Output, &Slot::kind);
    // Several results are bare names. One is the last typed field.
    const auto last_typed = std::find_if(fields.rbegin(), fields.rend(), std::mem_fn(&Field::is_typed));
    const size_t before = results > 1 ? first_output(usual) : last_typed.base() - fields.begin() - 1;
    if (last_typed == fields.rend() || before + results > fields.size())
      fail(Status::BadFile, "expected a field for each result");

    if (opcode_.is_keyed) {
      for (const Field& field : fields.first(before)) bind_keyed(field);
    } else if (opcode_.op->is_variadic()) {
      for (const Field& field : fields.first(before)) node_.inputs.push_back(variables_.value_of(field));
    } else {
      const Layout& layout = layout_with(before);
      for (size_t i = 0; i < before; ++i) give(layout[i], fields[i]);
      bind_trailing(std::span(layout).subspan(before + results), fields.subspan(before + results));
    }
    return fields.subspan(before, results);
  }

  ValueIds add(size_t results) {
    for (size_t i = 0; i < results; ++i) node_.outputs.push_back(builder_.add_computed());
    return builder_.graph.nodes.emplace_back(std::move(node_)).outputs;
  }

 private:
  const Layout& layout_with(size_t count) const {
    const auto found = std::ranges::find(opcode_.layouts, count, first_output);
    if (found != opcode_.layouts.end()) return *found;
    fail(Status::BadFile, "expected {} fields before the result, got {}", first_output(opcode_.layouts[0]), count);
  }

  void bind_keyed(const Field& field) {
    const size_t equals = field.text.find('=');
    if (equals == std::string::npos) fail(Status::BadFile, "expected name=value, got {}", excerpt(field.text));
    const std::string key = field.text.substr(0, equals);
    const std::string value = field.text.substr(equals + 1);
    const auto slot = std::ranges::find(opcode_.layouts[0], key, &Slot::name);
    if (key == "k") return;
    if (key.empty() || slot == opcode_.layouts[0].end())
      fail(Status::Unsupported, "the parameter {} is not supported", excerpt(key));
    const bool is_variable =
        slot->kind == Slot::Kind::Input && (variables_.has(value) || !(parse_number(value) || value.starts_with("¶")));
    give(*slot, {value, is_variable ? "MATRIX" : ""});
  }

  // Counts of threads and sizes of workspaces stand among the flags after a result.
  void bind_trailing(std::span<const Slot> slots, std::span<const Field> fields) {
    for (const Field& field : fields) {
      if (slots.empty() || field.text.empty() || parse_number(field.text)) continue;
      give(slots.front(), field);
      slots = slots.subspan(1);
    }
  }

  void give(const Slot& slot, const Field& field) {
    if (slot.kind == Slot::Kind::Input) {
      node_.inputs.resize(std::max(node_.inputs.size(), slot.index + 1), kAbsent);
      node_.inputs[slot.index] = variables_.value_of(field);
    } else if (slot.kind == Slot::Kind::Attribute) {
      give_attribute(slot.index, field);
    }
  }

  void give_attribute(size_t index, const Field& field) {
    const AttributeSpec& spec = opcode_.op->attribute_specs[index];
    if (field.text.empty() && spec.may_be_unset) return;
    ValueId value = variables_.value_of(field);
    const NDArray* literal = variables_.known(value);
    if (literal == nullptr) {
      if (spec.type == AttributeType::Integer) value = builder_.call("cast", {value}, {{"dtype", DType::Int64}});
      node_.attribute_inputs.push_back({index, value});
    } else if (literal->dtype() == DType::Utf8) {
      node_.attributes.set(index, text_of(ArrayAccess::read(*literal)));
    } else if (spec.type == AttributeType::Integer && literal->count() == 1 && is_floating(literal->dtype())) {
      node_.attributes.set(index, std::trunc(scalars_of(*literal)[0].to_double()));
    } else {
      node_.attributes.read(index, *literal);
    }
  }

  const Opcode& opcode_;
  RegionBuilder& builder_;
  Variables& variables_;
  Node node_;
};

// The type of a scalar result is not to be trusted, but it alone says that a cell is wanted as a scalar, or that a
// function of one integer gives an integer.
ValueId as_declared(ValueId result, const Instruction& instruction, const Field& field, RegionBuilder& builder) {
  if (field.data_type != "SCALAR") return result;
  if (is_among(instruction.opcode, {"rightIndex", "rangeReIndex"}))
    return builder.call("reshape", {result}, {{"shape", Dims()}});
  const bool is_whole = is_among(instruction.opcode, {"abs", "round", "floor", "ceil", "sign"}) &&
                        dtype_named(field.value_type) == DType::Int64;
  return is_whole ? builder.call("cast", {result}, {{"dtype", DType::Int64}}) : result;
}

}  // namespace

void add_operation(const Instruction& instruction, bool is_early, RegionBuilder& builder, Variables& variables) {
  const Opcode* opcode = Dialect::get().find(instruction.opcode);
  if (opcode == nullptr) fail(Status::Unsupported, "the opcode is unknown");
  Operation operation(*opcode, builder, variables);
  operation.set_flag("gpu", instruction.exec_type == "GPU");
  operation.set_flag("early", is_early);
  const std::span<const Field> fields = operation.bind(instruction.fields);
  const ValueIds results = operation.add(fields.size());
  if (instruction.opcode.starts_with("print")) return variables.print(results[0]);
  for (size_t i = 0; i < fields.size(); ++i)
    variables.set(fields[i].text, as_declared(results[i], instruction, fields[i], builder));
}

}  // namespace ndg::core::systemml
