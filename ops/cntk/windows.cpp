// CNTK's convolution and pooling. Each column is an image whose channel runs fastest, then its row, then its column.
#include "ops/cntk/cntk.h"
#include "ops/cntk/sparse_rules.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// Inside, an image is [count, channels, columns, rows], so that what CNTK runs fastest over comes last.
class Windows {
 public:
  explicit Windows(const Call& call)
      : image_(reversed(call, "image", 3)),
        window_(reversed(call, "window", 2)),
        strides_(reversed(call, "strides", 2)) {
    call.expect_rank(0, 2);
    for (size_t axis = 0; axis < 2; ++axis) {
      padding_.push_back(call.op().has_attribute("padded") && call.flag("padded") ? window_[axis] / 2 : 0);
      const Dim room = image_[axis] + padding_[axis] * 2 - window_[axis];
      require(room >= 0, "attribute 'window': expected to fit the image, got {} against {}", window_[axis],
              image_[axis]);
      grid_.push_back(room / strides_[axis] + 1);
    }
  }

  Var images(const Var& columns) const { return channels_first(columns, slice(image_, 0, 2)); }
  Var results(const Var& columns) const { return channels_first(columns, grid_); }
  static Var columns(const Var& images) { return folded_into_columns(move_axis(images, 1, 3)); }

  Var pooled(const char* op, const Var& images) const {
    return invoke(op, {images}, {{"window", window_}, {"strides", strides_}});
  }
  // The result is [count, channels, window..., grid...].
  Var cut(const Var& images) const {
    return invoke("im2col", {images}, {{"window", window_}, {"strides", strides_}, {"padding", padding_}});
  }
  Var pasted(const Var& windows) const {
    return invoke("col2im", {windows}, {{"size", slice(image_, 0, 2)}, {"strides", strides_}, {"padding", padding_}});
  }

  Var packed(const Var& windows) const {
    return reshape(move_axis(windows, 0, 3), {image_[2] * product(window_), windows.size(0) * product(grid_)});
  }
  Var unpacked(const Var& matrix) const {
    const Dim count = matrix.size(1) / product(grid_);
    require(matrix.size(0) == image_[2] * product(window_) && count * product(grid_) == matrix.size(1),
            "input 'x': expected {} rows and a multiple of {} columns, got {}", image_[2] * product(window_),
            product(grid_), matrix.type());
    return move_axis(reshape(matrix, {image_[2], window_[0], window_[1], count, grid_[0], grid_[1]}), 3, 0);
  }

 private:
  static Dims reversed(const Call& call, const char* attribute, size_t count) {
    const Dims& sizes = call.sizes(attribute);
    require(sizes.size() == count && std::ranges::all_of(sizes, [](const Dim& size) { return size > 0; }),
            "attribute '{}': expected {} positive sizes, got {}", attribute, count, call.get(attribute).describe());
    return {sizes.rbegin(), sizes.rend()};
  }

  Var channels_first(const Var& columns, const Dims& size) const {
    require(columns.rank() == 2 && columns.size(0) == product(size) * image_[2],
            "expected columns of {} elements, got {}", product(size) * image_[2], columns.type());
    return move_axis(unfolded_columns(columns, joined(size, {image_[2]})), 3, 1);
  }

  Dims image_;
  Dims window_;
  Dims strides_;
  Dims padding_;
  Dims grid_;
};

Var max_pool_gradient(const Inputs& x, const Call& call) {
  expect_same_columns(call);
  const Windows windows(call);
  const Var cells = windows.cut(windows.images(x[0]));
  const Var is_largest = invoke("equals", {cells, reduce("reduce_max", cells, {2, 3}, true)});
  const Var gradient = expand(expand(windows.results(x[1]), 2), 2);
  return Windows::columns(windows.pasted(select(is_largest, gradient, number_like(gradient, 0))));
}

Var column_convolution(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 2);
  const Dim channels = size_from(call, "channels", 1);
  const Dim step = size_from(call, "stride", 1) * channels;
  const Dim width = x[0].size(1);
  const Dim length = x[1].size(0);
  Var filters = x[0];
  if (call.flag("channelwise")) {
    require(width / channels * channels == width, "input 'filters': expected a multiple of {} columns, got {}",
            channels, width);
    filters = reshape(transpose_matrices(with_axis_split(filters, 1, {channels, width / channels})), filters.shape());
  }
  const Dim margin = call.flag("padded") ? (divide_up(length, step) - 1) * step + width - length : 0;
  const Var signals = expand(transpose_matrices(pad_axis(x[1], 0, 0, max(margin, 0))), 1);
  return folded_into_columns(
      transpose_matrices(invoke("convolution", {signals, expand(filters, 1)}, {{"strides", step}})));
}

}  // namespace

void declare_cntk_windows(Registry& registry) {
  const NamedAttributes geometry = {{"image", Axes{2, 3, 4}}, {"window", Axes{2, 2}}, {"strides", Axes{1, 2}}};
  const SampleInput images{{24, 3}};
  const auto declare = [&](const char* name, const char* doc, std::initializer_list<InputSpec> inputs) -> OpDecl& {
    return declare_cntk(registry, name, doc, inputs)
        .attributes({attr::integers("image"), attr::integers("window"), attr::integers("strides", Axes{1, 1})});
  };
  declare("pack_windows",
          "A column for each window of the images that are the columns of x. image is [channels, rows, columns], "
          "running from fastest to slowest. If padded, each side gains half a window.",
          {real("x")})
      .attributes({attr::flag("padded")})
      .composite([](const Inputs& x, const Call& call) {
        const Windows windows(call);
        return windows.packed(windows.cut(windows.images(x[0])));
      })
      .sample({images}, geometry);
  declare("unpack_windows", "The adjoint of pack_windows.", {real("x")})
      .attributes({attr::flag("padded")})
      .composite([](const Inputs& x, const Call& call) {
        const Windows windows(call);
        return Windows::columns(windows.pasted(windows.unpacked(x[0])));
      })
      .sample({SampleInput{{8, 12}}}, geometry);
  const auto declare_pooling = [&](const char* name, const char* doc, const char* op) {
    declare(name, doc, {real("x")})
        .composite([op](const Inputs& x, const Call& call) {
          const Windows windows(call);
          return Windows::columns(windows.pooled(op, windows.images(x[0])));
        })
        .sample({images}, geometry);
  };
  declare_pooling("column_max_pool", "max_pool of images that are laid out as for pack_windows.", "max_pool");
  declare_pooling("column_average_pool", "average_pool of images that are laid out as for pack_windows.",
                  "average_pool");
  declare("column_max_pool_gradient",
          "CNTK's gradient of column_max_pool, which goes in full to every element that equals its window's largest.",
          {real("x"), real("gradient")})
      .composite(max_pool_gradient)
      .sample({images, SampleInput{{8, 3}}}, geometry);

  declare_cntk(
      registry, "column_convolution",
      "Each row of the filters, stepped down each column of x by stride times channels; the filter runs fastest "
      "in the result. If padded, zeros follow the end. If channelwise, a filter holds one channel after another.",
      {real("filters"), real("x")})
      .attributes(
          {attr::integer("channels", 1), attr::integer("stride", 1), attr::flag("padded"), attr::flag("channelwise")})
      .composite(column_convolution)
      .on_sparse(sparse_rules::column_convolution)
      .sample({SampleInput{{3, 4}}, SampleInput{{10, 2}}}, {{"channels", 2}, {"padded", true}, {"channelwise", true}});
}

}  // namespace ndg::core
