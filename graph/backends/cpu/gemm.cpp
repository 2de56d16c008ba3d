// The steps that run the CPU's float32 kernels.
#include "graph/compiler/plan/layer_parts.h"
#include "graph/compiler/plan/steps.h"
#include "helpers/cpu/gemm/sgemm.h"
#include "helpers/cpu/onednn/bfloat16.h"
#include "libnd4j/threads.h"
#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/core/fused.h"

namespace ndg::core {
namespace {

using namespace helpers::cpu;

float* floats(std::byte* address) { return reinterpret_cast<float*>(address); }

NDArray with_adjacent_channels(Planner& planner, const NDArray& image) {
  return image.shape()[1] == 1 || image.strides()[1] == 1 ? image
                                                          : planner.in_order(image, channels_last(image.rank()));
}

// The operands of a step with an epilogue are the layer's inputs, and then its result.
class WithEpilogue {
 public:
  static constexpr size_t kResult = layers::InputCount;

  explicit WithEpilogue(Planner& planner)
      : attributes(planner.node().attributes.bound(planner.sizes())), operands(planner.arrays(planner.node().inputs)) {
    const Axes order = attributes.integers("order");
    for (const size_t input : {layers::Bias, layers::Scale, layers::Shift, layers::Residual}) {
      if (operands[input].is_present())
        operands[input] = planner.in_order(operands[input].dense(), input == layers::Residual ? order : Axes());
    }
    operands.emplace_back(planner.make_output(0, order));
  }

  // A function from the operands' addresses to the epilogue.
  auto epilogue() const {
    return [activation = static_cast<Activation>(attributes.integer("activation")),
            low = static_cast<float>(attributes.number("low")),
            high = static_cast<float>(attributes.number("high"))](std::byte* const* at) {
      return Epilogue{floats(at[layers::Bias]),
                      floats(at[layers::Scale]),
                      floats(at[layers::Shift]),
                      floats(at[layers::Residual]),
                      activation,
                      low,
                      high};
    };
  }

  // Writing where the residual was has the line in the cache already.
  void overwrite_residual(Planner& planner) const {
    planner.allow_overwriting(operands[layers::Residual], operands[kResult].dense(), operands);
  }

  Attributes attributes;
  Values operands;
};

// Constant weights are packed once. Others are packed by a step of their own, whose result takes their place.
class Panels {
 public:
  Panels(Planner& planner, const NDArray& weights, Values& operands) : shape(weights.shape()) {
    if (planner.is_constant(weights)) {
      constant_ = planner.constants().packed<PackedWeights>(weights, "panels");
      return;
    }
    operands[layers::Weights] = planner.temporary(DType::Float32, PackedWeights::packed_shape(shape));
    planner.add_step(
        "packing", {weights, operands[layers::Weights]}, [layout = layout_of(weights)](std::byte* const* at) {
          PackedWeights(layout.shape, floats(at[1])).pack({at[0], layout.dtype, layout.shape, layout.strides});
        });
  }

  PackedWeights at(std::byte* const* operands) const {
    return {shape, constant_ ? const_cast<float*>(constant_->panel(0, 0)) : floats(operands[layers::Weights])};
  }

  // Null unless the weights are constant.
  const PackedWeights* constant() const { return constant_.get(); }

  Shape shape;

