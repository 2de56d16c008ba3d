// ND4J's gathers and scatters, over take, put and put_nd.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/counted_lists.h"
#include "ops/nd4j/encoding.h"
#include "ops/rows.h"

namespace ndg::core {
namespace {

// These are in the order of scatter_update's codes.
enum Update { Add, Subtract, Multiply, Divide, SubtractFrom, DivideInto, Replace, Max, Min };

Var update_slices(const Var& x, const Var& indices, const Var& given, Update how) {
  const Dims shape = joined(indices.shape(), slice(x.shape(), 1, x.rank()));
  const Var stretched = product(given.shape()) == product(shape) ? reshape(given, shape) : given;
  require(stretched.rank() == 0 || stretched.shape() == shape, "input 'updates': expected the shape {}, got {}", shape,
          given.shape());
  const Var updates = broadcast_to(cast(stretched, x.dtype()), shape);
  switch (how) {
    case Add: return put(x, indices, updates, "add");
    case Subtract: return put(x, indices, invoke("neg", {updates}), "add");
    case Multiply: return put(x, indices, updates, "multiply");
    case Divide: return x / put(full(x.builder(), x.type(), 1), indices, updates, "multiply");
    case SubtractFrom: return put(x, indices, updates - take(x, indices, 0), "replace");
    case DivideInto: return put(x, indices, updates / take(x, indices, 0), "replace");
    default: return put(x, indices, updates, how == Replace ? "replace" : how == Max ? "max" : "min");
  }
}

void declare_slice_update(Registry& registry, const char* name, const char* alias, const char* effect, Update how) {
  registry.declare(name, fmt::format("A copy of x, whose slices at some indices along the first axis {}.", effect))
      .also({alias})
      .inputs({"x", {"indices", TypeSet::Integer}, "updates"})
      .composite([how](const Inputs& x, const Call& call) {
        call.expect_rank_from(0, 1);
        return update_slices(x[0], x[1], x[2], how);
      })
      .sample({SampleInput{{5, 12}}, SampleInput{{2, 2}, 0, 5, DType::Int32}, SampleInput{{2, 2, 12}, 1, 3}});
}

Var update_spanning_slices(const Inputs& x, const Call& call) {
  const int64_t code = call.integer("operation");
  require(code >= Add && code <= Replace, "attribute 'operation': expected 0 to 6, got {}", code);
  const AxisSet spanned = checked_axes(call.integers("axes"), x[0].rank());
  call.expect_rank(1, x[0].rank());
  const Var result = update_slices(as_rows(x[0], spanned), integer_list(x.builder, call.sizes("index_list")),
                                   as_rows(x[1], spanned), static_cast<Update>(code));
  return from_rows(result, x[0].shape(), spanned);
}

Var update_at_coordinates(const Var& x, const Var& indices, const Var& updates, const char* combine) {
  return invoke("put_nd", {x, indices, cast(updates, x.dtype())}, {{"combine", combine}});
}

void declare_coordinate_update(Registry& registry, const char* name, const char* effect, Update how) {
  registry
      .declare(name,
               fmt::format("A copy of x, whose slices at the coordinates in the last axis of indices {}.", effect))
      .inputs({"x", {"indices", TypeSet::Integer}, "updates"})
      .composite([how](const Inputs& x, const Call&) {
        return update_at_coordinates(x[0], x[1], how == Subtract ? invoke("neg", {x[2]}) : x[2],
                                     how == Replace ? "replace" : "add");
      })
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{7, 2}, 0, 3, DType::Int64}, SampleInput{{7, 12}}});
}

Var gather(const Inputs& x, const Call& call) {
  const int64_t axis = call.integer("axis");
  if (x[1]) return take(x[0], x[1], axis);
  if (call.has("index")) return take(x[0], size_value(x.builder, call.size("index")), axis);
  return take(x[0], integer_list(x.builder, call.sizes("index_list")), axis);
}

// For ND4J, one index after the axis is a scalar, which drops that axis.
void bind_lone_index(Nd4jCall& call) {
  if (call.iargs.size() != 2) return;
  call.named.emplace_back("index", call.iargs.back());
  call.iargs.pop_back();
}

