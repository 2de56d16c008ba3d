#include "graph/compiler/small_forms.h"

#include <algorithm>

#include "ops/axes.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

// Says how a view moves through the axes of the dense array that it is a view of, so that other arrays with those axes
// can be viewed alike.
class AxisMap {
 public:
  AxisMap(const NDArray& view, const Shape& whole) : shape_(view.shape()), whole_(whole) {
    const Strides strides = c_strides(whole);
    for (size_t axis = 0; axis < whole.size(); ++axis) start_.push_back(view.offset() / strides[axis] % whole[axis]);
    Shape reach = start_;
    for (size_t own = 0; own < shape_.size(); ++own) {
      const int64_t stride = shape_[own] > 1 ? view.strides()[own] : 0;
      size_t axis = 0;
      while (axis + 1 < whole.size() && (whole[axis] == 1 || stride % strides[axis] != 0)) ++axis;
      sources_.push_back(static_cast<int64_t>(axis));
      steps_.push_back(stride / strides[axis]);
      reach[axis] += steps_.back() * (shape_[own] - 1);
      is_valid_ = is_valid_ && stride >= 0 && reach[axis] < whole[axis];
    }
  }

  // A view that runs on from one axis into the next has no such form.
  bool is_valid() const { return is_valid_; }

  // Returns the one axis of the view that goes along an axis of the whole, if it does so from the start of a block.
  std::optional<int64_t> along(int64_t axis, int64_t block_size) const {
    std::optional<int64_t> found;
    for (int64_t own = 0; own < std::ssize(shape_); ++own) {
      if (sources_[own] != axis || steps_[own] == 0) continue;
      if (found || steps_[own] != 1) return std::nullopt;
      found = own;
    }
    return start_[axis] % block_size == 0 ? found : std::nullopt;
  }

  // The array has an element for each block along one axis of the whole, and may be broadcast along the others.
  NDArray view_of(const NDArray& array, int64_t axis = 0, int64_t block_size = 1) const {
    Shape blocked = whole_;
    blocked[axis] = ceil_divide(blocked[axis], block_size);
    const Strides theirs = array.broadcast_to(blocked).strides();
    int64_t shift = 0;
    for (int64_t i = 0; i < std::ssize(whole_); ++i) shift += start_[i] / (i == axis ? block_size : 1) * theirs[i];
    Shape shape = shape_;
    Strides strides;
    for (size_t own = 0; own < shape.size(); ++own) {
      if (sources_[own] == axis && steps_[own] != 0) shape[own] = ceil_divide(shape[own], block_size);
      strides.push_back(steps_[own] * theirs[sources_[own]]);
    }
    return array.view(shape, strides, shift);
  }

 private:
  Shape shape_;
  Shape whole_;
  Shape start_;
  Axes sources_;
  Strides steps_;
  bool is_valid_ = true;
};

// Returns a scale or a zero point that has no blocks with the rank of its codes.
NDArray with_rank(const NDArray& parameter, int64_t axis, size_t rank) {
  Shape shape(rank, 1);
  Strides strides(rank, 0);
  if (parameter.count() > 1)
    std::tie(shape[axis], strides[axis]) = std::pair(parameter.count(), parameter.strides()[0]);
  return parameter.view(shape, strides);
}

std::optional<SmallForm> form_of_codes(const Constants::Origin& origin, const AxisMap& map) {
  const NDArray& codes = origin.inputs[0].dense();
  const Value zero_points = origin.inputs.size() > 2 ? origin.inputs[2] : Value();
  if (!is_integer(codes.dtype()) || (zero_points.is_present() && zero_points.dtype() != codes.dtype()))
    return std::nullopt;
  const int64_t last = codes.rank() - 1;
  const int64_t bits = origin.attributes.integer("bits") % 8;
  const int64_t codes_in_byte = bits != 0 ? 8 / bits : 1;
  const std::optional<int64_t> packed_axis = bits != 0 ? map.along(last, codes_in_byte) : 0;
  const int64_t block_size = origin.attributes.integer("block_size");
  const bool has_axis = block_size != 0 || origin.inputs[1].dense().count() > 1 ||
                        (zero_points.is_present() && zero_points.dense().count() > 1);
  const int64_t axis = has_axis ? checked_axis(origin.attributes.integer("axis"), codes.rank()) : 0;
  const std::optional<int64_t> block_axis = block_size != 0 ? map.along(axis, block_size) : 0;
  if (!packed_axis || !block_axis || (bits != 0 && codes.strides()[last] != 1)) return std::nullopt;
  const auto parameter = [&](const NDArray& given) {
    return block_size != 0 ? map.view_of(given, axis, block_size) : map.view_of(with_rank(given, axis, codes.rank()));
  };
  return SmallForm{map.view_of(codes, last, codes_in_byte),
                   bits,
                   *packed_axis,
                   parameter(origin.inputs[1].dense()),
                   zero_points.is_present() ? std::optional(parameter(zero_points.dense())) : std::nullopt,
                   block_size,
                   *block_axis,
                   origin.attributes.flag("allows_int8")};
}

}  // namespace

bool SmallForm::varies_along(int64_t axis) const {
  const auto varies = [&](const std::optional<NDArray>& array) {
    return array && array->shape()[axis] > 1 && array->strides()[axis] != 0;
  };
  return varies(scales) || varies(zero_points);
}

std::optional<SmallForm> small_form_of(Constants& constants, const NDArray& constant) {
  return constant.dtype() == DType::Float32 ? small_form_of_any(constants, constant) : std::nullopt;
}

std::optional<SmallForm> small_form_of_any(Constants& constants, const NDArray& constant) {
  const std::optional<Constants::Origin> origin = constants.origin_of(constant);
  if (!origin || origin->shape.empty() || constant.count() == 0) return std::nullopt;
  const AxisMap map(constant, origin->shape);
  if (!map.is_valid()) return std::nullopt;
  if (origin->op->handle == ops::cast) return SmallForm{map.view_of(origin->inputs[0].dense())};
  const std::optional<SmallForm> form = form_of_codes(*origin, map);
  const bool has_whole_bytes = form && (form->bits == 0 || constant.shape()[form->packed_axis] * form->bits % 8 == 0);
  return has_whole_bytes ? form : std::nullopt;
}

}  // namespace ndg::core
