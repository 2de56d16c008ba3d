// Converts sequences, maps and empty optionals to Python's lists, dicts and None.
#pragma once

#include <nanobind/nanobind.h>

#include "ndgraph/ndgraph.hpp"

namespace ndg::python {

// `wrap` makes an NDArray of each tensor. A map's keys and values become Python's own numbers and strings.
nanobind::object to_python(const Array& value, const nanobind::callable& wrap);

}  // namespace ndg::python
