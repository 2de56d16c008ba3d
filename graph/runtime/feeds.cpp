#include "graph/runtime/feeds.h"

#include <cmath>
#include <limits>

#include "graph/eager/dispatch.h"
#include "helpers/sparse/array_math.h"
#include "ir/array_list.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core {
namespace {

void check_shape(const ValueInfo& input, const Value& feed) {
  const auto fits = [](const Dim& declared, int64_t size) { return declared == kAnySize || declared == size; };
  if (input.shape && !std::ranges::equal(*input.shape, feed.shape(), fits)) {
    const bool has_free_size = std::ranges::count(*input.shape, Dim(kAnySize)) > 0;
    fail(Status::InvalidArgument, "expected the shape {}{}, got {}", *input.shape,
         has_free_size ? " (-1 is any size)" : "", feed.shape());
  }
}

bool can_lose(DType from, DType to) {
  if (from == to || from == DType::Bool) return false;
  if (is_floating(to)) return is_storage_only(to) || (to == DType::Float16 && (is_floating(from) || size_of(from) > 1));
  return is_floating(from) || !Scalar::lowest(from).fits(to) || !Scalar::highest(from).fits(to);
}

// A cast there and back would not do as the test, since it wraps and saturates in both directions.
Expr is_lost(const Expr& element, DType to) {
  const DType from = element.dtype();
  const Expr x = cast(element, compute_type(from));
  if (is_floating(to)) {
    const DTypeInfo& info = info_of(to);
    const double overflows = info.max_finite + std::ldexp(0.5, std::ilogb(info.max_finite) - info.mantissa_bits);
    const Expr size = abs(cast(x, DType::Float64));
    return (size >= overflows) & (size < std::numeric_limits<double>::infinity());
  }
  const Scalar lowest = Scalar::lowest(to);
  const Scalar highest = Scalar::highest(to);
  // One more than the highest is a power of two, which every floating type holds.
  if (is_floating(from)) return (x != floor(x)) | (x < lowest.to_double()) | (x >= highest.to_double() + 1);
  return (x < Expr::parameter(lowest.fits(from) ? lowest : Scalar::lowest(from))) |
         (x > Expr::parameter(highest.fits(from) ? highest : Scalar::highest(from)));
}

// The search runs where the elements lie, so only its answer crosses the bus.
void check_elements(const NDArray& elements, DType to) {
  constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
  if (elements.count() == 0) return;
  const helpers::sparse::ArrayMath math(elements.home());
  const NDArray flat = math.flat(elements);
  Formula formula;
  formula.reduce_over(AxisSet().set(0));
  const Expr first = row_min(select(is_lost(formula.input(0, flat.dtype()), to), formula.position(), kNowhere));
  const int64_t index = math.read(math.run(formula.finish({first}), flat.shape(), {flat}).front(), 0);
  if (index == kNowhere) return;

  const Scalar lost = scalars_of(helpers::sparse::part_of(flat, index, 1)).front();
  const bool is_single = compute_type(flat.dtype()) == DType::Float32;
  fail(Status::InvalidArgument, "expected values that {} holds, got {} in element {} of {}", to,
       is_single ? fmt::to_string(static_cast<float>(lost.to_double())) : format_as(lost), index, type_of(elements));
}

Value admit_tensor(const ValueInfo& input, const Value& feed, Device device) {
  const DType dtype = input.dtype.value_or(feed.dtype());
  check_cast(feed, dtype);
  // Another library's memory would otherwise cross the bus for each node that reads it.
  const bool is_ready = feed.is_dense() && dtype == feed.dtype() && feed.dense().buffer()->accepts_writes_on(device);
  return is_ready ? feed : copy_of(feed, dtype, device);
}

// Files declare one shape for all the entries, though theirs differ, so it is not checked. ONNX Runtime does the same.
Value admit_sequence(const ValueInfo& input, const ArrayList& feed, Device device) {
  ArrayList list;
  list.dtype = input.dtype.value_or(feed.dtype);
  for (int64_t i = 0; i < feed.size(); ++i) {
    with_context([&] { return fmt::format("entry {}", i); },
                 [&] { list.set(i, admit_tensor(input, feed.at(i), device).dense()); });
  }
  return list;
}

// A map with no entries has no dtypes of its own. Maps stay on the host, where they are read.
Value admit_map(const ValueInfo& input, const Map& feed) {
  const auto admit_part = [](const char* what, const NDArray& part, DType dtype) {
    if (part.count() == 0) return NDArray(dtype, part.shape());
    return with_context([&] { return what; },
                        [&] { return admit_tensor({.dtype = dtype}, part, Device::cpu()).dense(); });
  };
  require(feed.is_sequence() == (input.container.kind == Container::Kind::MapSequence), "expected {}, got {}",
          feed.is_sequence() ? "a map" : "a list of maps", Value(feed).describe_kind());
  return Map{admit_part("its keys", feed.keys, input.container.key_dtype),
             admit_part("its values", feed.values, input.dtype.value_or(feed.values.dtype()))};
}

Value admit(const ValueInfo& input, const Value& feed, Device device) {
  using enum Container::Kind;
  const Container::Kind kind = input.container.kind;
  if (feed.is_none() && input.container.is_optional) return feed;
  if (kind == Sequence) return admit_sequence(input, feed.list(), device);
  if (kind == Map || kind == MapSequence) return admit_map(input, feed.map());
  check_shape(input, feed);
  return admit_tensor(input, feed, device);
}

}  // namespace

void check_cast(const Value& value, DType to) {
  require((value.dtype() == DType::Utf8) == (to == DType::Utf8), "expected {}, got {}", to, value.dtype());
  if (can_lose(value.dtype(), to)) check_elements(value.is_sparse() ? value.sparse().values : value.dense(), to);
}

Value admit_feed(const ValueInfo& input, const Value& feed, Device device) {
  return with_context([&] { return fmt::format("input '{}'", input.name); },
                      [&] { return admit(input, feed, device); });
}

}  // namespace ndg::core
