#include "formats/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

void declare_reduction(Registry& ops, const char* name, const char* core, const char* before = nullptr,
                       const char* after = nullptr) {
  declare(
      ops, name, "data axes?",
      {attr::integers("axes", Axes()).or_input(1), attr::flag("keepdims", true), attr::flag("noop_with_empty_axes")})
      .composite([=](const Inputs& x, const Call& call) {
        const bool reduces_all = call.sizes("axes").empty() && !call.flag("noop_with_empty_axes");
        Var terms = x[0];
        if (before != nullptr) terms = invoke(before, {widened(terms)});
        const Var total =
            invoke(core, {terms},
                   {{"axes", reduces_all ? AttributeValue() : call.get("axes")}, {"keep_dims", call.get("keepdims")}});
        return cast(after != nullptr ? invoke(after, {total}) : total, x[0].dtype());
      });
}

void declare_search(Registry& ops, const char* name, const char* core) {
  declare(ops, name, "data", {attr::integer("axis", 0), attr::flag("keepdims", true), attr::flag("select_last_index")})
      .composite([core](const Inputs& x, const Call& call) {
        const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
        const NamedAttributes attributes = {{"axes", axis}, {"keep_dims", call.get("keepdims")}};
        if (!call.flag("select_last_index")) return invoke(core, {x[0]}, attributes);
        return size_value(x.builder, x[0].size(axis) - 1) -
               invoke(core, {invoke("reverse", {x[0]}, {{"axes", axis}})}, attributes);
      });
}

// Before opset 13, a row was all the axes from `axis` on.
void declare_row_function(Registry& ops, const char* name, Var (*function)(const Var&, int64_t axis)) {
  declare(ops, name, "input", {attr::integer("axis").optional(), attr::integer("opset")})
      .composite([function](const Inputs& x, const Call& call) {
        const bool is_old = call.integer("opset") < 13;
        const int64_t rank = x[0].rank();
        const int64_t axis = checked_axis(call.has("axis") ? call.integer("axis") : is_old ? 1 : -1, rank);
        if (!is_old) return function(x[0], axis);
        const Dims shape = x[0].shape();
        return reshape(
            function(reshape(x[0], joined(slice(shape, 0, axis), {product(slice(shape, axis, rank))})), axis), shape);
      });
}

Var hardmax(const Var& x, int64_t axis) {
  const Var winners = invoke("argmax", {x}, {{"axes", axis}, {"keep_dims", true}});
  return cast(invoke("equals", {winners, along_axis(count_to(x.builder(), x.size(axis)), axis, x.rank())}), x.dtype());
}

}  // namespace

void declare_reductions(Registry& ops) {
  declare_reduction(ops, "ReduceL1", "reduce_sum", "abs");
  declare_reduction(ops, "ReduceL2", "reduce_norm2");
  declare_reduction(ops, "ReduceLogSum", "reduce_sum", nullptr, "log");
  declare_reduction(ops, "ReduceLogSumExp", "reduce_logsumexp");
  declare_reduction(ops, "ReduceMax", "reduce_max");
  declare_reduction(ops, "ReduceMean", "reduce_mean");
  declare_reduction(ops, "ReduceMin", "reduce_min");
  declare_reduction(ops, "ReduceProd", "reduce_prod");
  declare_reduction(ops, "ReduceSum", "reduce_sum");
  declare_reduction(ops, "ReduceSumSquare", "reduce_sum", "square");
  declare_search(ops, "ArgMax", "argmax");
  declare_search(ops, "ArgMin", "argmin");
  declare_row_function(ops, "Softmax",
                       [](const Var& x, int64_t axis) { return invoke("softmax", {x}, {{"axis", axis}}); });
  declare_row_function(ops, "LogSoftmax",
                       [](const Var& x, int64_t axis) { return invoke("log_softmax", {x}, {{"axis", axis}}); });
  declare_row_function(ops, "Hardmax", hardmax);
  declare(ops, "CumSum", "x axis", {attr::integer("axis").or_input(1), attr::flag("exclusive"), attr::flag("reverse")})
      .composite([](const Inputs& x, const Call& call) {
        return invoke(
            "cumsum", {x[0]},
            {{"axis", call.get("axis")}, {"exclusive", call.get("exclusive")}, {"reverse", call.get("reverse")}});
      });
}

}  // namespace ndg::core::onnx
