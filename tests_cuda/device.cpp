#include "tests_cpu/shared/support.h"

namespace ndg::core::test {

Device tested_device() { return Device::cuda(); }

}  // namespace ndg::core::test
