// Sequences of tensors, and optionals. They never change, and no plan holds them.
#include "ir/array_list.h"
#include "loops/loops.h"
#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// A negative position counts from the end. `room` is 1 where the end itself is allowed.
int64_t position_in(const ArrayList& list, const Call& call, int64_t room, int64_t otherwise) {
  const int64_t position = call.has("position") ? call.integer("position") : otherwise;
  require(position >= -list.size() && position < list.size() + room,
          "input 'position': the sequence has {} entries, and none at {}", list.size(), position);
  return position < 0 ? position + list.size() : position;
}

void append(ArrayList& list, const NDArray& entry) {
  require(list.size() == 0 || entry.dtype() == list.dtype, "expected entries of {}, got {}", list.dtype, entry.dtype());
  list.set(list.size(), entry);
}

void append(ArrayList& list, const ArrayList& source, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; ++index) append(list, source.at(index));
}

Value construct(const Values& x, const Call& /*call*/, Device /*device*/) {
  ArrayList list;
  for (const Value& entry : x) append(list, entry.dense());
  return list;
}

Value insert(const Values& x, const Call& call, Device /*device*/) {
  const ArrayList& old = x[0].list();
  const int64_t position = position_in(old, call, 1, old.size());
  // A copy shares its entries, so a loop that appends takes no time for those before.
  ArrayList list = position == old.size() ? old : ArrayList();
  append(list, old, list.size(), position);
  append(list, x[1].dense());
  append(list, old, position, old.size());
  return list;
}

Value erase(const Values& x, const Call& call, Device /*device*/) {
  const ArrayList& old = x[0].list();
  const int64_t position = position_in(old, call, 0, -1);
  ArrayList list;
  list.dtype = old.dtype;
  append(list, old, 0, position);
  append(list, old, position + 1, old.size());
  return list;
}

Axes piece_sizes(const Values& x, const Call& call, int64_t length) {
  Axes sizes = {1};
  if (call.has_input(1)) {
    require(is_integer(x[1].dtype()), "input 'split': expected integers, got {}", x[1].dtype());
    sizes.clear();
    std::ranges::transform(scalars_of(x[1].dense()), std::back_inserter(sizes), &Scalar::to_int64);
  }
  if (call.has_input(1) && x[1].dense().rank() > 0) return sizes;
  const int64_t each = sizes[0];
  require(each > 0 && length / each <= ArrayList::kMaxLength,
          "input 'split': expected a size that makes 0 to {} pieces of {}, got {}", ArrayList::kMaxLength, length,
          each);
  sizes.assign(length / each, each);
  if (length % each != 0) sizes.push_back(length % each);
  return sizes;
}

Value split_to_sequence(const Values& x, const Call& call, Device /*device*/) {
  const NDArray& whole = x[0].dense();
  const int64_t axis = checked_axis(call.integer("axis"), whole.rank());
  const int64_t length = whole.shape()[axis];
  ArrayList list;
  list.dtype = whole.dtype();
  int64_t start = 0;
  for (const int64_t size : piece_sizes(x, call, length)) {
    require(size >= 0 && size <= length - start,
            "input 'split': expected sizes that add up to {}, got more or a negative one", length);
    Shape shape = whole.shape();
    Strides strides = whole.strides();
    shape[axis] = size;
    const int64_t shift = element_count(shape) > 0 ? start * strides[axis] : 0;
    if (!call.has_input(1) && !call.flag("keepdims")) {
      shape.erase(shape.begin() + axis);
      strides.erase(strides.begin() + axis);
    }
    append(list, whole.view(shape, strides, shift));
    start += size;
  }
  require(start == length, "input 'split': expected sizes that add up to {}, got {}", length, start);
  return list;
}

