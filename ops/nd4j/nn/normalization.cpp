// ND4J's layer norm, batch norm and local response normalisation, and its clipping by a norm.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

double checked_limit(const Call& call) {
  const double limit = call.number("limit");
  require(limit >= 0, "attribute 'limit': expected 0 or more, got {}", limit);
  return limit;
}

void declare_by_rows(Registry& registry, const char* name, const char* doc, bool averages) {
  registry
      .declare(name, fmt::format("x, scaled down so that {} is at most limit. With axes unset, over all of them.", doc))
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::number("limit").targ(0), attr::integers("axes").iargs().optional()})
      .expression([averages](Terms& x, const Call& call) {
        x.reduce_over(chosen_axes(call, x.rank()));
        const Expr value = cast(x[0], compute_type(x[0].dtype()));
        const Expr limit =
            Expr::parameter(checked_limit(call) * static_cast<double>(averages ? x.row_length().current() : 1));
        const Expr norm = sqrt(row_sum(value * value));
        return cast(value * select(norm <= limit, 1, limit / norm), x[0].dtype());
      })
      .sample({SampleInput{{3, 5, 12}}}, {{"limit", averages ? 0.6 : 8}, {"axes", 2}})
      .sample({SampleInput{{7, 2}}}, {{"limit", 0.1}});
}

Vars clip_by_global_norm(const Inputs& x, const Call& call) {
  const double limit = checked_limit(call);
  Vars squares;
  for (const Var& each : x.all)
    squares.push_back(invoke("reduce_sqnorm", {cast(each, compute_type(call.common_dtype()))}));
  const Var norm = invoke("sqrt", {invoke("mergeadd", squares)});
  const Var is_within = invoke("lessthanorequal_scalar", {norm}, {{"scalar", limit}});
  const Var one = number_like(norm, 1);
  const Var factor = select(is_within, one, number_like(norm, limit) / select(is_within, one, norm));
  Vars results;
  for (const Var& each : x.all) results.push_back(cast(each * factor, each.dtype()));
  results.push_back(cast(norm, call.common_dtype()));
  return results;
}

Var layer_norm(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.flag("channels_first") && x[0].rank() > 1 ? 1 : -1, x[0].rank());
  const auto per_channel = [&](size_t input) {
    call.expect_shape(input, {x[0].size(axis)});
    return along_axis(x[input], axis, x[0].rank());
  };
  const Var scaled = invoke("normalize", {x[0]}, {{"axes", call.get("axes")}}) * per_channel(1);
  return x[2] ? scaled + per_channel(2) : scaled;
}

Var batchnorm(const Inputs& x, const Call& call) {
  const AxisSet axes = checked_axes(call.integers("axes"), x[0].rank());
  Dims shape = x[0].shape();
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (!axes[axis]) shape[axis] = 1;
  }
  const auto per_channel = [&](size_t input) {
    call.expect_shape(input, x[input].rank() == 1 && axes.count() == 1 ? Dims{product(shape)} : shape);
    return reshape(cast(x[input], compute_type(x[input].dtype())), shape);
  };
  Var scale = invoke("rsqrt", {per_channel(2) + call.scalar("epsilon")});
  if (x[3]) scale = scale * per_channel(3);
  const Var scaled = (x[0] - per_channel(1)) * scale;
  return cast(x[4] ? scaled + per_channel(4) : scaled, call.common_dtype());
}

// ND4J passes beta in gamma's place when there is no gamma.
void bind_gamma_and_beta(Nd4jCall& call) {
  if (call.iargs.size() < 2) return;
  const bool scales = call.iargs[0] != 0;
  const bool offsets = call.iargs[1] != 0;
  const size_t expected = 3 + (scales ? 1 : 0) + (offsets ? 1 : 0);
  require(call.inputs.size() >= expected, "expected {} inputs, got {}", expected, call.inputs.size());
  call.inputs.resize(expected);
  if (!scales) call.inputs.insert(call.inputs.begin() + 3, kAbsent);
}

Var local_response(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  require(call.integer("radius") >= 0, "attribute 'radius': expected 0 or more, got {}", call.size("radius"));
  const Dim channels = x[0].size(-1);
  const int64_t radius = min(call.size("radius"), channels).value();
  const Var squares =
      pad_axis(invoke("square", {cast(x[0], compute_type(x[0].dtype()))}), x[0].rank() - 1, radius, radius);
  Vars neighbours;
  for (int64_t start = 0; start <= 2 * radius; ++start) neighbours.push_back(narrow(squares, -1, start, channels));
  const Var base = invoke("mergeadd", neighbours) * call.scalar("alpha") + call.scalar("bias");
  return cast(x[0] * invoke("pow", {base}, {{"scalar", -call.number("beta")}}), x[0].dtype());
}

