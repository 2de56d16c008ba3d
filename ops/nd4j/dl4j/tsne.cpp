// The steps of Barnes-Hut t-SNE, and of its trees. A sparse matrix is given as its rows' starts, its columns and its
// values.
#include <map>

#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();

Var edge_forces(const Inputs& x, const Call& call) {
  call.expect_rank(3, 2);
  call.expect_shape(2, x[1].shape());
  const Var starts = flat(x[0]);
  require(starts.size(0) > 0, "input 'starts' is empty");
  const Var edges = count_to(x.builder, product(x[1].shape()));
  const Var rows = invoke("searchsorted", {starts, edges}) + -1;
  const Var used = select(invoke("less", {edges, pick(starts, 0, starts.size(0) - 1)}), rows, number_like(rows, -1));
  const Var gaps = take(x[3], used, 0) - take(x[3], flat(x[1]), 0);
  const Var pulls = gaps * (expand(cast(flat(x[2]), gaps.dtype()), 1) / (reduce("reduce_sqnorm", gaps, {1}, true) + 1));
  return invoke("unsorted_segment_sum", {pulls, used}, {{"count", x[3].size(0)}});
}

// A row's entries come in the order in which the matrix first mentions them, from either end.
void symmetrize(const Operands& on, const Call& call) {
  call.expect_shape(2, call.input(1).shape);
  const DenseInput starts(kHost, on.inputs[0], DType::Int64);
  const DenseInput columns(kHost, on.inputs[1], DType::Int64);
  const DenseInput values(kHost, on.inputs[2], DType::Float64);
  const int64_t size = starts.count() - 1;
  require(size >= 0 && std::is_sorted(starts.as<int64_t>(), starts.as<int64_t>() + size + 1) &&
              *starts.as<int64_t>() >= 0 && starts.as<int64_t>()[size] <= columns.count(),
          "input 'starts': expected rising offsets from 0 to {}", columns.count());
  std::vector<std::vector<int64_t>> neighbours(size);
  std::map<std::pair<int64_t, int64_t>, double> halves;
  const auto add = [&](int64_t row, int64_t column, double value) {
    const auto [entry, is_new] = halves.try_emplace({row, column}, 0);
    if (is_new) neighbours[row].push_back(column);
    entry->second += value / 2;
  };
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t i = starts.as<int64_t>()[row]; i < starts.as<int64_t>()[row + 1]; ++i) {
      const int64_t column = columns.as<int64_t>()[i];
      require(column >= 0 && column < size, "input 'columns': expected 0 to {}, got {}", size - 1, column);
      add(row, column, values.as<double>()[i]);
      add(column, row, values.as<double>()[i]);
    }
  }
  auto* const new_starts = on.allocate(DType::Int32, {1, size + 1}).as<int32_t>();
  auto* const new_columns = on.allocate(DType::Int32, {1, std::ssize(halves)}).as<int32_t>();
  const Scratch new_values(kHost, DType::Float64, {1, std::ssize(halves)});
  new_starts[0] = 0;
  for (int32_t row = 0, next = 0; row < size; new_starts[++row] = next) {
    for (const int64_t column : neighbours[row]) {
      new_values.as<double>()[next] = halves.at({row, column});
      new_columns[next++] = static_cast<int32_t>(column);
    }
  }
  copy(kHost, new_values, on.allocate(on.inputs[2].dtype, new_values.shape));
}

void reduce_all(Terms& x) { x.reduce_over(checked_axes(all_axes(x.rank()), x.rank()), false); }

}  // namespace

void declare_nd4j_tsne(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const SampleInput point{{5}};
  const SampleInput columns{{6}, 0, 1, DType::Int32};
  registry
      .declare(
          "barnes_gains",
          "Each gain, plus 0.2 where the gradient and the last step differ in sign, and else times 0.8; at least 0.01.")
      .inputs({{"gains", kReal}, {"gradient", kReal}, {"last_step", kReal}})
      .expression([](Terms& x, const Call&) {
        return max(select(sign_of(x[1]) != sign_of(x[2]), x[0] + 0.2, x[0] * 0.8), 0.01);
      })
      .sample({point, point, point});
  registry
      .declare(
          "barnes_edge_forces",
          "For each point, the sum of p d / (1 + |d|^2) over its row of the sparse matrix p, where d is its offset "
          "from the other point.")
      .inputs({{"starts", TypeSet::Integer}, {"columns", TypeSet::Integer}, {"values", kReal}, {"points", kReal}})
      .irregular_saving([](Nd4jEncoding& call, const Node& node) {
        const std::optional<Dims>& shape = call.graph->values[node.inputs.back()].shape;
        call.iargs = {shape && !shape->empty() ? shape->front().value() : 0};
      })
      .composite(edge_forces)
      .sample({SampleInput{{4}, 3, 4, DType::Int32}, columns, SampleInput{{6}}, SampleInput{{3, 2}}});
  registry
      .declare("barnes_symmetrized",
               "The mean of a sparse matrix and its transpose, with each of its three arrays as one row.")
      .inputs({{"starts", TypeSet::Integer}, {"columns", TypeSet::Integer}, {"values", kReal}})
      .not_in_nd4j()
      .kernel({.infer = {}, .run = symmetrize, .is_host_work = true})
      .sample({SampleInput{{4}, 3, 4, DType::Int32}, columns, SampleInput{{6}}});

  registry.declare("cell_contains", "Whether a point is within the widths of a centre.")
      .inputs({{"centre", kReal}, {"widths", kReal}, {"point", kReal}})
      .not_in_nd4j()
      .expression([](Terms& x, const Call&) {
        reduce_all(x);
        return row_min((x[0] - x[1] <= x[2]) & (x[2] <= x[0] + x[1]));
      })
      .sample({point, point, point});
  registry.declare("knn_mindistance", "The distance from a point to a box.")
      .inputs({{"point", kReal}, {"lowest", kReal}, {"highest", kReal}})
      .expression([](Terms& x, const Call&) {
        reduce_all(x);
        const Expr gap = x[0] - clamp(x[0], x[1], x[2]);
        return cast(sqrt(row_sum(gap * gap)), gap.dtype());
      })
      .sample({point, SampleInput{{5}, -2, 0}, SampleInput{{5}, 0, 2}});
}

}  // namespace ndg::core
