// Gathers by int64 indices, which embeddings are. All their layout work is done before they run.
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cpu/operands.h"
#include "helpers/cpu/indexing/indexing.h"
#include "helpers/indexing.h"
#include "libnd4j/array/file_table.h"

namespace ndg::core::cpu_backend {
namespace {

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const NDArray source = context.in_order(inputs[0].dense());
  const NDArray indices = context.in_order(inputs[1].dense());
  const NDArray output = context.make_output(0);
  if (output.count() == 0) return nullptr;
  const helpers::AxisSplit split =
      helpers::split_at_axis(source.shape(), checked_axis(node.call.integer("axis"), source.rank()));
  const int64_t count = indices.count();
  const Address wanted = context.bind(indices);
  const auto take = [dtype = source.dtype(), split, count, to = context.bind(output)](
                        const RunContext& run, const std::byte* from, Address rows) {
    helpers::cpu::take({dtype, from, split, run.at<int64_t>(rows), count, run.at(to)});
  };

  const std::shared_ptr<FileTable> table = context.is_constant(source) ? source.buffer()->table() : nullptr;
  if (!table || split.length != table->rows() || split.inner * size_of(source.dtype()) != table->row_bytes()) {
    return make_kernel("take", [take, wanted, from = context.bind(source)](const RunContext& run) {
      take(run, run.at(from), wanted);
    });
  }
  // Only the rows that are asked for are ever read from the file.
  const Address fetched = context.bind(context.temporary(DType::Int64, indices.shape(), {}));
  return make_kernel("take from a file", [take, table, count, wanted, fetched](const RunContext& run) {
    const std::span<const int64_t> rows(run.at<int64_t>(wanted), count);
    helpers::cpu::check_indices(rows, table->rows());
    take(run, table->fetch(rows, run.at<int64_t>(fetched)), fetched);
  });
}

bool has_int64_indices(const NodeView& node) { return node.call.input(1).dtype == DType::Int64; }

// An embedding that is tied to a model's head is the columns of that matrix. It is read from the head's panels, so that
// it is in memory once.
bool takes_columns_of_weights(const NodeView& node, const PlanContext& context) {
  constexpr int64_t kMinCount = 1 << 16;
  const NDArray& table = context.stored_inputs()[0].dense();
  return context.is_constant(table) && table.dtype() == DType::Float32 && table.rank() == 2 &&
         table.count() >= kMinCount && checked_axis(node.call.integer("axis"), 2) == 1 &&
         is_c_contiguous(table.shape(), table.strides());
}

std::unique_ptr<Kernel> prepare_columns(const NodeView& /*node*/, PlanContext& context) {
  const Values& inputs = context.inputs();
  const NDArray indices = context.in_order(inputs[1].dense());
  Axes order = all_axes(indices.rank() + 1);
  std::ranges::rotate(order, order.begin() + 1);
  return make_kernel(
      "take from panels",
      [panels = BoundPanels(context, single_matrix(inputs[0].dense()).value(), false), count = indices.count(),
       wanted = context.bind(indices), to = context.bind(context.make_output(0, order))](const RunContext& run) {
        const helpers::cpu::PackedWeights& weights = *panels.constant();
        const std::span<const int64_t> columns(run.at<int64_t>(wanted), count);
        helpers::cpu::check_indices(columns, weights.columns());
        const int64_t width = helpers::cpu::panel_width();
        float* result = run.at<float>(to);
        for (const int64_t index : columns) {
          const int64_t column = index < 0 ? index + weights.columns() : index;
          const float* first = weights.panel(0, column / width) + column % width;
          for (int64_t k = 0; k < weights.depth(); ++k) *result++ = first[k * width];
        }
      });
}

}  // namespace

void add_gather_kernels(KernelTable& table) {
  table.add({ops::take, prepare_columns, has_int64_indices, takes_columns_of_weights});
  table.add({ops::take, prepare, has_int64_indices});
}

}  // namespace ndg::core::cpu_backend