 private:
  std::shared_ptr<const PackedWeights> constant_;
};

bool uses_bfloat16(const Planner& planner) {
  return planner.options().precision == Precision::BFloat16 && has_bfloat16_arithmetic();
}

Matrix matrix_of(const NDArray& array) {
  return {nullptr, array.strides()[array.rank() - 2], array.shape().back() > 1 ? array.strides().back() : 1};
}

void plan_batch_of_products(Planner& planner, const WithEpilogue& step) {
  const NDArray& a = step.operands[layers::X].dense();
  const NDArray& b = step.operands[layers::Weights].dense();
  const auto leading = [](const Shape& list) { return Shape(list.begin(), list.end() - 2); };
  const Shape batch = to_shape(broadcast(to_dims(leading(a.shape())), to_dims(leading(b.shape()))));
  const DenseLayer layer{
      a.shape()[a.rank() - 2], b.shape().back(), a.shape().back(), matrix_of(a), matrix_of(b), nullptr, nullptr, {}};
  planner.add_step(
      "products", step.operands,
      [layer, batch, count = element_count(batch), epilogue = step.epilogue(),
       a_steps = broadcast_strides(leading(a.shape()), leading(a.strides()), batch),
       b_steps = broadcast_strides(leading(b.shape()), leading(b.strides()), batch)](std::byte* const* at) {
        constexpr int64_t kProductsPerThread = 1 << 16;
        const int64_t size = layer.rows * layer.columns;
        // Many matrices are shared among the threads, and few have the threads in turn.
        const bool are_many = count > 1 && (count % ThreadLimit::current() == 0 || count >= 4 * ThreadLimit::current());
        parallel_for(count, are_many ? ceil_divide(kProductsPerThread, size * layer.depth) : count,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t matrix = begin; matrix < end; ++matrix) {
                         DenseLayer own = layer;
                         own.a.data = floats(at[layers::X]);
                         own.b.data = floats(at[layers::Weights]);
                         for (int64_t axis = std::ssize(batch) - 1, rest = matrix; axis >= 0; rest /= batch[axis--]) {
                           own.a.data += rest % batch[axis] * a_steps[axis];
                           own.b.data += rest % batch[axis] * b_steps[axis];
                         }
                         own.result = floats(at[WithEpilogue::kResult]) + matrix * size;
                         own.epilogue = epilogue(at).from(0, matrix * size);
                         run_dense(own);
                       }
                     });
      });
}

void plan_dense(Planner& planner) {
  WithEpilogue step(planner);
  const NDArray b = step.operands[layers::Weights].dense();
  const int64_t columns = b.shape().back();
  const int64_t depth = b.shape()[b.rank() - 2];
  if (b.count() != depth * columns) return plan_batch_of_products(planner, step);
  const NDArray weights = b.view({1, depth, columns}, {0, b.strides()[b.rank() - 2], b.strides().back()});
  const NDArray a = as_rows(planner, step.operands[layers::X].dense());
  const int64_t rows = a.shape()[0];
  step.operands[layers::X] = a;
  if (!planner.is_constant(b)) {
    step.operands[layers::Weights] = weights;
    return plan_batch_of_products(planner, step);
  }
  step.operands[layers::Weights] = {};
  if (uses_bfloat16(planner)) {
    const NDArray narrow = planner.temporary(DType::BFloat16, a.shape());
    planner.add_copy(a, narrow);
    step.operands[layers::X] = narrow;
    const auto packed = planner.constants().packed<Bfloat16Matrix>(weights, "bfloat16 matrix");
    return planner.add_step("bfloat16 product", step.operands,
                            [packed, rows, columns, epilogue = step.epilogue()](std::byte* const* at) {
                              packed->multiply(at[layers::X], rows, at[WithEpilogue::kResult]);
                              run_epilogue(floats(at[WithEpilogue::kResult]), rows, columns, epilogue(at));
                            });
  }
  const auto packed = planner.constants().packed<PackedWeights>(weights, "panels");
  if (depth <= kMaxChunkDepth) step.overwrite_residual(planner);
  planner.add_step("packed product", step.operands,
                   [packed, rows, columns, depth, a = matrix_of(a), epilogue = step.epilogue()](std::byte* const* at) {
                     run_dense({rows,
                                columns,
                                depth,
                                {floats(at[layers::X]), a.row_stride, a.column_stride},
                                {},
                                packed.get(),
                                floats(at[WithEpilogue::kResult]),
                                epilogue(at)});
                   });
}

// From [filters, channels, window...] to [groups, window..., channels, filters].
NDArray by_groups(const NDArray& weights, int64_t groups) {
  Shape shape = weights.shape();
  Strides strides = weights.strides();
  const int64_t filters = shape[0] / groups;
  shape.insert(shape.end(), {shape[1], filters});
  strides.insert(strides.end(), {strides[1], strides[0]});
  shape[1] = groups;
  strides[1] = filters * strides[0];
  return weights.view({shape.begin() + 1, shape.end()}, {strides.begin() + 1, strides.end()});
}

