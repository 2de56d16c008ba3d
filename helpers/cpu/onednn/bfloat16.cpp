#include "helpers/cpu/onednn/bfloat16.h"

#include <algorithm>

#include "helpers/cpu/onednn/conv_descriptor.h"
#include "helpers/cpu/onednn/job.h"

namespace ndg::core::helpers::cpu {

using namespace onednn;

struct Bfloat16Weights {
  Bfloat16Weights(const View& plain, const Description& chosen)
      : layout(chosen), memory(Device::cpu(), chosen.get_size()) {
    Job(static_cast<double>(plain.count()))
        .reorder(Job::wrap({sizes_of(plain.shape), kFloat, sizes_of(plain.strides)}, plain.data), wrapped());
  }

  dnnl::memory wrapped() const { return Job::wrap(layout, memory.data()); }

  Description layout;
  Memory memory;
};

namespace {

constexpr auto kBfloat16 = dnnl::memory::data_type::bf16;

Description in_any_layout(const Shape& shape) { return {sizes_of(shape), kBfloat16, dnnl::memory::format_tag::any}; }

dnnl::matmul::primitive_desc describe_gemm(int64_t rows, const Description& weights) {
  constexpr auto kDense = dnnl::memory::format_tag::ab;
  return {engine(),
          {{rows, weights.get_dims()[0]}, kBfloat16, kDense},
          weights,
          {{rows, weights.get_dims()[1]}, kFloat, kDense},
          own_scratchpad()};
}

dnnl::convolution_forward::primitive_desc describe_convolution(const Bfloat16Conv::Problem& problem,
                                                               const Description& weights) {
  const Axes order = channels_last(std::ssize(problem.input));
  const auto image = [&](const Shape& shape, dnnl::memory::data_type type) {
    return Description(sizes_of(shape), type, sizes_of(dense_strides(shape, order)));
  };
  const Window& window = problem.window;
  dnnl::convolution_forward::primitive_desc descriptor(
      engine(), kInference, dnnl::algorithm::convolution_direct, image(problem.input, kBfloat16), weights,
      image(problem.result, kFloat), sizes_of(window.strides), gaps_of(window), sizes_of(window.pads_before),
      sizes_of(window.pads_after), own_scratchpad());
  if (!pass_over_inner_products(descriptor))
    fail(Status::Unsupported, "oneDNN has no bfloat16 kernel for this convolution");
  return descriptor;
}

// oneDNN's choice depends on the threads.
Description preferred_layout(const Bfloat16Conv::Problem& problem, const Shape& weights) {
  const ThreadLease lease;
  return describe_convolution(problem, in_any_layout(weights)).weights_desc();
}

// A run may get fewer threads than its plan expected. If only the reference code, which is thousands of times slower,
// then takes the weights' layout, they are copied into another.
template <typename Primitive, typename Describe>
void execute(const Describe& describe, const Bfloat16Weights& weights, std::byte* input, std::byte* result) {
  translating_errors([&] {
    Job job(std::numeric_limits<double>::max());
    auto descriptor = describe(weights.layout);
    if (std::string_view(descriptor.impl_info_str()).starts_with("ref"))
      descriptor = describe(Description(weights.layout.get_dims(), kBfloat16, dnnl::memory::format_tag::any));
    job.execute<Primitive>(descriptor, {{DNNL_ARG_SRC, Job::wrap(descriptor.src_desc(), input)},
                                        {DNNL_ARG_WEIGHTS, job.in_layout(weights.wrapped(), descriptor.weights_desc())},
                                        {DNNL_ARG_DST, Job::wrap(descriptor.dst_desc(), result)}});
  });
}

}  // namespace

bool has_bfloat16_arithmetic() {
  constexpr auto kNeeded = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kNeeded) == kNeeded;
}

// The layout for a typical number of rows serves for all.
Bfloat16Gemm::Bfloat16Gemm(const NDArray& weights) {
  constexpr int64_t kTypicalRows = 256;
  const ArrayAccess matrix = ArrayAccess::read(weights[0]);
  weights_ = translating_errors([&] {
    return std::make_shared<Bfloat16Weights>(matrix,
                                             describe_gemm(kTypicalRows, in_any_layout(matrix.shape)).weights_desc());
  });
}

void Bfloat16Gemm::multiply(std::byte* a, int64_t rows, std::byte* result) const {
  execute<dnnl::matmul>([&](const Description& layout) { return describe_gemm(rows, layout); }, *weights_, a, result);
}

std::string Bfloat16Conv::layout_for(const Problem& problem, const Shape& weights) {
  return translating_errors([&] {
    const Description layout = preferred_layout(problem, weights);
    return fmt::format("bfloat16 {}{}{}", layout.get_strides(), layout.get_inner_blks(), layout.get_inner_idxs());
  });
}

Bfloat16Conv::Bfloat16Conv(const NDArray& weights, const Problem& problem)
    : weights_(translating_errors([&] {
        return std::make_shared<Bfloat16Weights>(ArrayAccess::read(weights),
                                                 preferred_layout(problem, weights.shape()));
      })) {}

void Bfloat16Conv::convolve(const Problem& problem, std::byte* input, std::byte* result) const {
  execute<dnnl::convolution_forward>([&](const Description& layout) { return describe_convolution(problem, layout); },
                                     *weights_, input, result);
}

}  // namespace ndg::core::helpers::cpu