Value concat_from_sequence(const Values& x, const Call& call, Device device) {
  const ArrayList& list = x[0].list();
  require(list.size() > 0, "input 'input_sequence': expected at least one entry");
  const bool stacks = call.flag("new_axis");
  const int64_t axis = checked_axis(call.integer("axis"), list.at(0).rank() + (stacks ? 1 : 0));
  std::vector<NDArray> parts;
  Shape shape;
  for (int64_t index = 0; index < list.size(); ++index) {
    Shape own = list.at(index).shape();
    Strides strides = list.at(index).strides();
    require(own.size() == list.at(0).shape().size(), "entry {}: expected rank {}, got the shape {}", index,
            list.at(0).rank(), own);
    if (stacks) {
      own.insert(own.begin() + axis, 1);
      strides.insert(strides.begin() + axis, 0);
    }
    parts.push_back(list.at(index).view(own, strides));
    if (index > 0) own[axis] = shape[axis] = checked_add(shape[axis], own[axis]);
    require(index == 0 || own == shape, "entry {}: the shape {} does not join {} along axis {}", index,
            list.at(index).shape(), list.at(0).shape(), axis);
    shape = own;
  }
  if (list.dtype == DType::Utf8) device = Device::cpu();
  const NDArray result(list.dtype, shape, device);
  const ArrayAccess target = ArrayAccess::write(result, device);
  for (int64_t start = 0; const NDArray& part : parts) {
    copy(device, ArrayAccess::read(part, device), target.slice(axis, start, part.shape()[axis]));
    start += part.shape()[axis];
  }
  return result;
}

Value entry_at(const Values& x, const Call& call, Device /*device*/) {
  return x[0].is_list() ? x[0].list().at(position_in(x[0].list(), call, 0, 0)) : x[0];
}

OpDecl& declare_on(Registry& registry, const char* name, const char* doc, std::initializer_list<InputSpec> inputs,
                   ListBody body) {
  return registry.declare(name, doc).inputs(inputs).on_lists(std::move(body));
}

void declare_optionals(Registry& registry) {
  const auto holds_something = [](const Values& x) { return !x.empty() && x[0].is_present() && !x[0].is_none(); };
  declare_on(registry, "Optional", "An optional that holds the input, or nothing.",
             {optional("input", TypeSet::AnyKind)},
             {[=](const Values& x, const Call&, Device) { return holds_something(x) ? x[0] : None(); }})
      .attributes({attr::text("type").optional()});
  declare_on(
      registry, "OptionalHasElement", "Whether an optional holds something.", {optional("input", TypeSet::AnyKind)},
      {[=](const Values& x, const Call&, Device) { return array_of_scalars({holds_something(x)}, DType::Bool, {}); }});
  declare_on(registry, "OptionalGetElement", "What an optional holds.", {{"input", TypeSet::AnyKind}},
             {[=](const Values& x, const Call&, Device) {
               require(holds_something(x),
                       "input 'input': expected an optional that holds something, got an empty one");
               return x[0];
             }});
}

}  // namespace

void declare_sequences(Registry& registry) {
  declare_optionals(registry);
  const InputSpec sequence("input_sequence", TypeSet::List);
  const auto position = [](int input) { return attr::integer("position").or_input(input).optional(); };
  declare_on(registry, "SequenceEmpty", "A sequence with no entries.", {},
             {[](const Values&, const Call& call, Device) {
               ArrayList list;
               list.dtype = call.dtype("dtype");
               return list;
             }})
      .attributes({attr::dtype("dtype", DType::Float32)});
  declare_on(registry, "SequenceConstruct", "A sequence of the inputs.", {variadic("inputs", TypeSet::Any)},
             {construct});
  declare_on(
      registry, "SequenceLength", "The number of entries.", {sequence},
      {[](const Values& x, const Call&, Device) { return array_of_scalars({x[0].list().size()}, DType::Int64, {}); }});
  declare_on(registry, "SequenceAt", "The entry at a position.", {sequence, "position"}, {entry_at})
      .attributes({position(1)});
  declare_on(registry, "(entry or tensor)",
             "The entry of a sequence at a position, or a tensor itself, for SequenceMap.",
             {{"input", TypeSet::AnyKind}, "position"}, {entry_at})
      .attributes({position(1)});
  declare_on(registry, "SequenceInsert", "The sequence with one more entry, by default at its end.",
             {sequence, {"tensor", TypeSet::Any}, optional("position")}, {insert})
      .attributes({position(2)});
  declare_on(registry, "SequenceErase", "The sequence without one entry, by default its last.",
             {sequence, optional("position")}, {erase})
      .attributes({position(1)});
  declare_on(registry, "SplitToSequence", "A sequence of the pieces along an axis.",
             {{"input", TypeSet::Any}, optional("split")}, {split_to_sequence})
      .attributes({attr::integer("axis", 0), attr::flag("keepdims", true)});
  declare_on(registry, "ConcatFromSequence", "The entries, joined along an axis or stacked along a new one.",
             {sequence}, {concat_from_sequence})
      .attributes({attr::integer("axis"), attr::flag("new_axis")});
}

}  // namespace ndg::core::onnx
