#include "helpers/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::onednn {
namespace {

using Description = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr bool kAllowEmpty = true;
constexpr double kOperationsPerThread = 1 << 17;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

// The library's own scratchpad would be shared by concurrent runs.
dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
Description describe(const View& view) { return {sizes_of(view.shape), kFloat, sizes_of(view.strides)}; }
Description any_layout(const Description& plain) { return {plain.get_dims(), kFloat, dnnl::memory::format_tag::any}; }

// oneDNN counts the gaps between a window's elements.
Sizes gaps_of(const Window& window) {
  Sizes gaps;
  for (int64_t dilation : window.dilations) gaps.push_back(dilation - 1);
  return gaps;
}

Description describe(const Matrices& matrices, int64_t batch, int64_t rows, int64_t columns) {
  const int64_t extent = (matrices.by_columns ? columns : rows) * matrices.leading_stride;
  const bool is_shared = matrices.batch_stride == 0;
  return {{is_shared ? 1 : batch, rows, columns},
          kFloat,
          {is_shared ? extent : matrices.batch_stride, matrices.row_stride(), matrices.column_stride()}};
}

// One piece of work, with its threads and its temporary memory. Primitives are made inside it, as they fix their count
// of threads; oneDNN caches them.
class Job {
 public:
  explicit Job(double operations)
      : lease_(static_cast<int64_t>(std::min<double>(operations / kOperationsPerThread, kMaxThreads))) {}

  static dnnl::memory wrap(const Description& description, void* data) { return {description, engine(), data}; }

  dnnl::memory temporary(const Description& description) {
    return wrap(description, temporaries_.emplace_back(Device::cpu(), description.get_size()).data());
  }

  template <typename Primitive>
  void execute(const typename Primitive::primitive_desc& descriptor, std::unordered_map<int, dnnl::memory> arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = temporary(descriptor.scratchpad_desc());
    Primitive(descriptor).execute(stream_, arguments);
    stream_.wait();
  }

  void reorder(const dnnl::memory& from, const dnnl::memory& to) {
    execute<dnnl::reorder>({from, to, own_scratchpad()}, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  dnnl::memory in_layout(const dnnl::memory& plain, const Description& layout) {
    if (plain.get_desc() == layout) return plain;
    dnnl::memory reordered = temporary(layout);
    reorder(plain, reordered);
    return reordered;
  }

 private:
  ThreadLease lease_;
  dnnl::stream stream_{engine()};
  std::vector<Memory> temporaries_;
};

template <typename Work>
auto translating_errors(const Work& work) {
  try {
    return work();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? Status::OutOfMemory : Status::Internal, "oneDNN: {}", error.what());
  }
}

}  // namespace

void multiply(const Product& product) {
  const int64_t matrix_size = product.rows * product.columns;
  // oneDNN broadcasts one operand, but not both.
  const bool repeats = product.a.batch_stride == 0 && product.b.batch_stride == 0;
  const int64_t batch = repeats ? 1 : product.batch;
  translating_errors([&] {
    Job job(static_cast<double>(batch * matrix_size) * static_cast<double>(product.depth));
    const Description a = describe(product.a, batch, product.rows, product.depth);
    const Description b = describe(product.b, batch, product.depth, product.columns);
    const Description result({batch, product.rows, product.columns}, kFloat, dnnl::memory::format_tag::abc);
    job.execute<dnnl::matmul>({engine(), a, b, result, own_scratchpad()},
                              {{DNNL_ARG_SRC, Job::wrap(a, product.a.data)},
                               {DNNL_ARG_WEIGHTS, Job::wrap(b, product.b.data)},
                               {DNNL_ARG_DST, Job::wrap(result, product.result)}});
  });
  auto* results = reinterpret_cast<float*>(product.result);
  for (int64_t i = batch; i < product.batch; ++i) std::copy_n(results, matrix_size, results + i * matrix_size);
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
    const dnnl::convolution_forward::primitive_desc descriptor(
        engine(), kInference, dnnl::algorithm::convolution_direct, any_layout(describe(input)),
        any_layout(describe(filters)), any_layout(describe(output)), sizes_of(window.strides), gaps_of(window),
        sizes_of(window.pads_before), sizes_of(window.pads_after), own_scratchpad(), kAllowEmpty);
    if (!descriptor) return false;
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

bool pool(const Pooling& pooling) {
  const auto& [kind, window, input, output] = pooling;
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
