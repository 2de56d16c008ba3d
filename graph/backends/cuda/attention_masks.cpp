#include "graph/backends/cuda/attention_masks.h"

#include <fmt/ranges.h>

#include "graph/backends/cuda/limits.h"
#include "helpers/matrix_stacks.h"

namespace ndg::core::cuda_backend {
namespace {

using helpers::cuda::Band;

// A bias this far below another leaves a key no weight, whatever its score. float16's lowest does so for all but huge
// scores.
double overwhelming_bias(const PlanContext& context) {
  return may_round_more(context.options()) || is_half(context.output_dtype(0)) ? -65504 : -1e30;
}

// Returns the array with a size of 1 on each axis along which it is broadcast, but for the last few, which it fills.
NDArray distinct_part(const NDArray& mask, const Shape& scores, size_t filled) {
  const Strides strides = broadcast_strides(mask.shape(), mask.strides(), scores);
  Shape shape = scores;
  for (size_t axis = 0; axis + filled < shape.size(); ++axis) shape[axis] = strides[axis] != 0 ? shape[axis] : 1;
  return mask.view(shape, strides);
}

bool agrees_with(const NDArray& mask, const Band& band, double visible, double hidden) {
  const ArrayAccess contents = ArrayAccess::read(mask);
  const View& elements = contents;
  Formula formula;
  formula.reduce_over(AxisSet().set());
  const Expr x = cast(formula.input(0, mask.dtype()), DType::Float32);
  const Expr height = helpers::height(formula, elements);
  const Expr agrees = select((height >= Expr::parameter(band.first)) & (height <= Expr::parameter(band.last)),
                             x == visible, x <= hidden);
  int32_t all = 0;
  const View output{reinterpret_cast<std::byte*>(&all), DType::Int32, {}, {}};
  run_program(formula.finish({row_min(cast(agrees, DType::Int32))}),
              {.device = Device::cpu(), .shape = elements.shape, .inputs = {&elements, 1}, .outputs = {&output, 1}});
  return all != 0;
}

// Returns the band in which a constant is `visible`, if it is at most `hidden` elsewhere. The first column and the
// first row meet every diagonal, and the rest need not be read if the mask is a view of its diagonals.
std::optional<Band> band_of(const NDArray& mask, double visible, double hidden) {
  const int rank = mask.rank();
  const int64_t queries = mask.shape()[rank - 2];
  const int64_t down = mask.strides()[rank - 2];
  const int64_t across = mask.strides().back();
  std::vector<double> diagonals;
  for (const NDArray& edge :
       {mask.view({queries - 1}, {-down}, (queries - 1) * down), mask.view({mask.shape().back()}, {across})}) {
    for (const Scalar& element : scalars_of(edge)) diagonals.push_back(element.to_double());
  }
  const auto begin = std::ranges::find(diagonals, visible);
  const auto end = std::find_if(begin, diagonals.end(), [&](double x) { return x != visible; });
  const auto is_hidden = [&](double x) { return x <= hidden; };
  if (begin == end || !std::all_of(diagonals.begin(), begin, is_hidden) ||
      !std::all_of(end, diagonals.end(), is_hidden))
    return std::nullopt;
  Band band;
  if (begin != diagonals.begin()) band.first = begin - diagonals.begin() - (queries - 1);
  if (end != diagonals.end()) band.last = end - diagonals.begin() - queries;
  const bool is_all_read = (down == -across || queries == 1) && mask.count() == queries * mask.shape().back();
  return is_all_read || agrees_with(mask, band, visible, hidden) ? std::optional(band) : std::nullopt;
}

// A row of NaN or of -inf has nothing to overwhelm it, so it is seen whole, as is one that is huge throughout.
Program ranges_program(const Value& bias, const Value& kept, size_t key_axis, double overwhelming) {
  Formula formula;
  formula.reduce_over(AxisSet().set(key_axis));
  const Expr term = cast(formula.input(0, bias.dtype()), DType::Float32);
  const Expr is_seen = !(term - row_max(term) <= overwhelming);
  Expr is_plain = is_seen & (term == 0);
  if (kept.is_present()) is_plain = is_plain & formula.input(1, kept.dtype());
  const Expr key = cast(formula.position(AxisSet().set(key_axis)), DType::Int32);
  const Expr begin = row_min(select(is_seen, key, helpers::cuda::kMaxKeys));
  const Expr end = row_max(select(is_seen, key + 1, 0));
  return formula.finish({begin, end, cast(row_sum(cast(is_plain, DType::Int32)) != end - begin, DType::Int32)});
}

}  // namespace

std::optional<Band> AttentionMasks::band(const PlanContext& context) const {
  if (!context.is_constant(bias) || (kept.is_present() && !context.is_constant(kept.dense()))) return std::nullopt;
  const std::optional<Band> found = band_of(distinct_part(bias, scores, 2), 0, overwhelming_bias(context));
  if (!found || found->last < 0 || found->first > scores.back() - scores[scores.size() - 2]) return std::nullopt;
  if (!kept.is_present()) return found;
  const std::optional<Band> unreplaced = band_of(distinct_part(kept.dense(), scores, 2), 1, 0);
  return unreplaced && unreplaced->first <= found->first && unreplaced->last >= found->last ? found : std::nullopt;
}

Value AttentionMasks::ranges(PlanContext& context) const {
  Values masks = {distinct_part(bias, scores, 1)};
  if (kept.is_present()) masks.emplace_back(distinct_part(kept.dense(), scores, 1));
  Shape shape = masks.front().shape();
  std::ranges::transform(shape, masks.back().shape(), shape.begin(),
                         [](int64_t a, int64_t b) { return std::max(a, b); });
  // A constant that is no band is seldom a mask, and neither is a bias that no two heads share.
  if (context.is_constant(bias) || element_count(shape) == element_count(scores)) return {};

  std::string key = fmt::format("key ranges {}", overwhelming_bias(context));
  for (const Value& mask : masks) {
    const NDArray& array = mask.dense();
    key += fmt::format(" {} {} {} {}", fmt::ptr(array.buffer().get()), array.offset(), array.shape(), array.strides());
  }
  return context.shared_temporary(key, [&] {
    Shape rows = shape;
    rows.back() = 1;
    Shape whole = rows;
    whole.insert(whole.begin(), 3);
    NDArray found = context.temporary(DType::Int32, whole, {});
    Values columns;
    for (int64_t i = 0; i < 3; ++i) columns.emplace_back(found.view(rows, c_strides(rows), i * element_count(rows)));
    context.add_loop("key ranges", ranges_program(bias, kept, shape.size() - 1, overwhelming_bias(context)), shape,
                     masks, columns);
    return found;
  });
}

}  // namespace ndg::core::cuda_backend
