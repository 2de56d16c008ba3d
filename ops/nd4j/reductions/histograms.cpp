// Ops that count elements into bins, or turn indices into masks.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {
namespace {

Var count_into(const Var& bins, const Var& weights, const Dim& count, DType dtype) {
  const Var amounts = weights ? cast(weights, dtype) : full(bins.builder(), {dtype, bins.shape()}, 1);
  return invoke("unsorted_segment_sum", {amounts, bins}, {{"count", count}});
}

Var one_hot(const Inputs& x, const Call& call) {
  const int64_t rank = x[0].rank() + 1;
  const int64_t axis = checked_axis(call.integer("axis"), rank);
  const DType dtype = call.dtype_or("dtype", x[1] ? x[1].dtype() : DType::Float32);
  const auto value = [&](size_t input, const char* name) {
    return x[input] ? reshape(cast(x[input], dtype), {}) : full(x.builder, {dtype, {}}, call.scalar(name));
  };
  const Var indices = along_axis(count_to(x.builder, call.size("depth")), axis, rank);
  return select(invoke("equals", {cast(expand(x[0], axis), DType::Int64), indices}), value(1, "on"), value(2, "off"));
}

// With the width as an input, the first integer is the dtype.
void bind_mask_arguments(Nd4jCall& call) {
  if (call.inputs.size() > 1 && !call.iargs.empty()) call.iargs.insert(call.iargs.begin(), 0);
  if (call.inputs.size() > 1 && !call.dargs.empty()) call.iargs.clear();
}

// TensorFlow's graphs give an exact length, and then weights, which may be empty.
bool is_as_tensorflow(const Inputs& x) {
  return !x[1] && x[2] && x[3] && (product(x[3].shape()) == 0 || (x[3].rank() > 0 && x[3].shape() == x[0].shape()));
}

Var bin_count_length(const Inputs& x, const Call& call) {
  const auto bound = [&](size_t input, const char* name) {
    const bool is_given = x[input] && product(x[input].shape()) > 0;
    return is_given ? reshape(x[input], {}) : size_value(x.builder, call.size(name));
  };
  const Var least = bound(2, "min_length");
  const Var longest = is_as_tensorflow(x) ? least : bound(3, "max_length");
  return invoke("minimum", {invoke("maximum", {count_spanned_by(x[0]), least}), longest});
}

Var bin_count(const Inputs& x, const Call& call) {
  const Dim& length = call.size("length");
  const size_t position = is_as_tensorflow(x) ? 3 : 1;
  const Var weights = x[position] && product(x[position].shape()) > 0 ? x[position] : Var();
  if (weights) call.expect_shape(position, x[0].shape());
  const Var bins = compute("bins in range", {x[0], size_value(x.builder, length)},
                           [](Terms& t) { return select(t[0] < t[1], cast(t[0], DType::Int64), -1); });
  return count_into(bins, weights, length, call.dtype_or("dtype", weights ? weights.dtype() : DType::Int32));
}

Var count_evenly(const Var& x, const Var& low, const Var& high, const Dim& count) {
  require(count > 0, "attribute 'bins': expected 1 or more, got {}", count);
  const Var bins = compute("even bins", {x, low, high, size_value(x.builder(), count)}, [](Terms& t) {
    const Expr start = cast(t[1], DType::Float64);
    return clamp(cast((t[0] - start) * t[3] / (t[2] - start), DType::Int64), 0, t[3] - 1);
  });
  return count_into(bins, {}, count, DType::Int64);
}

Var confusion_matrix(const Inputs& x, const Call& call) {
  for (size_t input = 1; input < x.all.size(); ++input) {
    if (x[input]) call.expect_shape(input, x[0].shape());
  }
  const Dim& classes = call.size("classes");
  const DType dtype = call.dtype_or("dtype", x[2] ? x[2].dtype() : DType::Int64);
  const Var cells = invoke("stack", {cast(x[0], DType::Int64), cast(x[1], DType::Int64)}, {{"axis", -1}});
  return invoke("scatter_nd", {cells, x[2] ? cast(x[2], dtype) : full(x.builder, {dtype, x[0].shape()}, 1)},
                {{"shape", Dims{classes, classes}}});
}

Var sum_listed(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var read = slice_as_python(x[0], 1, {}, {}, 2);
  const Var has_ended = invoke("running_sum", {invoke("lessthanorequal_scalar", {read}, {{"scalar", -1}})});
  const Var terms =
      compute("listed values", {expand(read, 2), expand(has_ended, 2), integer_list(x.builder, call.sizes("values"))},
              [](Terms& t) { return select((cast(t[0], DType::Int64) == t[2]) & (t[1] == 0), t[0], 0); });
  return cast(reduce("reduce_sum", terms, {1}), x[0].dtype());
}

}  // namespace

