#include "helpers/cpu/onednn/float32.h"

#include <cmath>

#include "helpers/cpu/onednn/conv_descriptor.h"
#include "helpers/cpu/onednn/job.h"
#include "loops/loops.h"

namespace ndg::core::helpers::onednn {
namespace {

Description describe(const View& view) { return {sizes_of(view.shape), kFloat, sizes_of(view.strides)}; }
Description any_layout(const Description& plain) { return {plain.get_dims(), kFloat, dnnl::memory::format_tag::any}; }

Description describe(const Matrices& matrices, int64_t batch, int64_t rows, int64_t columns) {
  const int64_t extent = (matrices.by_columns ? columns : rows) * matrices.leading_stride;
  const bool is_shared = matrices.batch_stride == 0;
  return {{is_shared ? 1 : batch, rows, columns},
          kFloat,
          {is_shared ? extent : matrices.batch_stride, matrices.row_stride(), matrices.column_stride()}};
}

// oneDNN's maximum passes over NaN, and starts from the lowest finite number.
bool is_all_finite(const View& image) {
  float total = 0;
  const View output{reinterpret_cast<std::byte*>(&total), DType::Float32, {}, {}};
  Formula formula;
  formula.reduce_over(AxisSet().set());
  run_program(formula.finish({row_sum(formula.input(0, image.dtype))}),
              {.device = Device::cpu(), .shape = image.shape, .inputs = {&image, 1}, .outputs = {&output, 1}});
  return std::isfinite(total);
}

}  // namespace

void gemm(const Gemm& problem) {
  const int64_t matrix_size = problem.rows * problem.columns;
  // oneDNN broadcasts one operand, but not both.
  const bool repeats = problem.a.batch_stride == 0 && problem.b.batch_stride == 0;
  const int64_t batch = repeats ? 1 : problem.batch;
  translating_errors([&] {
    Job job(static_cast<double>(batch * matrix_size) * static_cast<double>(problem.depth));
    const Description a = describe(problem.a, batch, problem.rows, problem.depth);
    const Description b = describe(problem.b, batch, problem.depth, problem.columns);
    const Description result({batch, problem.rows, problem.columns}, kFloat, dnnl::memory::format_tag::abc);
    job.execute<dnnl::matmul>({engine(), a, b, result, own_scratchpad()},
                              {{DNNL_ARG_SRC, Job::wrap(a, problem.a.data)},
                               {DNNL_ARG_WEIGHTS, Job::wrap(b, problem.b.data)},
                               {DNNL_ARG_DST, Job::wrap(result, problem.result)}});
  });
  auto* results = reinterpret_cast<float*>(problem.result);
  for (int64_t i = batch; i < problem.batch; ++i) std::copy_n(results, matrix_size, results + i * matrix_size);
}

bool convolve(const Convolution& convolution) {
  const auto& [window, groups, input, weights, output, channels_last] = convolution;
  View filters = weights;
  if (groups > 1) {
    filters.shape[0] /= groups;
    filters.shape.insert(filters.shape.begin(), groups);
    filters.strides.insert(filters.strides.begin(), filters.shape[1] * filters.strides[0]);
  }
  return translating_errors([&] {
    const int64_t depth = weights.count() / weights.shape[0];
    Job job(static_cast<double>(output.count()) * static_cast<double>(depth));
    dnnl::convolution_forward::primitive_desc descriptor(
        engine(), kInference, dnnl::algorithm::convolution_direct, any_layout(describe(input)),
        any_layout(describe(filters)), any_layout(describe(output)), sizes_of(window.strides), gaps_of(window),
        sizes_of(window.pads_before), sizes_of(window.pads_after), own_scratchpad(), kAllowEmpty);
    if (!descriptor || !pass_over_inner_products(descriptor)) return false;
    const dnnl::memory plain = Job::wrap(describe(output), output.data);
    const bool is_plain = descriptor.dst_desc() == plain.get_desc();
    const dnnl::memory result = is_plain ? plain : job.temporary(descriptor.dst_desc());
    job.execute<dnnl::convolution_forward>(
        descriptor,
        {{DNNL_ARG_SRC, job.in_layout(Job::wrap(describe(input), input.data), descriptor.src_desc())},
         {DNNL_ARG_WEIGHTS, job.in_layout(Job::wrap(describe(filters), filters.data), descriptor.weights_desc())},
         {DNNL_ARG_DST, result}});
    if (!is_plain) job.reorder(result, plain);
    return true;
  });
}

bool has_no_empty_window(const Window& window) {
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t padding = std::max(window.pads_before[axis], window.pads_after[axis]);
    if (padding >= window.size[axis] || (padding > 0 && window.dilations[axis] > 1)) return false;
  }
  return true;
}

bool pool(const Pooling& pooling) {
  const auto& [kind, window, input, output] = pooling;
  if (kind == PoolKind::Max && !is_all_finite(input)) return false;
  const dnnl::algorithm algorithm = kind == PoolKind::Max       ? dnnl::algorithm::pooling_max
                                    : kind == PoolKind::Average ? dnnl::algorithm::pooling_avg_exclude_padding
                                                                : dnnl::algorithm::pooling_avg_include_padding;
  return translating_errors([&] {
    Job job(4.0 * static_cast<double>(input.count()));
    const dnnl::pooling_forward::primitive_desc descriptor(
        engine(), kInference, algorithm, describe(input), describe(output), sizes_of(window.strides),
        sizes_of(window.size), gaps_of(window), sizes_of(window.pads_before), sizes_of(window.pads_after),
        own_scratchpad(), kAllowEmpty);
    if (!descriptor) return false;
    job.execute<dnnl::pooling_forward>(descriptor, {{DNNL_ARG_SRC, Job::wrap(describe(input), input.data)},
                                                    {DNNL_ARG_DST, Job::wrap(describe(output), output.data)}});
    return true;
  });
}

}  // namespace ndg::core::helpers::onednn
