#include "graph/backends/cuda/projection_weights.h"

#include <deque>

#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/small_forms.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::cuda_backend {
namespace {

using helpers::cuda::Codes;
using helpers::cuda::TileFormat;

enum Axis : uint8_t { Depth, Columns };

// Gives views of constants on a device. A GPU gets copies that it does not keep.
class Loans {
 public:
  explicit Loans(Device device) : device_(device) {}

  View operator()(const NDArray& array) {
    const View& on_host = accesses_.emplace_back(ArrayAccess::read(array));
    return accesses_.emplace_back(ArrayAccess::read(NDArray::borrow(on_host, Device::cpu(), nullptr, false), device_));
  }

 private:
  Device device_;
  std::deque<ArrayAccess> accesses_;
};

// `view_of` makes a view of each array.
template <typename ViewOf>
std::vector<Codes> codes_of(const std::vector<SmallForm>& forms, ViewOf&& view_of) {
  std::vector<Codes> parts;
  for (const SmallForm& form : forms) {
    if (!form.scales) return {};
    parts.push_back({view_of(form.stored), form.bits, form.packed_axis, view_of(*form.scales),
                     form.zero_points ? std::optional(view_of(*form.zero_points)) : std::nullopt, form.block_size});
  }
  return parts;
}

// Each column must have scales of its own, for all its depth or for blocks of it.
bool can_pack_codes(const std::vector<SmallForm>& forms) {
  const std::vector<Codes> parts = codes_of(forms, layout_of);
  const auto goes_by_columns = [](const SmallForm& form) {
    return form.block_size != 0 ? form.block_axis == Depth : !form.varies_along(Depth);
  };
  const auto suits = [&](const Codes& part) {
    return TileFormat::takes(part) && part.scales.dtype == parts.front().scales.dtype;
  };
  return !parts.empty() && std::ranges::all_of(forms, goes_by_columns) && std::ranges::all_of(parts, suits);
}

TileFormat format_of_floats(const Values& parts, DType dtype) {
  TileFormat format{0, parts.front().shape()[Depth], dtype};
  for (const Value& part : parts) format.columns += part.shape()[Columns];
  return format;
}

// Calls copy(from, to) for each part, and its place in a dense [columns, depth].
template <typename Copy>
void join(const Values& parts, const NDArray& whole, const Copy& copy) {
  int64_t filled = 0;
  for (const Value& part : parts) {
    const NDArray by_columns = part.dense().permute({Columns, Depth});
    copy(by_columns, whole.view(by_columns.shape(), whole.strides(), filled));
    filled += by_columns.count();
  }
}

// Both constructors wait for the GPU, since a kernel that starts early reads its weights without waiting.
struct PackedWeights {
  PackedWeights(const NDArray& /*first*/, Device device, const Values& parts, DType dtype)
      : format(format_of_floats(parts, dtype)), array(dtype, {format.columns, format.depth}, device) {
    const ArrayAccess whole = ArrayAccess::write(array, device);
    join(parts, array, [&](const NDArray& from, const NDArray& to) {
      Loans loans(device);
      const View source = loans(from);
      const View place{whole.data + to.offset() * size_of(dtype), dtype, to.shape(), to.strides()};
      run_program(for_stored_types(identity_program(from.dtype()), {from}, {to}),
                  {device, place.shape, {&source, 1}, {&place, 1}});
    });
    for (const Value& part : parts) part.dense().buffer()->drop();
    cuda_driver(device).synchronize();
  }

  PackedWeights(const NDArray& first, Device device, const std::vector<SmallForm>& forms)
      : format(TileFormat::for_codes(codes_of(forms, Loans(Device::cpu())), first.shape()[Depth])),
        array(DType::UInt8, {format.bytes()}, device) {
    pack_codes(device, codes_of(forms, Loans(device)), format, ArrayAccess::write(array, device).data);
    cuda_driver(device).synchronize();
  }

  TileFormat format;
  NDArray array;
};

template <typename... Sources>
ProjectionWeights packed_once(PlanContext& context, const Values& parts, std::string form, const Sources&... sources) {
  for (const Value& part : parts) form += ";" + identity_of(part.dense());
  const auto packed =
      context.constants().packed<PackedWeights>(parts.front().dense(), form, context.device(), sources...);
  return {packed->array, packed->format, packed};
}

ProjectionWeights joined_on_each_run(PlanContext& context, const Values& parts, DType dtype) {
  const TileFormat format = format_of_floats(parts, dtype);
  const NDArray whole = context.temporary(dtype, {format.columns, format.depth}, {});
  join(parts, whole, [&](const NDArray& from, const NDArray& to) { context.add_copy(from, to); });
  return {whole, format};
}

}  // namespace

ProjectionWeights projection_weights(PlanContext& context, const Values& parts, DType dtype) {
  if (!std::ranges::all_of(parts, [&](const Value& part) { return context.is_constant(part.dense()); }))
    return joined_on_each_run(context, parts, dtype);
  std::vector<SmallForm> forms;
  for (const Value& part : parts) {
    if (std::optional<SmallForm> form = small_form_of_any(context.constants(), part.dense()))
      forms.push_back(*std::move(form));
  }
  if (forms.size() < parts.size()) forms.clear();
  if (can_pack_codes(forms)) return packed_once(context, parts, "tiles of codes", forms);

  // float32 rows can be multiplied by weights of a half type as those are.
  const auto is_like_first = [&](const SmallForm& form) {
    return !form.scales && form.stored.dtype() == forms.front().stored.dtype();
  };
  Values sources = parts;
  if (!forms.empty() && std::ranges::all_of(forms, is_like_first)) {
    std::ranges::transform(forms, sources.begin(), &SmallForm::stored);
    if (dtype == DType::Float32) dtype = forms.front().stored.dtype();
  }
  // The head of a model with tied weights is the table of its embeddings, which is then on the GPU only once.
  const NDArray only = sources.front().dense().permute({Columns, Depth});
  const bool is_ready = sources.size() == 1 && only.dtype() == dtype && only.offset() == 0 &&
                        is_c_contiguous(only.shape(), only.strides());
  if (is_ready) return {only, format_of_floats(sources, dtype)};
  return packed_once(context, parts, fmt::format("rows of {}", dtype), sources, dtype);
}

}  // namespace ndg::core::cuda_backend
