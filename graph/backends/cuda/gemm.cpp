// The steps that run layers on CUDA. Their operands are all of the type in which the result is kept.
#include "helpers/gemm.h"
#include "graph/compiler/plan/layer_parts.h"
#include "graph/compiler/plan/steps.h"
#include "helpers/conv.h"
#include "helpers/cpu/gemm/sgemm.h"
#include "helpers/cuda/attention/flash_attention.h"
#include "helpers/cuda/conv/conv.h"
#include "helpers/cuda/indexing/indexing.h"
#include "helpers/indexing.h"
#include "helpers/matrix_stacks.h"
#include "loops/loops.h"
#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/core/fused.h"

namespace ndg::core {
namespace {

using namespace helpers::cuda;

// The tensor cores read 16 bytes at a time, or 8 in cuDNN's kernels for colour images.
constexpr int64_t kChannelMultiple = 8;

View at(View layout, std::byte* address) {
  layout.data = address;
  return layout;
}

LibraryOptions method_of(const Planner& planner) {
  const CompileOptions& options = planner.options();
  return {{}, options.precision != Precision::Float32, options.tunes ? tuner_for(options.device) : Tuner()};
}

// The operands of its step are the layer's inputs, and then its result.
class Layer {
 public:
  static constexpr size_t kResult = layers::InputCount;

  explicit Layer(Planner& planner)
      : attributes(planner.node().attributes.bound(planner.sizes())),
        dtype(planner.stored_type(0)),
        operands(planner.stored_arrays(planner.node().inputs)),
        planner_(planner) {
    const Axes order = attributes.integers("order");
    if (Value& bias = operands[layers::Bias]; bias.is_present()) bias = planner.converted(bias.dense(), dtype, Axes());
    if (Value& residual = operands[layers::Residual]; residual.is_present())
      residual = planner.converted(residual.dense(), dtype, order);
    operands.emplace_back(planner.make_output(0, order));
  }

  // `run` is given the views of x, the weights and the result, which is dense in `order`.
  template <typename Run>
  void add_step(std::string_view label, const NDArray& x, const NDArray& weights, const Shape& shape, const Axes& order,
                const Run& run) {
    using Passed = helpers::cpu::Activation;
    const auto passed = static_cast<Passed>(attributes.integer("activation"));
    const Activation activation = passed == Passed::None    ? Activation::None
                                  : passed == Passed::Clamp ? Activation::Relu
                                                            : Activation::GeluTanh;
    operands[layers::X] = x;
    operands[layers::Weights] = weights;
    planner_.add_step(label, operands,
                      [run, activation, method = method_of(planner_), x = layout_of(x), weights = layout_of(weights),
                       result = View{nullptr, dtype, shape, dense_strides(shape, order)}](std::byte* const* addresses) {
                        LibraryOptions own = method;
                        own.epilogue = {addresses[layers::Bias], addresses[layers::Residual], activation};
                        run(at(x, addresses[layers::X]), at(weights, addresses[layers::Weights]),
                            at(result, addresses[kResult]), own);
                      });
  }

  void add_product(std::string_view label, const NDArray& a, const NDArray& b, const Shape& shape) {
    add_step(label, a, b, shape, all_axes(std::ssize(shape)),
             [device = planner_.options().device](const View& x, const View& weights, const View& result,
                                                  const LibraryOptions& how) {
               helpers::matmul(device, x, weights, result, how);
             });
  }

  Attributes attributes;
  DType dtype;
  Values operands;

