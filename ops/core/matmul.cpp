// The batched matmul, and Einstein summation as matmuls of the operands from left to right.
#include <algorithm>
#include <ranges>

#include "ops/autodiff/rules.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

// This is an array with a label for each axis. The axes of an ellipsis get control characters, numbered from its end.
struct Labelled {
  Var array;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }

  Dims sizes_of(std::string_view chosen) const {
    Dims sizes;
    for (const char label : chosen) sizes.push_back(array.size(static_cast<int64_t>(labels.find(label))));
    return sizes;
  }

  Var in_order(std::string_view order) const {
    Axes axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return permute(array, axes);
  }
};

std::string expand_ellipsis(std::string term, int64_t axes) {
  std::string labels;
  for (int64_t axis = axes; axis > 0; --axis) labels += static_cast<char>(axis);
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.replace(dots, 3, labels);
  return term;
}

Labelled without_repeats(Labelled x) {
  for (size_t second = 0; second < x.labels.size(); ++second) {
    const char label = x.labels[second];
    const size_t first = x.labels.find(label);
    if (first == second) continue;
    const Var square =
        move_axis(move_axis(x.array, static_cast<int64_t>(second), 0), static_cast<int64_t>(first) + 1, 0);
    const Dim size = square.size(0);
    require(size == square.size(1), "the axes labelled '{}' differ in size, in the shape {}", label, x.array.shape());
    const Var flat = reshape(square, joined({size * size}, slice(square.shape(), 2, square.rank())));
    x.labels.erase(second, 1).erase(first, 1);
    return without_repeats({narrow(flat, 0, 0, size, size.value() + 1), label + x.labels});
  }
  return x;
}

Labelled summed_except(const Labelled& x, std::string_view kept) {
  Labelled result;
  Axes axes;
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (kept.find(x.labels[axis]) == std::string::npos) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      result.labels += x.labels[axis];
    }
  }
  result.array = axes.empty() ? x.array : invoke("reduce_sum", {x.array}, {{"axes", axes}});
  return result;
}

Labelled contracted(const Labelled& left, const Labelled& right, const std::string& needed_later) {
  const Labelled a = summed_except(left, needed_later + right.labels);
  const Labelled b = summed_except(right, needed_later + left.labels);
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char label : a.labels)
    (!b.has(label) ? rows : needed_later.find(label) != std::string::npos ? batch : inner) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });

  const Dims depth = broadcast(a.sizes_of(inner), b.sizes_of(inner));
  const auto as_matrices = [&](const Labelled& x, const std::string& own) {
    const Var stretched = broadcast_to(x.in_order(batch + own + inner), joined(x.sizes_of(batch + own), depth));
    return reshape(stretched, joined(x.sizes_of(batch), {product(x.sizes_of(own)), product(depth)}));
  };
  const Var result = matmul(as_matrices(a, rows), transpose_matrices(as_matrices(b, columns)));
  const Dims shape = joined(joined(slice(result.shape(), 0, result.rank() - 2), a.sizes_of(rows)), b.sizes_of(columns));
  return {reshape(result, shape), batch + rows + columns};
}

// With no arrow, the result has the ellipsis and then the letters that appear once, in alphabetical order.
std::string implied_result(const std::string& operands) {
  std::string letters;
  std::ranges::copy_if(operands, std::back_inserter(letters),
                       [&](char label) { return label >= 'A' && std::ranges::count(operands, label) == 1; });
  std::ranges::sort(letters);
  return "..." + letters;
}

Var einsum(const Inputs& x, const Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const auto expect = [&](bool condition, std::string_view what) {
    require(condition, "attribute 'equation': expected {}, got {:?}", what, equation);
  };
  const auto is_label = [](char label) { return label <= kMaxRank || std::isalpha(static_cast<unsigned char>(label)); };
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  expect(std::ranges::count(operands, ',') + 1 == std::ssize(x.all), fmt::format("{} terms", x.all.size()));

  std::vector<Labelled> terms;
  std::string all_labels;
  int64_t ellipsis_axes = 0;
  for (size_t start = 0; const Var& array : x.all) {
    const std::string term = operands.substr(start, operands.find(',', start) - start);
    start += term.size() + 1;
    const int64_t unnamed = array.rank() - (std::ssize(term) - std::ranges::count(term, '.'));
    const std::string labels = expand_ellipsis(term, unnamed);
    expect(std::ssize(labels) == array.rank() && std::ranges::all_of(labels, is_label),
           fmt::format("a letter for each axis of {}", array.shape()));
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all_labels += labels;
    terms.push_back(without_repeats({array, labels}));
  }
  const std::string result = expand_ellipsis(
      arrow != std::string::npos ? equation.substr(arrow + 2) : implied_result(operands), ellipsis_axes);
  const auto is_valid = [&](char label) {
    return std::ranges::count(result, label) == 1 && all_labels.find(label) != std::string::npos;
  };
  expect(std::ranges::all_of(result, is_valid), "a result with distinct letters of the operands");

  Labelled total = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (const Labelled& later : terms | std::views::drop(i + 1)) needed += later.labels;
    total = contracted(total, terms[i], needed);
  }
  return summed_except(total, result).in_order(result);
}

Types matmul_type(const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_rank_from(1, 2);
  const Type& a = call.input(0);
  const Type& b = call.input(1);
  require(a.size(-1) == b.size(-2), "the shapes {} and {} cannot be multiplied: {} columns against {} rows", a.shape,
          b.shape, a.size(-1), b.size(-2));
  const Dims batch = broadcast(slice(a.shape, 0, a.rank() - 2), slice(b.shape, 0, b.rank() - 2));
  return {{call.common_dtype(), joined(batch, {a.size(-2), b.size(-1)})}};
}

}  // namespace

void declare_matmul(Registry& registry) {
  registry.declare("einsum", "The sums of products that an equation describes, as in NumPy.")
      .inputs({variadic("arrays")})
      .attributes({attr::text("equation")})
      .composite(einsum)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{12, 7}}}, {{"equation", "...j,jk->k..."}})
      .sample({SampleInput{{5, 3, 5}}}, {{"equation", "iji"}});
  registry
      .declare("matrix_product", "The products of the matrices in the last two axes. The axes before them broadcast.")
      .inputs({"a", "b"})
      .kernel({.infer = matmul_type})
      .gradient(rules::matrix_product)
      .on_sparse(sparse_rules::matrix_product)
      .known_as(ops::matrix_product)
      .precision(PrecisionClass::Accumulated)
      .sample({SampleInput{{5, 12}}, SampleInput{{12, 7}}})
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{12, 20}}})
      .sample({SampleInput{{3, 1, 5, 12}}, SampleInput{{2, 12, 7}}});
}

}  // namespace ndg::core
