// The conv and pool opcodes work on matrices in which each row is an image in the order channel, row, column.
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

constexpr std::string_view kGeometry =
    "#stride_rows #stride_columns #pad_rows #pad_columns - #channels #rows #columns #filters - #window_rows "
    "#window_columns";

class Geometry {
 public:
  explicit Geometry(const Call& call)
      : call_(call),
        strides_(pair("stride_", 1)),
        padding_(pair("pad_", 0)),
        image_(pair("", 1)),
        window_(pair("window_", 1)) {}

  Var images(const Var& x) const { return unflattened(x, joined({call_.size("channels")}, image_)); }
  Var filters(const Var& x) const { return unflattened(x, joined({call_.size("channels")}, window_)); }
  Var results(const Var& x, const Dim& channels) const {
    Dims sizes = {channels};
    for (size_t axis = 0; axis < 2; ++axis)
      sizes.push_back((image_[axis] + padding_[axis] * 2 - window_[axis]) / strides_[axis] + 1);
    return unflattened(x, sizes);
  }
  Var zero_images(const Var& model) const {
    return full(model.builder(), {DType::Float64, joined({model.size(0), call_.size("channels")}, image_)}, 0);
  }
  Var zero_filters(Builder& builder) const {
    return full(builder, {DType::Float64, joined({call_.size("filters"), call_.size("channels")}, window_)}, 0);
  }

  // Returns one result of an op of ND4J's, with each image as a row again.
  Var apply(std::string_view op, const Vars& inputs, size_t result = 0) const {
    NamedAttributes settings = {{"window", window_}, {"strides", strides_}, {"padding", padding_}};
    if (op.starts_with("conv")) settings.emplace_back("weights_format", 1);
    if (op.starts_with("avg")) settings.emplace_back("count_padding", true);
    return invoke("flatten_2d", {invoke_all(inputs[0].builder(), op, inputs, settings)[result]});
  }

 private:
  Dims pair(std::string_view prefix, int64_t lowest) const {
    const Dims sizes = {call_.size(fmt::format("{}rows", prefix)), call_.size(fmt::format("{}columns", prefix))};
    require(sizes[0] >= lowest && sizes[1] >= lowest, "expected {0}rows and {0}columns of {1} or more, got {2} and {3}",
            prefix, lowest, sizes[0], sizes[1]);
    return sizes;
  }

  static Var unflattened(const Var& x, const Dims& sizes) {
    check_shape(sizes);
    require(x.rank() == 2 && x.size(1) == product(sizes), "expected rows of {} x {} x {} elements, got {}", sizes[0],
            sizes[1], sizes[2], x.type());
    return with_axis_split(as_real(x), 1, sizes);
  }

  const Call& call_;
  Dims strides_;
  Dims padding_;
  Dims image_;
  Dims window_;
};

Var with_bias(const char* op, const Inputs& x, const Call& call) {
  const Var a = matrix_at(x, call, 0);
  const Dim channels = matrix_at(x, call, 1).size(0);
  call.expect_shape(1, {channels, 1});
  require(channels > 0 && a.size(1) / channels * channels == a.size(1),
          "input 'x': expected a multiple of {} columns, got {}", channels, a.type());
  return reshape(invoke(op, {with_axis_split(a, 1, {channels, a.size(1) / channels}), x[1]}), a.shape());
}

Var where_positive(const Var& x, const Var& gradient) {
  return select(invoke("greaterthan_scalar", {x}, {{"scalar", 0}}), gradient, number_like(gradient, 0));
}

}  // namespace

void declare_conv_pool(Dialect& opcodes) {
  opcodes.declare("bias_add", "x bias out")
      .composite([](const Inputs& x, const Call& call) { return with_bias("add", x, call); })
      .sample({floats({2, 6}), floats({3, 1})});
  opcodes.declare("bias_multiply", "x bias out")
      .composite([](const Inputs& x, const Call& call) { return with_bias("multiply", x, call); })
      .sample({floats({2, 6}), floats({3, 1})});
  opcodes.declare("relu_backward", "x gradient out")
      .composite([](const Inputs& x, const Call& call) {
        call.expect_shape(1, x[0].shape());
        return where_positive(matrix_at(x, call, 0), x[1]);
      })
      .sample({floats({3, 5}), floats({3, 5})});

  // The samples have two images of 2 x 4 x 4, and a window of 2 x 2 that gives results of 2 x 2.
  const NamedAttributes geometry = {{"stride_rows", 2}, {"stride_columns", 2}, {"pad_rows", 0}, {"pad_columns", 0},
                                    {"channels", 2},    {"rows", 4},           {"columns", 4},  {"filters", 3},
                                    {"window_rows", 2}, {"window_columns", 2}};
  const SampleInput images = floats({2, 32});
  const SampleInput filters = floats({3, 8});
  const SampleInput convolved = floats({2, 12});
  // The gradients of pooling may also be given its result.
  const auto declare = [&](const char* opcode, const char* inputs,
                           const std::function<Var(const Inputs&, const Geometry&, const Call&)>& trace) -> OpDecl& {
    return opcodes.declare(opcode, fmt::format("{0} {1} out | {0} {1} - out", inputs, kGeometry))
        .composite([trace](const Inputs& x, const Call& call) { return trace(x, Geometry(call), call); });
  };
  declare("conv2d", "x filter", [](const Inputs& x, const Geometry& at, const Call&) {
    return at.apply("conv2d", {at.images(x[0]), at.filters(x[1])});
  }).sample({images, filters}, geometry);
  declare("conv2d_bias_add", "x bias filter", [](const Inputs& x, const Geometry& at, const Call&) {
    return at.apply("conv2d", {at.images(x[0]), at.filters(x[2]), flat(as_real(x[1]))});
  }).sample({images, floats({3, 1}), filters}, geometry);
  declare("conv2d_backward_filter", "x gradient", [](const Inputs& x, const Geometry& at, const Call& call) {
    return at.apply("conv2d_bp", {at.images(x[0]), at.zero_filters(x.builder), at.results(x[1], call.size("filters"))},
                    1);
  }).sample({images, convolved}, geometry);
  declare("conv2d_backward_data", "filter gradient", [](const Inputs& x, const Geometry& at, const Call& call) {
    const Var gradient = at.results(x[1], call.size("filters"));
    return at.apply("conv2d_bp", {at.zero_images(gradient), at.filters(x[0]), gradient});
  }).sample({filters, convolved}, geometry);

  const auto declare_pooling = [&](const std::string& opcode, const std::string& op, bool has_relu) {
    declare(opcode.c_str(), "x", [=](const Inputs& x, const Geometry& at, const Call&) {
      const Var pooled = at.apply(op, {at.images(x[0])});
      return has_relu ? invoke("relu", {pooled}) : pooled;
    }).sample({images}, geometry);
    declare((opcode + "_backward").c_str(), "x gradient", [=](const Inputs& x, const Geometry& at, const Call& call) {
      const Var spread = at.apply(op + "_bp", {at.images(x[0]), at.results(x[1], call.size("channels"))});
      return has_relu ? where_positive(x[0], spread) : spread;
    }).sample({images, floats({2, 8})}, geometry);
  };
  declare_pooling("maxpooling", "maxpool2d", false);
  declare_pooling("relu_maxpooling", "maxpool2d", true);
  declare_pooling("avgpooling", "avgpool2d", false);
}

}  // namespace ndg::core::systemml
