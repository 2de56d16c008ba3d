#include "helpers/cpu/linalg/batch.h"

#include "libnd4j/error.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"

namespace ndg::core::helpers::lapack {
namespace {

constexpr int64_t kMultiplyAddsPerThread = 1 << 16;
constexpr int64_t kMinMultiplyAddsForTeam = 1 << 22;

}  // namespace

void Batch::for_each(const std::function<void(int64_t)>& work) const {
  if (count() == 0) return;
  const int64_t elements = int64_t{rows()} * columns();
  const int64_t batch = count() / elements;
  const int64_t multiply_adds = elements * std::min(rows(), columns());
  const bool is_large = multiply_adds >= kMinMultiplyAddsForTeam;
  const Room room(elements, batch, is_large);
  const ThreadLimit limit(room.threads());
  const int64_t grain =
      is_large && batch < ThreadLimit::current() ? batch : ceil_divide(kMultiplyAddsPerThread, multiply_adds);
  parallel_for(batch, grain, [&](int64_t begin, int64_t end) {
    const Threads threads(is_large ? kMaxThreads : 1);
    for (int64_t index = begin; index < end; ++index) {
      held_limits().check();
      work(index);
    }
  });
}

}  // namespace ndg::core::helpers::lapack