void plan_convolution(Planner& planner) {
  WithEpilogue step(planner);
  const NDArray weights = std::exchange(step.operands[layers::Weights], {}).dense();
  const Shape sizes = weights.shape();
  const int64_t groups = step.attributes.integer("groups");
  const helpers::Window window = window_of(step.attributes, spatial_sizes(sizes));
  const NDArray given = step.operands[layers::X].dense();
  const Shape shape = result_shape(window, given.shape(), sizes[0]);
  if (uses_bfloat16(planner) && groups == 1 && planner.is_constant(weights)) {
    const NDArray narrow = planner.temporary(DType::BFloat16, given.shape(), channels_last(given.rank()));
    planner.add_copy(given, narrow);
    step.operands[layers::X] = narrow;
    const Bfloat16Convolution::Problem problem{window, given.shape(), shape};
    const auto packed = planner.constants().packed<Bfloat16Convolution>(
        weights, Bfloat16Convolution::layout_for(problem, sizes), problem);
    return planner.add_step(
        "bfloat16 convolution", step.operands, [packed, problem, epilogue = step.epilogue()](std::byte* const* at) {
          packed->convolve(problem, at[layers::X], at[WithEpilogue::kResult]);
          run_epilogue(floats(at[WithEpilogue::kResult]), element_count(problem.result) / problem.result[1],
                       problem.result[1], epilogue(at));
        });
  }
  step.operands[layers::X] = with_adjacent_channels(planner, given);
  const ConvGeometry images(window, layout_of(step.operands[layers::X]), shape);
  const bool is_depthwise = groups > 1 && groups == sizes[0] && sizes[1] == 1;
  const Panels panels(planner, by_groups(weights, is_depthwise ? 1 : groups), step.operands);
  const PackedWeights form(panels.shape, nullptr);
  const bool must_be_exact =
      step.attributes.flag("is_sensitive") || (panels.constant() != nullptr && gives_exact_totals(*panels.constant()));
  const bool uses_winograd = !must_be_exact && suits_winograd(images, form);
  const auto [label, run] = is_depthwise    ? std::pair("depthwise", &run_depthwise)
                            : uses_winograd ? std::pair("winograd", &run_winograd)
                                            : std::pair("direct", &run_convolution);
  if (run != &run_convolution || form.depth() <= kMaxChunkDepth) step.overwrite_residual(planner);
  planner.add_step(label, step.operands, [run, images, panels, epilogue = step.epilogue()](std::byte* const* at) {
    run({images, floats(at[layers::X]), panels.at(at), floats(at[WithEpilogue::kResult]), epilogue(at)});
  });
}

// An image with its channels first is left so, unless they fill a vector.
bool plan_pool(Planner& planner) {
  constexpr int64_t kMinChannels = 8;
  constexpr int64_t kMaxTaps = 1 << 16;
  const Call call = planner.call();
  const NDArray given = planner.arrays(planner.node().inputs).front().dense();
  Shape size = call.integers("window");
  size.resize(given.rank() - 2, Shape::value_type(size[0]));
  if (given.dtype() != DType::Float32 || given.count() == 0 || size.size() > 3 || element_count(size) > kMaxTaps ||
      (given.strides()[1] != 1 && given.shape()[1] < kMinChannels)) {
    return false;
  }
  using enum helpers::PoolKind;
  const helpers::PoolKind kind = call.op().name == "max_pool" ? Max
                                 : call.flag("count_padding") ? AverageWithPadding
                                                              : Average;
  const NDArray input = with_adjacent_channels(planner, given);
  const NDArray result = planner.make_output(0, channels_last(input.rank()));
  planner.add_step("pool", {input, result},
                   [kind, images = ConvGeometry(window_of(call, size), layout_of(input), result.shape())](
                       std::byte* const* at) { run_pool(kind, images, floats(at[0]), floats(at[1])); });
  return true;
}

void plan_max_pool_gradient(Planner& planner) {
  const Call call = planner.call();
  const Axes order = channels_last(call.input(0).rank());
  Values operands = planner.arrays(planner.node().inputs);
  for (Value& operand : operands) operand = planner.in_order(operand.dense(), order);
  const NDArray gradient = planner.make_output(0, order);
  const ConvGeometry images(window_of(call, to_shape(per_axis(call, "window", order.size() - 2, 1))),
                            layout_of(gradient), operands[1].dense().shape());
  operands.emplace_back(gradient);
  planner.add_step("pool gradient", operands, [images](std::byte* const* at) {
    run_max_pool_gradient(images, floats(at[0]), floats(at[1]), floats(at[2]));
  });
}

