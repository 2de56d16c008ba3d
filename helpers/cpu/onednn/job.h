// What every call to oneDNN needs.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "helpers/problems.h"
#include "libnd4j/error.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::onednn {

using Description = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;

inline constexpr auto kFloat = dnnl::memory::data_type::f32;
inline constexpr auto kInference = dnnl::prop_kind::forward_inference;
inline constexpr bool kAllowEmpty = true;

const dnnl::engine& engine();

// The library's own scratchpad would be shared by concurrent runs.
inline dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

inline Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

// oneDNN counts the gaps between a window's elements.
inline Sizes gaps_of(const Window& window) {
  Sizes gaps;
  for (int64_t dilation : window.dilations) gaps.push_back(dilation - 1);
  return gaps;
}

// A job is one call, with its threads and its temporary memory. Primitives are made inside it, as they fix their count
// of threads; oneDNN caches them.
class Job {
 public:
  explicit Job(double operations);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  static dnnl::memory wrap(const Description& description, void* data) { return {description, engine(), data}; }

  dnnl::memory temporary(const Description& description) {
    return wrap(
        description,
        temporaries_.emplace_back(Device::cpu(), DType::UInt8, Shape{static_cast<int64_t>(description.get_size())})
            .data);
  }

  template <typename Primitive>
  void execute(const typename Primitive::primitive_desc& descriptor, std::unordered_map<int, dnnl::memory> arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = temporary(descriptor.scratchpad_desc());
    if constexpr (std::is_same_v<Primitive, dnnl::matmul>) count_gemm(descriptor);
    expect_room();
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
  static void count_gemm(const dnnl::primitive_desc& descriptor);
  void expect_room() const;

  bool is_memory_limited_;
  ThreadLease lease_;
  dnnl::stream stream_;
  std::vector<Scratch> temporaries_;
};

template <typename Work>
auto translating_errors(const Work& work) {
  try {
    return work();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? Status::OutOfMemory : Status::Internal, "oneDNN: {}", error.what());
  }
}

}  // namespace ndg::core::helpers::onednn
