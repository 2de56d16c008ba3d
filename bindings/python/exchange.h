// Arrays to and from other Python libraries, with no copy.
#pragma once

#include <nanobind/nanobind.h>

#include "ndgraph/ndgraph.hpp"

namespace ndg::python {

// From an object with the buffer protocol, whose strides are whole numbers of elements.
Array from_buffer(nanobind::handle object, ndg_dtype dtype);
// A tensor on a GPU, through DLPack's C interface, which is ten times quicker than its Python one but orders no
// streams. Nothing unless the object has that interface, and its library is working on the default stream.
std::optional<Array> from_default_stream(nanobind::handle object);
// From a capsule of either version of DLPack, which it consumes.
Array from_dlpack(nanobind::handle capsule);
nanobind::object to_dlpack(const Array& array, bool versioned, bool is_copy);

}  // namespace ndg::python
