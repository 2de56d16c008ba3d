// Arrays to and from other Python libraries, with no copy.
#pragma once

#include <nanobind/nanobind.h>

#include "ndgraph/ndgraph.hpp"

namespace ndg::python {

// From an object with the buffer protocol, whose strides are whole numbers of elements.
Array from_buffer(nanobind::handle object, ndg_dtype dtype);
// From a capsule of either version of DLPack, which it consumes.
Array from_dlpack(nanobind::handle capsule);
nanobind::object to_dlpack(const Array& array, bool versioned);

}  // namespace ndg::python
