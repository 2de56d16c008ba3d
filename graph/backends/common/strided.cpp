#include "graph/backends/common/strided.h"

#include "helpers/fft.h"
#include "helpers/indexing.h"
#include "helpers/linalg.h"
#include "helpers/trees.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core {
namespace {

template <void (*Run)(const Operands&, const Call&)>
std::unique_ptr<Kernel> strided(const NodeView& node, PlanContext& context) {
  return strided_kernel("kernel", node, context, Run);
}

int64_t axis_of(const Call& call) { return checked_axis(call.integer("axis"), call.input(0).rank()); }

void take(const Operands& on, const Call& call) {
  helpers::take(on.device, on.inputs[0], on.inputs[1], axis_of(call), on.outputs[0]);
}

void weighted_take(const Operands& on, const Call& call) {
  helpers::interpolate(on.device, on.inputs[0], on.inputs[1], on.inputs[2], axis_of(call), on.outputs[0]);
}

void put(const Operands& on, const Call& call) {
  helpers::put(on.device, on.inputs[0], on.inputs[1], on.inputs[2], axis_of(call), combine_of(call), on.outputs[0]);
}

void check_labels(const Operands& on, const Call& call) {
  helpers::check_labels(on.device, on.inputs[0], call.integer("classes"), on.outputs[0]);
}

void argsort(const Operands& on, const Call& call) {
  helpers::argsort_rows(on.device, on.inputs[0], call.flag("descending"), on.outputs[0]);
}

void searchsorted(const Operands& on, const Call& /*call*/) {
  helpers::count_up_to(on.device, on.inputs[0], on.inputs[1], on.outputs[0]);
}

void running_sum(const Operands& on, const Call& call) {
  helpers::cumulative_sum(on.device, on.inputs[0], axis_of(call), call.flag("exclusive"), on.outputs[0]);
}

void solve(const Operands& on, const Call& call) {
  helpers::solve(on.device, on.inputs[0], on.inputs[1], call.flag("adjoint"), on.outputs[0]);
}

void triangular_solve(const Operands& on, const Call& call) {
  helpers::solve_triangular(on.device, on.inputs[0], on.inputs[1], call.flag("lower"), call.flag("adjoint"),
                            on.outputs[0]);
}

void lu(const Operands& on, const Call& /*call*/) {
  helpers::factor_lu(on.device, on.inputs[0], on.outputs[0], on.outputs[1]);
}

void cholesky(const Operands& on, const Call& /*call*/) {
  helpers::factor_cholesky(on.device, on.inputs[0], on.outputs[0]);
}

void qr(const Operands& on, const Call& /*call*/) {
  helpers::factor_qr(on.device, on.inputs[0], on.outputs[0], on.outputs[1]);
}

void svd(const Operands& on, const Call& /*call*/) {
  helpers::factor_svd(on.device, on.inputs[0], on.outputs[0], {on.outputs.data() + 1, on.outputs.size() - 1});
}

void eigh(const Operands& on, const Call& /*call*/) {
  helpers::factor_symmetric(on.device, on.inputs[0], on.outputs[0], {on.outputs.data() + 1, on.outputs.size() - 1});
}

void fft(const Operands& on, const Call& call) {
  helpers::fft(on.device, on.inputs[0], call.flag("inverse"), on.outputs[0]);
}

void tree_ensemble(const Operands& on, const Call& call) {
  helpers::run_forest(on.device, on.inputs[0], on.inputs[1], on.inputs[2], on.inputs[3], combine_of(call),
                      on.outputs[0]);
}

// In a plan the result has the layout of the largest part, so that NHWC images stay so.
std::unique_ptr<Kernel> prepare_concat(const NodeView& node, PlanContext& context) {
  Values parts = context.stored_inputs();
  for (Value& part : parts) {
    if (part.dense().rank() == 0) part = part.dense().view({1}, {1});
  }
  const NDArray& largest =
      std::ranges::max_element(parts, {}, [](const Value& part) { return part.dense().count(); })->dense();
  const NDArray output = context.make_part(
      0, context.required_order().value_or(memory_order(largest.shape(), largest.strides())), Gaps::Any);
  const int64_t axis = checked_axis(node.call.integer("axis"), output.rank());
  int64_t start = 0;
  for (const Value& part : parts) {
    if (part.dense().count() == 0) continue;
    const NDArray place = output.view(part.dense().shape(), output.strides(), start * output.strides()[axis]);
    const bool is_in_place = part.dense().buffer() == place.buffer() && part.dense().offset() == place.offset() &&
                             part.dense().strides() == place.strides();
    if (!is_in_place) context.add_copy(part.dense(), place);
    start += part.dense().shape()[axis];
  }
  return nullptr;
}

std::unique_ptr<Kernel> prepare_contiguous(const NodeView& /*node*/, PlanContext& context) {
  const NDArray& input = context.stored_inputs().front().dense();
  if (is_c_contiguous(input.shape(), input.strides())) {
    context.set_output(0, input);
  } else {
    context.add_copy(input, context.make_output(0, {}, input.dtype()));
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Kernel> strided_kernel(std::string_view name, const NodeView& node, PlanContext& context,
                                       std::function<void(const Operands&, const Call&)> run) {
  const OpDecl& op = node.call.op();
  const bool keeps_dtype = op.traits.precision == PrecisionClass::OfInput;
  const Values& inputs = keeps_dtype ? context.stored_inputs() : context.inputs();
  const Axes order = std::get<KernelBody>(op.body).keeps_layout
                         ? memory_order(inputs[0].dense().shape(), inputs[0].dense().strides())
                         : Axes();
  const Values outputs =
      keeps_dtype ? Values{context.make_output(0, order, inputs[0].dense().dtype())} : context.make_outputs(order);
  context.bind_all(inputs);
  context.bind_all(outputs);
  const Views results = layouts_of(outputs);
  return calling_out(
      make_kernel(name, [run = std::move(run), call = node.call,
                         layout = Operands{context.device(), layouts_of(inputs), {results.begin(), results.end()}, {}}](
                            const RunContext& at) {
        Operands operands = layout;
        set_addresses(operands.outputs, set_addresses(operands.inputs, at.addresses));
        run(operands, call);
      }));
}

void add_common_kernels(KernelTable& table) {
  table.add({ops::concat, prepare_concat});
  table.add({ops::contiguous, prepare_contiguous});
  table.add({ops::take, strided<take>});
  table.add({ops::weighted_take, strided<weighted_take>});
  table.add({ops::put, strided<put>});
  table.add({ops::check_labels, strided<check_labels>});
  table.add({ops::argsort, strided<argsort>});
  table.add({ops::searchsorted, strided<searchsorted>});
  table.add({ops::running_sum, strided<running_sum>});
  table.add({ops::solve, strided<solve>});
  table.add({ops::triangular_solve, strided<triangular_solve>});
  table.add({ops::lu, strided<lu>});
  table.add({ops::cholesky, strided<cholesky>});
  table.add({ops::qr, strided<qr>});
  table.add({ops::svd, strided<svd>});
  table.add({ops::eigh, strided<eigh>});
  table.add({ops::fft, strided<fft>});
  table.add({ops::tree_ensemble, strided<tree_ensemble>});
}

}  // namespace ndg::core
