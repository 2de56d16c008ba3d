#include "bindings/python/quick_calls.h"

#include <nanobind/stl/optional.h>

#include <array>

#include "bindings/python/exchange.h"
#include "bindings/python/gil.h"
#include "ndgraph/ndgraph.hpp"

namespace ndg::python {
namespace {

namespace nb = nanobind;

constexpr size_t kMostInputs = 8;

// The package's NDArray, and its slot for the native array.
nb::handle array_class;
nb::handle slot;

nb::object wrapped(Array array) {
  nb::object wrapper = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(array_class.ptr()), 0));
  if (!wrapper.is_valid()) throw nb::python_error();
  nb::setattr(wrapper, slot, nb::cast(std::move(array)));
  return wrapper;
}

nb::object apply(const Call& call, const nb::tuple& inputs) {
  const size_t count = inputs.size();
  if (count > kMostInputs) return nb::none();
  std::array<nb::object, kMostInputs> owners;
  std::array<const ndg_value*, kMostInputs> handles{};
  for (size_t i = 0; const nb::handle input : inputs) {
    if (input.type().is(array_class)) {
      owners[i] = nb::getattr(input, slot);
    } else if (std::optional<Array> foreign = from_default_stream(input)) {
      owners[i] = nb::cast(*std::move(foreign));
    } else {
      return nb::none();
    }
    handles[i] = nb::cast<const Array&>(owners[i]).handle();
    ++i;
  }
  ndg_value* only = nullptr;
  ndg_list* several = nullptr;
  {
    const WithoutGil unlocked;
    check(ndg_call_apply(call.handle(), handles.data(), count, &only, &several));
  }
  if (only != nullptr) return wrapped(Array::adopt(only));
  nb::list results;
  const auto take_list = [&](ndg_list** list) { return *list = several, NDG_OK; };
  for (auto& [name, array] : detail::arrays_from(take_list)) results.append(wrapped(std::move(array)));
  return nb::tuple(results);
}

}  // namespace

void bind_quick_calls(nb::module_& module) {
  module.def("set_array_class", [](nb::type_object type) {
    array_class = type.release();
    slot = PyUnicode_InternFromString("_array");
  });
  module.def("apply", apply);
  module.def("from_default_stream", from_default_stream);
}

}  // namespace ndg::python
