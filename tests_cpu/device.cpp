#include "tests_cpu/shared/support.h"

namespace ndg::core::test {

Device tested_device() { return Device::cpu(); }

}  // namespace ndg::core::test