 private:
  Planner& planner_;
};

void plan_dense(Planner& planner) {
  Layer layer(planner);
  const NDArray a = planner.converted(layer.operands[layers::X].dense(), layer.dtype);
  const NDArray b = layer.operands[layers::Weights].dense();
  const Shape matrix(b.shape().size() > 2 ? Shape{b.shape()[b.rank() - 2], b.shape().back()} : b.shape());
  if (b.count() != element_count(matrix))
    return layer.add_product("products", a, planner.converted(b, layer.dtype), planner.output_shape(0));
  const NDArray rows = as_rows(planner, a);
  const NDArray weights = b.view(matrix, {b.strides()[b.rank() - 2], b.strides().back()});
  layer.add_product("product", rows, planner.converted(weights, layer.dtype), {rows.shape()[0], matrix[1]});
}

bool has_separate_windows(const helpers::Window& window) {
  const auto are_all = [](const Shape& sizes, int64_t value) {
    return std::ranges::count(sizes, value) == std::ssize(sizes);
  };
  return window.size == window.strides && are_all(window.dilations, 1) && are_all(window.pads_before, 0) &&
         are_all(window.pads_after, 0);
}

// Windows that do not overlap are the rows of a matrix. Their elements keep the order that they have in memory.
void plan_patches(Planner& planner, Layer& layer, const helpers::Window& window, const Shape& result) {
  const NDArray x = layer.operands[layers::X].dense();
  const NDArray weights = layer.operands[layers::Weights].dense();
  const Axes order = x.strides()[1] == 1 ? channels_last(x.rank()) : all_axes(x.rank());
  Shape shape = {x.shape()[0]};
  Strides strides = {x.strides()[0]};
  for (int axis = 2; axis < x.rank(); ++axis) {
    shape.push_back(result[axis]);
    strides.push_back(x.strides()[axis] * window.strides[axis - 2]);
  }
  for (int place = 1; place < x.rank(); ++place) {
    shape.push_back(weights.shape()[order[place]]);
    strides.push_back(x.strides()[order[place]]);
  }
  const int64_t filters = result[1];
  const int64_t depth = weights.count() / filters;
  const int64_t rows = element_count(result) / filters;
  layer.add_product("product of patches",
                    planner.converted(x.view(shape, strides), layer.dtype, Axes()).view({rows, depth}, {depth, 1}),
                    planner.converted(weights, layer.dtype, order).view({depth, filters}, {1, depth}), {rows, filters});
}

void plan_convolution(Planner& planner) {
  Layer layer(planner);
  const NDArray x = layer.operands[layers::X].dense();
  const NDArray weights = layer.operands[layers::Weights].dense();
  const int64_t groups = layer.attributes.integer("groups");
  const helpers::Window window = window_of(layer.attributes, spatial_sizes(weights.shape()));
  const Shape shape = result_shape(window, x.shape(), weights.shape()[0]);
  if (groups == 1 && has_separate_windows(window)) return plan_patches(planner, layer, window, shape);

  const Axes order = channels_last(x.rank());
  const bool slides = is_depthwise(groups, weights.shape());
  const int64_t multiple = x.shape()[1] <= kChannelMultiple / 2 ? kChannelMultiple / 2 : kChannelMultiple;
  const auto prepared = [&](const NDArray& array, const Axes& wanted) {
    Shape padded = array.shape();
    if (groups == 1) padded[1] = ceil_divide(padded[1], multiple) * multiple;
    return planner.converted(array, layer.dtype, wanted, padded);
  };
  layer.add_step(slides ? "depthwise" : "convolution", prepared(x, order),
                 prepared(weights, slides ? filters_last(x.rank()) : order), shape, order,
                 [device = planner.options().device, window, groups](const View& input, const View& filters,
                                                                     const View& result, const LibraryOptions& how) {
                   helpers::convolve_on_gpu(device, window, groups, input, filters, how, result);
                 });
}

// Whether a constant is `visible` up to `reach` places right of the diagonal, and at most `hidden` beyond that.
bool masks_beyond(const NDArray& mask, int64_t queries, int64_t keys, int64_t reach, double visible, double hidden) {
  const ArrayAccess guard = ArrayAccess::read(mask);
  Shape shape = mask.shape();
  shape.insert(shape.begin(), 2, 1);
  View elements = guard.broadcast_to(shape);
  for (int axis = 0; axis < elements.rank(); ++axis)
    shape[axis] = elements.shape[axis] = elements.strides[axis] != 0 ? shape[axis] : 1;
  shape[shape.size() - 2] = queries;
  shape.back() = keys;
  Formula formula;
  formula.reduce_over(AxisSet().set());
  const Expr x = cast(formula.input(0, mask.dtype()), DType::Float32);
  const Expr agrees = select(helpers::height(formula, elements) <= Expr::parameter(reach), x == visible, x <= hidden);
  int32_t all = 0;
  const View output{reinterpret_cast<std::byte*>(&all), DType::Int32, {}, {}};
  run_program(formula.finish({row_min(cast(agrees, DType::Int32))}),
              {.device = Device::cpu(), .shape = shape, .inputs = {&elements, 1}, .outputs = {&output, 1}});
  return all != 0;
}

void plan_attention(Planner& planner) {
  Values operands = planner.stored_arrays(planner.node().inputs);
  const int64_t keys = operands[1].shape().back();
  operands[1] = operands[1].dense().permute(last_two_swapped(operands[1].dense().rank()));
  for (size_t i = 0; i < 3; ++i) operands[i] = planner.converted(operands[i].dense(), planner.stored_type(0));
  const Shape shape = planner.output_shape(0);
  const int64_t queries = shape[shape.size() - 2];
  Value& bias = operands[3];
  Value& kept = operands[4];
  // A bias as small as this leaves a key no weight, whatever its score. float16's lowest does so for all but huge ones.
  const double overwhelming = planner.options().precision == Precision::Float32 ? -1e30 : -65504;
  const auto hides = [&](int64_t reach) {
    const auto is_mask = [&](const Value& mask, double visible, double hidden) {
      return planner.is_constant(mask.dense()) && masks_beyond(mask.dense(), queries, keys, reach, visible, hidden);
    };
    return bias.is_present() && is_mask(bias, 0, overwhelming) && (!kept.is_present() || is_mask(kept, 1, 0));
  };
  if (hides(keys)) bias = kept = {};
  const bool is_causal = keys >= queries && hides(keys - queries);
  if (is_causal) bias = kept = {};
  const auto layout_if_present = [](const Value& mask) {
    return mask.is_present() ? std::optional(layout_of(mask)) : std::nullopt;
  };
  operands.emplace_back(planner.make_output(0, heads_side_by_side(shape.size())));

  const Attributes& attributes = planner.node().attributes;
  const Attention layout{layout_of(operands[0]),
                         layout_of(operands[1]),
                         layout_of(operands[2]),
                         layout_if_present(bias),
                         layout_if_present(kept),
                         layout_of(operands[5]),
                         is_causal,
                         static_cast<float>(attributes.number("scale")),
                         attributes.flag("nan_to_zero")};
  precompile(planner.options().device, layout);
  planner.add_step(is_causal     ? "causal attention"
                   : layout.bias ? "masked attention"
                                 : "attention",
                   operands, [layout, device = planner.options().device](std::byte* const* addresses) {
                     Attention problem = layout;
                     for (View* view : {&problem.queries, &problem.keys, &problem.values}) view->data = *addresses++;
                     if (problem.bias) problem.bias->data = addresses[0];
                     if (problem.kept) problem.kept->data = addresses[1];
                     problem.result.data = addresses[2];
                     flash_attention(device, problem);
                   });
}

void plan_resampling(Planner& planner) {
  Values operands = planner.arrays(planner.node().inputs);
  for (Value& operand : operands) operand = planner.in_order(operand.dense());
  const Shape shape = operands[0].dense().shape();
  const int64_t axis = planner.node().attributes.integer("axis");
  const std::array taps = {operands[1].dense().shape(), operands[3].dense().shape()};
  operands.emplace_back(planner.make_output(0));
  planner.add_step("resampling", operands,
                   [taps, device = planner.options().device, dtype = operands[0].dense().dtype(),
                    slow = helpers::split_at_axis(shape, axis),
                    fast = helpers::split_at_axis(shape, axis + 1)](std::byte* const* addresses) {
                     const auto along = [&](size_t i, int64_t length) {
                       return Taps{reinterpret_cast<const int64_t*>(addresses[1 + 2 * i]), addresses[2 + 2 * i], length,
                                   taps.at(i)[0], taps.at(i)[1]};
                     };
                     interpolate(device, {dtype,
                                          addresses[0],
                                          slow.outer,
                                          {along(0, slow.length), along(1, fast.length)},
                                          fast.inner,
                                          addresses[5]});
                   });
}

void plan_weights_gradient(Planner& planner) {
  Values operands = planner.arrays(planner.node().inputs);
  const View arriving = layout_of(operands[2]);
  const bool are_last = helpers::is_channels_last(arriving);
  operands[1] = planner.make_output(0, helpers::image_order(arriving.rank(), are_last));
  const Call call = planner.call();
  const helpers::Convolution layout{window_of(call, spatial_sizes(operands[1].dense().shape())),
                                    call.integer("groups"),
                                    layout_of(operands[0]),
                                    layout_of(operands[1]),
                                    arriving,
                                    are_last};
  planner.add_step(
      "weights gradient", operands,
      [layout, method = method_of(planner), device = planner.options().device](std::byte* const* addresses) {
        helpers::Convolution problem = layout;
        for (View* view : {&problem.input, &problem.weights, &problem.output}) view->data = *addresses++;
        find_weights_gradient(device, problem, method);
      });
}

void plan_max_pool_gradient(Planner& planner) {
  const Call call = planner.call();
  Values operands = planner.arrays(planner.node().inputs);
  const bool are_last = helpers::is_channels_last(layout_of(operands[0]));
  const Axes order = helpers::image_order(operands[0].dense().rank(), are_last);
  for (Value& operand : operands) operand = planner.in_order(operand.dense(), order);
  const helpers::Pooling layout{helpers::PoolKind::Max,
                                window_of(call, to_shape(per_axis(call, "window", call.input(0).rank() - 2, 1))),
                                layout_of(operands[0]), layout_of(operands[1])};
  operands.emplace_back(planner.make_output(0, order));
  planner.add_step(
      "pool gradient", operands, [layout, are_last, device = planner.options().device](std::byte* const* addresses) {
        route_to_maxima(device,
                        {layout.kind, layout.window, at(layout.input, addresses[0]), at(layout.output, addresses[1])},
                        are_last, at(layout.input, addresses[2]));
      });
}

}  // namespace

bool plan_gpu_layer(Planner& planner) {
  return plan_listed(planner, {{&layers::dense(), plan_dense},
                               {&layers::convolution(), plan_convolution},
                               {&layers::attention(), plan_attention},
                               {&layers::resampling(), plan_resampling},
                               {&rules::convolution_weights_gradient(), plan_weights_gradient},
                               {&rules::max_pool_gradient(), plan_max_pool_gradient}});
}

}  // namespace ndg::core
