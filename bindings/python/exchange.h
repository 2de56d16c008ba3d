// Exchanges arrays with other Python libraries, with no copy.
#pragma once

#include <nanobind/nanobind.h>

#include "ndgraph/ndgraph.hpp"

namespace ndg::python {

// The object must have the buffer protocol, and strides that are whole numbers of elements.
Array from_buffer(nanobind::handle object, ndg_dtype dtype);
// Shows a dense array on the host, or a copy of any other, through the buffer protocol. A dtype that the protocol
// cannot describe is shown as unsigned integers.
nanobind::object to_buffer(const Array& array);
void bind_buffers(nanobind::module_& module);
// Borrows a tensor on a GPU through DLPack's C interface, which is ten times faster than its Python one but orders no
// streams. There is no result unless the object has that interface, and its library is working on the default stream.
std::optional<Array> from_default_stream(nanobind::handle object);
// Consumes a capsule of either version of DLPack.
Array from_dlpack(nanobind::handle capsule);
nanobind::object to_dlpack(const Array& array, bool versioned, bool is_copy);

}  // namespace ndg::python
