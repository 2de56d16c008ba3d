// This is the fast path from Python to an op, for calls whose inputs are all NDArrays or plain numbers.
#pragma once

#include <nanobind/nanobind.h>

namespace ndg::python {

void bind_quick_calls(nanobind::module_& module);

}  // namespace ndg::python
