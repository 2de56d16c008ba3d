// A direct call runs one op on the CPU, straight on memory that another library owns. It is prepared once for the
// layouts of its operands, and then needs only their addresses. So a library that runs op by op pays for tracing and
// planning once, and not on each call.
#pragma once

#include "graph/backends/plan_context.h"

namespace ndg::core {

// This takes the address of the first element of each of the call's inputs that is present, and then of each output.
using DirectCall = std::function<void(std::byte* const* addresses)>;

// Returns false for a call that no plan can hold, such as one of text or one whose sizes depend on data.
bool can_run_directly(const Call& call);

// The outputs take the op's first results. A result is cast to its output's dtype, and fills an output of another shape
// in C order. The views have the addresses of one run, and the operands of every other must overlap in the same way.
DirectCall prepare_direct_call(const Call& call, const Views& inputs, const Views& outputs);

// Returns the types of the results of a call that can run directly.
Types result_types(const Call& call);

// Fails unless each output has as many elements as its result, and can be written.
void check_outputs(const Types& results, const Views& outputs);
// Copies a result into its output, by the rules above. The two must not overlap.
void store_result(const NDArray& result, const View& output);

}  // namespace ndg::core
