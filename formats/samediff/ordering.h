// ND4J orders its side effects by flows and control dependencies. In the IR, only data orders anything.
#pragma once

#include "formats/samediff/frames.h"

namespace ndg::core::samediff {

// ND4J changes a list in place, through a handle, and a flow value says which writes come first. This makes each flow
// the list as it then is, and has each op on a list take its flow instead of the handle. It returns those values.
ValueIds thread_lists(FramedGraph& framed);

// Returns the values that are read from lists, and declared with another dtype than was written. ND4J often gives them
// that of the handle.
ValueIds misdeclared_entries(const Graph& graph);

// Makes a value that waits for an assertion, or for what follows from one, depend on it.
void keep_awaited_effects(FramedGraph& framed);

}  // namespace ndg::core::samediff
