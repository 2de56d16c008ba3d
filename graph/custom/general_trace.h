#pragma once

#include "graph/custom/traced_bodies.h"

namespace ndg::core {

// Returns one graph for all the calls that fit a request, in which sizes may vary, as a file needs. It computes what
// the op does in this process, whatever has become of the values that the host's code reads. It fails if there is none.
Graph general_trace(const TracedBodies& bodies, const Request& request);

}  // namespace ndg::core