Vars fused_batch_norm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  const int64_t axis = call.flag("channels_first") ? 1 : x[0].rank() - 1;
  Axes others = all_axes(x[0].rank());
  others.erase(others.begin() + axis);
  const bool is_training = call.flag("training");
  require(is_training || (x[3] && x[4]), "input 'mean' or 'variance' is missing");
  for (size_t input = 1; input < (is_training ? 3 : 5); ++input) call.expect_shape(input, {x[0].size(axis)});
  const Var mean = is_training ? reduce("reduce_mean", x[0], others) : x[3];
  const Var variance = is_training ? reduce("reduce_variance", x[0], others) : x[4];
  const auto spread = [&](const Var& vector) { return along_axis(vector, axis, x[0].rank()); };
  const Var scale = x[1] * invoke("rsqrt", {variance + call.scalar("epsilon")});
  const Var y = cast((x[0] - spread(mean)) * spread(scale) + spread(x[2]), x[0].dtype());
  if (!is_training) return {y, mean, variance};
  const Dim count = product(with_ones_at(x[0].shape(), AxisSet().set(axis)));
  const Var correction =
      invoke("realdiv", {cast(size_value(x.builder, count), DType::Float64), size_value(x.builder, max(count - 1, 1))});
  return {y, mean, variance * cast(correction, variance.dtype())};
}

void declare_tensorflow_forms(Registry& registry) {
  constexpr TypeSet kFloating = TypeSet::Floating;
  registry
      .declare("lrn", "x / (bias + alpha s)^beta, where s is the sum of squares within a radius along the last axis.")
      .also({"local_response_normalization"})
      .inputs({{"x", kFloating}})
      .attributes({attr::integer("radius", 5).iarg(0), attr::number("bias", 1).targ(0),
                   attr::number("alpha", 1).targ(1), attr::number("beta", 0.5).targ(2)})
      .composite(local_response)
      .sample({SampleInput{{2, 3, 4, 12}}}, {{"radius", 2}});

  const SampleInput vector{{4}, 0.5, 2};
  registry
      .declare(
          "fused_batch_norm",
          "Batch normalisation, and the mean and variance. In training those are the batch's, and the variance that "
          "is given back is divided by n - 1.")
      .inputs({{"x", kFloating},
               {"scale", kFloating},
               {"offset", kFloating},
               optional("mean", kFloating),
               optional("variance", kFloating)})
      .attributes(
          {attr::flag("channels_first").iarg(0), attr::flag("training").iarg(1), attr::number("epsilon", 1e-3).targ(0)})
      .composite(fused_batch_norm)
      .batch_norm()
      .sample({SampleInput{{2, 4, 3, 5}}, vector, vector, vector, vector}, {{"channels_first", true}})
      .sample({SampleInput{{2, 3, 5, 4}}, vector, vector}, {{"training", true}});
}

}  // namespace

void declare_nd4j_normalization(Registry& registry) {
  declare_by_rows(registry, "clipbynorm", "its Euclidean norm over some axes", false);
  declare_by_rows(registry, "clipbyavgnorm", "its Euclidean norm over some axes, divided by the count of elements,",
                  true);
  registry
      .declare("clip_by_global_norm",
               "The arrays, scaled down together so that the Euclidean norm of them all is at most limit, and then the "
               "norm that they had.")
      .inputs({variadic("arrays", TypeSet::Floating)})
      .attributes({attr::number("limit").targ(0)})
      .composite(clip_by_global_norm)
      .sample({SampleInput{{3, 12}}, SampleInput{{5}}}, {{"limit", 2}});
  declare_tensorflow_forms(registry);
  registry
      .declare("layer_norm",
               "standardize over some axes, then a gain and a bias for each channel. As in ND4J, there is no epsilon.")
      .inputs({{"x", TypeSet::Floating}, {"gain", TypeSet::Floating}, optional("bias", TypeSet::Floating)})
      .attributes({attr::integers("axes").iargs().optional(), attr::flag("channels_first", true).barg(0)})
      .composite(layer_norm)
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{20}}, SampleInput{{20}}},
              {{"axes", Axes{2}}, {"channels_first", false}})
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{5}}}, {{"axes", Axes{1, 2}}});
  registry
      .declare(
          "batchnorm",
          "gamma (x - mean) / sqrt(variance + epsilon) + beta, where the four have a value for each position along "
          "the axes.")
      .inputs({{"x", TypeSet::Floating},
               {"mean", TypeSet::Floating},
               {"variance", TypeSet::Floating},
               optional("gamma", TypeSet::Floating),
               optional("beta", TypeSet::Floating)})
      .attributes({attr::integers("axes", -1).iargs(2), attr::number("epsilon", 1e-5).targ(0)})
      .irregular_nd4j(bind_gamma_and_beta)
      .irregular_saving([](Nd4jEncoding& call, const Node&) {
        const std::vector<bool> is_given = call.drop_absent(3, 2);
        call.iargs.resize(std::max<size_t>(call.iargs.size(), 2));
        std::ranges::copy(is_given, call.iargs.begin());
      })
      .composite(batchnorm)
      .batch_norm()
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{5}}, SampleInput{{5}, 0.5, 2}, SampleInput{{5}}, SampleInput{{5}}},
              {{"axes", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{12}}, SampleInput{{12}, 0.5, 2}, std::nullopt, SampleInput{{12}}});
}

}  // namespace ndg::core
