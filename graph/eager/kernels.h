#pragma once

#include "graph/backends/backend.h"

namespace ndg::core {

// Runs a call of a core kernel op at once, by the device's table. The outputs are dense in `order`, and apart from the
// inputs. A test may name the entry.
void run_from_table(const Call& call, const Values& inputs, const Values& outputs, const Axes& order, Device device,
                    const KernelEntry* entry = nullptr);

}  // namespace ndg::core
