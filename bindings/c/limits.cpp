#include "bindings/c/boundary.h"
#include "libnd4j/interruption.h"

using namespace ndg::core;

template <>
struct ndg::core::Object<ndg_limit> {
  static constexpr std::string_view kType = "ndg_limit";
  std::shared_ptr<RunLimit> shared;
};

ndg_status ndg_limit_create(double seconds, ndg_limit** limit) {
  return produce(limit, [&] { return std::make_shared<RunLimit>(seconds); });
}

ndg_status ndg_limit_apply(const ndg_limit* limit) {
  return status_of([&] { apply_limit(object_of(limit, "limit").shared); });
}

ndg_status ndg_limit_lift(const ndg_limit* limit) {
  return status_of([&] { lift_limit(object_of(limit, "limit").shared); });
}

ndg_status ndg_limit_cancel(const ndg_limit* limit) {
  return status_of([&] { object_of(limit, "limit").shared->cancel(); });
}

void ndg_limit_release(ndg_limit* limit) { release_handle(limit); }