void plan_input_gradient(Planner& planner) {
  const Values given = planner.arrays(planner.node().inputs);
  const Shape sizes = given[1].dense().shape();
  const Axes order = channels_last(std::ssize(sizes));
  const Shape matrix = {1, sizes[0], element_count(sizes) / sizes[0]};
  Values operands = {planner.in_order(given[2].dense(), order), Value(), planner.make_output(0, order)};
  const Panels panels(planner, planner.in_order(given[1].dense(), order).view(matrix, c_strides(matrix)), operands);
  const ConvGeometry images(window_of(planner.call(), spatial_sizes(sizes)), layout_of(operands[2]),
                            given[2].dense().shape());
  planner.add_step("input gradient", operands, [images, panels](std::byte* const* at) {
    run_input_gradient(images, panels.at(at), floats(at[0]), floats(at[2]));
  });
}

void plan_attention(Planner& planner) {
  Values operands = planner.arrays(planner.node().inputs);
  const Shape shape = planner.output_shape(0);
  const size_t rank = shape.size();
  operands.emplace_back(planner.make_output(0, heads_side_by_side(rank)));

  const Attributes& attributes = planner.node().attributes;
  AttentionLayer layer{{shape.begin(), shape.end() - 2},
                       shape[rank - 2],
                       operands[1].dense().shape().back(),
                       operands[0].dense().shape().back(),
                       shape.back(),
                       static_cast<float>(attributes.number("scale")),
                       attributes.flag("nan_to_zero"),
                       {}};
  const Shape scores = {layer.queries, layer.keys};
  const std::array<Shape, AttentionLayer::OperandCount> matrices = {Shape{layer.queries, layer.features},
                                                                    Shape{layer.features, layer.keys},
                                                                    Shape{layer.keys, layer.value_features},
                                                                    scores,
                                                                    scores,
                                                                    Shape{layer.queries, layer.value_features}};
  for (const size_t input : {AttentionLayer::Bias, AttentionLayer::Kept}) {
    if (!operands[input].is_present()) continue;
    const NDArray mask = operands[input].dense();
    if (mask.rank() > 0 && mask.shape().back() == layer.keys && mask.strides().back() == 1) continue;
    Shape rows = mask.rank() > 0 ? mask.shape() : Shape{1};
    rows.back() = layer.keys;
    operands[input] = planner.in_order(mask.broadcast_to(rows));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_present()) continue;
    Shape whole = layer.batch;
    whole.insert(whole.end(), matrices.at(i).begin(), matrices.at(i).end());
    const Strides strides = operands[i].dense().broadcast_to(whole).strides();
    layer.operands.at(i) = {{strides.begin(), strides.end() - 2}, strides[rank - 2], strides.back()};
  }
  planner.add_step("attention", operands, [layer](std::byte* const* at) { run_attention(layer, at); });
}

void plan_norm(Planner& planner) {
  const Attributes& attributes = planner.node().attributes;
  Values operands = planner.arrays(planner.node().inputs);
  Shape row = operands[0].dense().shape();
  std::fill_n(row.begin(), attributes.integer("axis"), 1);
  const NormLayer layer{operands[0].dense().count() / element_count(row), element_count(row),
                        static_cast<float>(attributes.number("epsilon")), attributes.flag("centres")};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_present())
      operands[i] = planner.in_order(i > 0 ? operands[i].dense().broadcast_to(row) : operands[i].dense());
  }
  operands.emplace_back(planner.make_output(0));
  planner.add_step("norm", operands, [layer](std::byte* const* at) {
    run_norm(layer, floats(at[0]), floats(at[1]), floats(at[2]), floats(at[3]));
  });
}

}  // namespace

bool plan_cpu_layer(Planner& planner) {
  const OpDecl* op = planner.node().op;
  if (plan_listed(planner, {{&layers::dense(), plan_dense},
                            {&layers::convolution(), plan_convolution},
                            {&layers::attention(), plan_attention},
                            {&layers::norm(), plan_norm},
                            {&rules::max_pool_gradient(), plan_max_pool_gradient},
                            {&rules::convolution_input_gradient(), plan_input_gradient}}))
    return true;
  return (op->name == "max_pool" || op->name == "average_pool") && plan_pool(planner);
}

}  // namespace ndg::core
