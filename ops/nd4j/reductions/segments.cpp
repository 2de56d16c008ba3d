// Reductions of the slices that share an id.
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/limits.h"

namespace ndg::core {
namespace {

class Segments {
 public:
  // A negative id goes to one more segment, which is then dropped.
  Segments(const Inputs& x, const Call& call) : count_(call.size("count")) {
    call.expect_rank_from(0, x[1].rank());
    call.expect_shape(1, slice(x[0].shape(), 0, x[1].rank()));
    require(count_ >= 0, "attribute 'count': expected 0 or more, got {}", count_);
    slice_ = slice(x[0].shape(), x[1].rank(), x[0].rank());
    const Var checked = take(count_to(x.builder, max(count_, 1)), invoke("max_scalar", {x[1]}, {{"scalar", 0}}), 0);
    positions_ = select(invoke("lessthan_scalar", {x[1]}, {{"scalar", 0}}), size_value(x.builder, count_), checked);
  }

  Var combine(const Var& x, const char* how, Scalar initial) const { return gather_into(slice_, x, how, initial); }

  Var sizes() const {
    const Var sizes = gather_into({}, full(positions_.builder(), positions_.type(), 1), "add", 0);
    return along_axis(sizes, 0, std::ssize(slice_) + 1);
  }

 private:
  Var gather_into(const Dims& shape, const Var& x, const char* how, Scalar initial) const {
    const Var start = full(x.builder(), {x.dtype(), joined({count_ + 1}, shape)}, initial);
    return narrow(put(start, positions_, x, how), 0, 0, count_);
  }

  Dim count_;
  Dims slice_;
  Var positions_;
};

Var extreme(const Segments& segments, const Var& x, bool is_largest, bool empty_is_zero) {
  const Scalar start = is_largest ? Scalar::lowest(x.dtype()) : Scalar::highest(x.dtype());
  const Scalar finite = is_floating(x.dtype()) ? largest_finite(x.dtype()) * (is_largest ? -1 : 1) : start;
  return select(segments.sizes(), segments.combine(x, is_largest ? "max" : "min", start),
                number_like(x, empty_is_zero ? 0 : finite));
}

Var scaled_sum(const Segments& segments, const Var& x, double power) {
  const DType dtype = floating(x.dtype());
  const Var sums = segments.combine(cast(x, wide_type(x.dtype())), "add", 0);
  const Var sizes = cast(invoke("max_scalar", {segments.sizes()}, {{"scalar", 1}}), sums.dtype());
  return cast(sums / (power == 1 ? sizes : invoke("sqrt", {sizes})), dtype);
}

using Reduction = Var (*)(const Segments&, const Var& x, bool is_sorted);

void declare_form(Registry& registry, const std::string& name, const std::string& doc, Reduction reduction,
                  bool is_sorted) {
  AttributeSpec count = attr::integer("count").optional();
  registry.declare(name, doc)
      .inputs({"x", {"ids", TypeSet::Integer}})
      .attributes({is_sorted ? count : std::move(count).iarg(0).or_input(2)})
      .sized_by_data({"count", [](const Inputs& x, const Call&) { return count_spanned_by(x[1]); }})
      .composite([=](const Inputs& x, const Call& call) { return reduction(Segments(x, call), x[0], is_sorted); })
      .sample({SampleInput{{7, 12}, -2, 2}, SampleInput{{7}, 0, 3, DType::Int32}})
      .sample({SampleInput{{3, 4, 5}, -2, 2}, SampleInput{{3, 4}, -1, 3, DType::Int64}}, {{"count", 3}});
}

void declare_both_forms(Registry& registry, const std::string& kind, const char* what, Reduction reduction,
                        const char* if_empty = "") {
  declare_form(registry, "unsorted_segment_" + kind,
               fmt::format("The {} of the slices of x for each id below count, which if unset is one more than the "
                           "largest. A slice whose id is negative is left out.{}",
                           what, if_empty),
               reduction, false);
  if (kind == "sqrt_n") return;
  declare_form(registry, "segment_" + kind,
               fmt::format("unsorted_segment_{}{}.", kind,
                           *if_empty != 0 ? ", with 0 for an id that has no slice" : " under another name"),
               reduction, true);
}

}  // namespace

void declare_nd4j_segments(Registry& registry) {
  declare_both_forms(registry, "sum", "sum",
                     [](const Segments& segments, const Var& x, bool) { return segments.combine(x, "add", 0); });
  declare_both_forms(registry, "prod", "product",
                     [](const Segments& segments, const Var& x, bool) { return segments.combine(x, "multiply", 1); });
  declare_both_forms(registry, "mean", "mean",
                     [](const Segments& segments, const Var& x, bool) { return scaled_sum(segments, x, 1); });
  declare_both_forms(registry, "sqrt_n", "sum, over the root of the number,",
                     [](const Segments& segments, const Var& x, bool) { return scaled_sum(segments, x, 0.5); });
  declare_both_forms(
      registry, "max", "largest",
      [](const Segments& segments, const Var& x, bool is_sorted) { return extreme(segments, x, true, is_sorted); },
      " An id with none gets the lowest finite number.");
  declare_both_forms(
      registry, "min", "smallest",
      [](const Segments& segments, const Var& x, bool is_sorted) { return extreme(segments, x, false, is_sorted); },
      " An id with none gets the highest finite number.");
}

}  // namespace ndg::core
