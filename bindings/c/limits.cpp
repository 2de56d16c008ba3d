#include "bindings/c/boundary.h"
#include "libnd4j/interruption.h"

using namespace ndg::core;

struct ndg_limit {  // NOLINT(readability-identifier-naming): C names it.
  std::shared_ptr<RunLimit> shared;
};

ndg_status ndg_limit_create(double seconds, ndg_limit** limit) {
  return produce(limit, [&] { return std::make_shared<RunLimit>(seconds); });
}

ndg_status ndg_limit_apply(const ndg_limit* limit) {
  return guarded([&] { apply_limit(non_null(limit, "limit")->shared); });
}

ndg_status ndg_limit_lift(const ndg_limit* limit) {
  return guarded([&] { lift_limit(non_null(limit, "limit")->shared); });
}

ndg_status ndg_limit_cancel(const ndg_limit* limit) {
  return guarded([&] { non_null(limit, "limit")->shared->cancel(); });
}

void ndg_limit_release(ndg_limit* limit) { delete limit; }
