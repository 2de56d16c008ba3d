// Lets the engine call Python code: users' ops, and signal handlers.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace ndg::python {

// Text from files need not be valid UTF-8.
nanobind::object decode(std::string_view text);

// An Error becomes ndgraph.Error, unless it stands for an exception of a callback's, which is then raised again.
void bind_errors(nanobind::module_& module);
void bind_declarations(nanobind::module_& module);

}  // namespace ndg::python