// A single index is therefore saved as an input, whose rank says whether the axis stays.
void encode_lone_index(Nd4jEncoding& call, const Node& node) {
  const char* name = node.attributes.has("index") ? "index" : "index_list";
  if (call.inputs.size() > 1 || (!node.attributes.has("index") && call.iargs.size() != 2)) return;
  call.iargs.resize(std::min<size_t>(call.iargs.size(), 1));
  call.named.clear();
  call.add_constant(name, node.attributes.get(name));
  call.insert_input(name, 1);
}

void declare_gathers(Registry& registry) {
  registry.declare("gather", "take, with the indices as an input, as index_list, or as one index that drops the axis.")
      .inputs({{"x", TypeSet::Any}, optional("indices", TypeSet::Integer)})
      .attributes({attr::integer("axis", 0).iarg(0).or_input(2), attr::integers("index_list").iargs(1).optional(),
                   attr::integer("index").optional()})
      .irregular_nd4j(bind_lone_index)
      .irregular_saving(encode_lone_index)
      .composite(gather)
      .sample({SampleInput{{5, 12}}, SampleInput{{7}, 0, 5, DType::Int64}})
      .sample({SampleInput{{5, 12}}}, {{"axis", 1}, {"index_list", Axes{3, 0}}});

  registry
      .declare("embedding_lookup",
               "take along the first axis. The last input is the indices, and the others are one table. Or they are "
               "its rows, and the indices are then flattened.")
      .inputs({variadic("arrays")})
      .irregular_saving([](Nd4jEncoding& call, const Node&) { call.iargs = {0}; })
      .composite([](const Inputs& x, const Call&) {
        require(x.all.size() > 1, "the input of indices is missing");
        const Vars rows(x.all.begin(), x.all.end() - 1);
        return rows.size() > 1 ? take(invoke("stack", rows), flat(x.all.back()), 0) : take(rows[0], x.all.back(), 0);
      })
      .sample({SampleInput{{5, 12}}, SampleInput{{7}, 0, 5, DType::Int64}});
}

}  // namespace

void declare_nd4j_gather_scatter(Registry& registry) {
  declare_slice_update(registry, "scatter_add", "ScatterAdd", "have the updates added", Add);
  declare_slice_update(registry, "scatter_sub", "ScatterSub", "have the updates subtracted", Subtract);
  declare_slice_update(registry, "scatter_mul", "ScatterMul", "are multiplied by the updates", Multiply);
  declare_slice_update(registry, "scatter_div", "ScatterDiv", "are divided by the product of their updates", Divide);
  declare_slice_update(registry, "scatter_max", "ScatterMax", "are raised to the updates", Max);
  declare_slice_update(registry, "scatter_min", "ScatterMin", "are lowered to the updates", Min);
  declare_slice_update(registry, "scatter_upd", "ScatterUpdate", "are replaced by their last updates", Replace);
  declare_coordinate_update(registry, "scatter_nd_add", "have the updates added", Add);
  declare_coordinate_update(registry, "scatter_nd_sub", "have the updates subtracted", Subtract);
  declare_coordinate_update(registry, "scatter_nd_update", "are replaced by their last updates", Replace);

  registry.declare("scatter_nd", "scatter_nd_add into zeros of some shape.")
      .inputs({{"indices", TypeSet::Integer}, "updates"})
      .attributes({attr::integers("shape").or_input(2)})
      .composite([](const Inputs& x, const Call& call) {
        return update_at_coordinates(full(x.builder, {x[1].dtype(), call.sizes("shape")}, 0), x[0], x[1], "add");
      })
      .sample({SampleInput{{7, 2}, 0, 3, DType::Int64}, SampleInput{{7, 12}}}, {{"shape", Axes{3, 5, 12}}});

  registry
      .declare("scatter_update",
               "A copy of x, in which some of the slices that span the axes are updated. For a slice s and its update "
               "u, the operations from 0 are s + u, s - u, s u, s / u, u - s, u / s and u.")
      .also({"scatterupdate"})
      .inputs({"x", "updates"})
      .attributes(
          {attr::integer("operation", 0).iarg(0), attr::integers("axes", Axes()), attr::integers("index_list", Axes())})
      .irregular_nd4j(bind_counted_lists(1, {"axes", "index_list"}))
      .irregular_saving(encode_counted_lists({"axes", "index_list"}))
      .composite(update_spanning_slices)
      .sample({SampleInput{{5, 12}}, SampleInput{{5, 2}}}, {{"operation", 1}, {"axes", 0}, {"index_list", Axes{7, 0}}});
  declare_gathers(registry);
}

}  // namespace ndg::core
