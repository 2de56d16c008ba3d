#include "helpers/cpu/onednn/job.h"

#include <boost/container_hash/hash.hpp>
#include <mutex>
#include <unordered_set>

#include "libnd4j/memory/caches.h"
#include "libnd4j/platform/openmp/team.h"
#include "libnd4j/platform/system_limits.h"

namespace ndg::core::helpers::onednn {
namespace {

constexpr double kOperationsPerThread = 1 << 17;
// oneDNN keeps 1,024 primitives, whatever their size, and a GEMM's code takes ten times the memory of most others'.
constexpr size_t kMaxGemms = 200;
// oneDNN needs this for the code that it generates, and for small allocations whose failure it does not check.
constexpr size_t kBytesForAPrimitive = 16 << 20;

class PrimitiveCache {
 public:
  // When there are too many GEMMs the cache starts again, since it cannot drop those alone.
  void count_gemm(size_t hash) {
    const std::scoped_lock lock(mutex_);
    if (gemms_.size() == kMaxGemms && !gemms_.contains(hash)) empty();
    gemms_.insert(hash);
  }

 private:
  void empty() {
    const int capacity = dnnl::get_primitive_cache_capacity();
    dnnl::set_primitive_cache_capacity(0);
    dnnl::set_primitive_cache_capacity(capacity);
    gemms_.clear();
  }

  std::mutex mutex_;
  std::unordered_set<size_t> gemms_;
  Trimmable trimmable_{Device::cpu(), [this] {
                         const std::scoped_lock lock(mutex_);
                         empty();
                       }};
};

struct Library {
  dnnl::engine cpu{dnnl::engine::kind::cpu, 0};
  PrimitiveCache primitives;
};

Library& library() {
  static auto* const only = new Library;
  return *only;
}

int64_t threads_for(double operations) {
  return operations >= 2 * kOperationsPerThread && team::can_lend(ThreadLimit::current()) ? kMaxThreads : 1;
}

}  // namespace

const dnnl::engine& engine() { return library().cpu; }

Job::Job(double operations) : is_memory_limited_(is_memory_limited()), lease_(threads_for(operations)) {
  expect_room();
  stream_ = dnnl::stream(engine());
}

Job::~Job() {
  if (lease_.count() > 1) team::take_back();
}

// The C interface is used since the C++ one copies each description.
void Job::count_gemm(const dnnl::primitive_desc& descriptor) {
  size_t hash = 0;
  for (const dnnl_query_t operand : {dnnl_query_src_md, dnnl_query_weights_md}) {
    const_dnnl_memory_desc_t layout = dnnl_primitive_desc_query_md(descriptor.get(), operand, 0);
    int rank = 0;
    dnnl_memory_desc_query(layout, dnnl_query_ndims_s32, &rank);
    for (const dnnl_query_t list : {dnnl_query_dims, dnnl_query_strides}) {
      const dnnl_dims_t* numbers = nullptr;
      if (dnnl_memory_desc_query(layout, list, static_cast<void*>(&numbers)) == dnnl_success)
        boost::hash_range(hash, *numbers, *numbers + rank);
    }
  }
  library().primitives.count_gemm(hash);
}

void Job::expect_room() const {
  if (is_memory_limited_) require_room(kBytesForAPrimitive + (lease_.count() - 1) * team::stack_bytes(), "oneDNN");
}

}  // namespace ndg::core::helpers::onednn