void declare_nd4j_histograms(Registry& registry) {
  const SampleInput indices{{3, 7}, 0, 5, DType::Int32};
  const SampleInput weights{{3, 7}};
  registry.declare("onehot", "For each index, a new axis of some depth that is on at the index and off elsewhere.")
      .inputs({"indices", optional("on_array"), optional("off_array")})
      .attributes({attr::integer("axis", -1).iarg(0), attr::integer("depth").iarg(1).or_input(1),
                   attr::number("on", 1).targ(0), attr::number("off", 0).targ(1),
                   attr::dtype("dtype").darg(0).optional()})
      .composite(one_hot)
      .sample({SampleInput{{3, 7}, 0, 5}}, {{"depth", 4}, {"axis", 1}});

  registry
      .declare("sequence_mask",
               "For each length, a row that is true for that many positions. width, if unset, is the longest.")
      .inputs({"lengths"})
      .attributes(
          {attr::integer("width").iarg(0).or_input(1).optional(), attr::dtype("dtype", DType::Bool).darg(0).iarg(1)})
      .irregular_nd4j(bind_mask_arguments)
      .sized_by_data(
          {"width", [](const Inputs& x, const Call&) { return count_spanned_by(cast(x[0], DType::Int64) + -1); }})
      .composite([](const Inputs& x, const Call& call) {
        return cast(invoke("less", {count_to(x.builder, call.size("width")), expand(x[0], -1)}), call.dtype("dtype"));
      })
      .sample({indices})
      .sample({indices}, {{"width", 6}, {"dtype", DType::Float32}});

  registry
      .declare("bincount",
               "How often each number from 0 occurs, or the sum of its weights. length, if unset, is one more than the "
               "largest, within the two bounds. Other numbers are left out.")
      .inputs(
          {{"x", TypeSet::Integer}, optional("weights"), optional("min_length_array"), optional("max_length_array")})
      .attributes({attr::integer("min_length", 0).iarg(0),
                   attr::integer("max_length", std::numeric_limits<int32_t>::max()).iarg(1),
                   attr::dtype("dtype").darg(0).optional(), attr::integer("length").optional()})
      .irregular_nd4j([](Nd4jCall& call) {
        if (call.inputs.size() == 3) call.inputs.insert(call.inputs.begin() + 1, kAbsent);
      })
      .sized_by_data({"length", bin_count_length})
      .composite(bin_count)
      .sample({indices}, {{"min_length", 7}})
      .sample({indices, weights}, {{"length", 4}});

  registry.declare("histogram", "How many elements lie in each of some equal bins, from the smallest to the largest.")
      .inputs({"x"})
      .attributes({attr::integer("bins").iarg(0)})
      .composite([](const Inputs& x, const Call& call) {
        return count_evenly(x[0], invoke("reduce_min", x.all), invoke("reduce_max", x.all), call.size("bins"));
      })
      .sample({weights}, {{"bins", 5}});
  registry
      .declare("histogram_fixed_width",
               "histogram, between two limits. Elements beyond those go to the first or last bin.")
      .inputs({"x", "limits"})
      .attributes({attr::integer("bins", 100).iarg(0).or_input(2)})
      .composite([](const Inputs& x, const Call& call) {
        require(product(x[1].shape()) == 2, "input 'limits': expected 2 elements, got the shape {}", x[1].shape());
        return count_evenly(x[0], pick(flat(x[1]), 0, 0), pick(flat(x[1]), 0, 1), call.size("bins"));
      })
      .sample({weights, SampleInput{{2}}}, {{"bins", 5}});

  registry
      .declare("confusion_matrix",
               "How often each label, by row, met each prediction, or the sum of those weights. classes, if unset, is "
               "one more than the largest of them.")
      .inputs({"labels", "predictions", optional("weights")})
      .attributes({attr::integer("classes").iarg(0).optional(), attr::dtype("dtype").darg(0).optional()})
      .irregular_nd4j([](Nd4jCall& call) {
        if (!call.iargs.empty() && call.iargs[0] <= 0) call.iargs.clear();
      })
      .sized_by_data(
          {"classes", [](const Inputs& x, const Call&) { return count_spanned_by(invoke("maximum", {x[0], x[1]})); }})
      .composite(confusion_matrix)
      .sample({indices, indices})
      .sample({indices, indices, weights}, {{"classes", 6}});

  registry
      .declare("firas_sparse",
               "For each row and each of some values, the sum of the elements whose whole part is that value. Only the "
               "even columns count, up to the first whose whole part is negative.")
      .inputs({"x"})
      .attributes({attr::integers("values").iargs()})
      .composite(sum_listed)
      .sample({SampleInput{{3, 7}, -1, 5}}, {{"values", Axes{3, 1}}});
}

}  // namespace ndg::core
