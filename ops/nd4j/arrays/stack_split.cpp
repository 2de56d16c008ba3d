// Stacking arrays and splitting them, over concat and narrow.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/rows.h"

namespace ndg::core {
namespace {

int64_t axis_of(const Call& call) { return checked_axis(call.integer("axis"), call.input(0).rank()); }

Var stack(const Inputs& x, const Call& call) {
  Vars parts;
  for (const Var& part : x.all) {
    call.expect_shape(parts.size(), x[0].shape());
    parts.push_back(expand(part, call.integer("axis")));
  }
  return invoke("concat", parts, {{"axis", call.get("axis")}});
}

Vars unstack(const Inputs& x, const Call& call) {
  Vars pieces(checked_piece_count(x[0].size(axis_of(call)).value()));
  for (int64_t i = 0; i < std::ssize(pieces); ++i) pieces[i] = pick(x[0], axis_of(call), i);
  return pieces;
}

Vars split(const Inputs& x, const Call& call) {
  const Dim size = x[0].size(axis_of(call));
  const int64_t count = call.integer("count");
  require(count > 0 && size / count * count == size, "attribute 'count': expected a divisor of {}, got {}", size,
          count);
  Vars pieces(checked_piece_count(count));
  for (int64_t i = 0; i < count; ++i) pieces[i] = narrow(x[0], axis_of(call), size / count * i, size / count);
  return pieces;
}

Vars split_by_sizes(const Inputs& x, const Call& call) {
  const Dim size = x[0].size(axis_of(call));
  Dims sizes = call.sizes("sizes");
  Dim rest = size;
  for (const Dim& each : sizes) rest = rest - max(each, 0);
  if (const auto open = std::ranges::find(sizes, Dim(-1)); open != sizes.end()) *open = std::exchange(rest, 0);
  require(rest == 0 && !sizes.empty(), "attribute 'sizes': expected a total of {}, got {}", size, call.sizes("sizes"));
  Vars pieces;
  Dim start = 0;
  for (const Dim& each : sizes) pieces.push_back(narrow(x[0], axis_of(call), std::exchange(start, start + each), each));
  return pieces;
}

Vars tear(const Inputs& x, const Call& call) {
  const AxisSet kept = checked_axes(call.integers("axes"), x[0].rank());
  Dims shape;
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (kept[axis]) shape.push_back(x[0].size(axis));
  }
  const Var rows = as_rows(x[0], kept);
  return invoke_all(x.builder, "unstack", {reshape(rows, joined({rows.size(0)}, shape))});
}

// ND4J takes the array and the axis of a split in either order, and tells them apart by their sizes.
void find_split_axis(Binding& binding, const Values& given) {
  const auto is_one_number = [](const Value& value) { return value.is_dense() && value.dense().count() == 1; };
  if (given.size() == 2 && !is_one_number(given[0]) && is_one_number(given[1]))
    std::swap(binding.operands.at(0), binding.attribute_inputs.at(0).input);
}

}  // namespace

void declare_nd4j_stack_split(Registry& registry) {
  const SampleInput block{{3, 4, 12}};

  registry.declare("stack", "The arrays, side by side along a new axis.")
      .also({"Pack", "pack"})
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .composite(stack)
      .sample({block, block}, {{"axis", -1}})
      .sample({SampleInput{{}}, SampleInput{{}}});

  registry.declare("unstack", "Each slice of x along an axis, which is dropped.")
      .also({"unpack"})
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("axis", 0).iarg(0)})
      .behaves(Behaviour::View)
      .composite(unstack)
      .sample({block}, {{"axis", 1}});

  registry.declare("split", "x in count equal pieces along an axis.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integer("count").iarg(0), attr::integer("axis", 0).iarg(1)})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.inputs.size() == 2) call.take_input(0, "axis");
      })
      .irregular_saving([](Nd4jEncoding& call, const Node&) { call.insert_input("axis", 0); })
      .behaves(Behaviour::View)
      .composite(split)
      .follows_arrays(find_split_axis)
      .sample({block}, {{"count", 2}, {"axis", 2}});

  registry.declare("split_v", "x in pieces of some sizes along an axis. One size may be -1, and is then what is left.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("sizes").or_input(1), attr::integer("axis", 0).iarg(0).or_input(2)})
      .behaves(Behaviour::View)
      .composite(split_by_sizes)
      .sample({block}, {{"sizes", Axes{5, -1, 3}}, {"axis", 2}});

  registry.declare("tear", "Each slice of x that spans some axes, in C order.")
      .inputs({{"x", TypeSet::Any}})
      .attributes({attr::integers("axes").iargs()})
      .behaves(Behaviour::View)
      .composite(tear)
      .sample({block}, {{"axes", Axes{0, 2}}});

  registry.declare("parallel_stack", "stack along a new first axis.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .composite([](const Inputs& x, const Call&) { return invoke("stack", x.all); })
      .sample({block, block});
}

}  // namespace ndg::core
