#include "bindings/python/quick_calls.h"

#include <nanobind/stl/optional.h>

#include <array>

#include "bindings/python/exchange.h"
#include "bindings/python/gil.h"
#include "ndgraph/ndgraph.hpp"

namespace ndg::python {
namespace {

namespace nb = nanobind;

constexpr size_t kMaxInputs = 8;

// These are the package's NDArray class, and the name of its slot for the native array.
nb::handle array_class;
nb::handle slot;

nb::object wrapped(Array array) {
  nb::object wrapper = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(array_class.ptr()), 0));
  if (!wrapper.is_valid()) throw nb::python_error();
  nb::setattr(wrapper, slot, nb::cast(std::move(array)));
  return wrapper;
}

// Python's integers have no limit, and one past 64 bits is taken as a float.
Array plain_number(nb::handle number) {
  if (PyFloat_Check(number.ptr())) return Array::number(PyFloat_AsDouble(number.ptr()));
  if (int64_t integer = 0; nb::try_cast(number, integer)) return Array::number(integer);
  if (uint64_t large = 0; nb::try_cast(number, large)) return Array::number(large);
  const double rounded = PyLong_AsDouble(number.ptr());
  if (PyErr_Occurred() == nullptr) return Array::number(rounded);
  PyErr_Clear();
  throw Error(NDG_INVALID_ARGUMENT, "expected a number in the range of float64, got an integer past it");
}

nb::object apply(const Call& call, const nb::tuple& inputs) {
  const size_t count = inputs.size();
  if (count > kMaxInputs) return nb::none();
  std::array<nb::object, kMaxInputs> owners;
  std::array<std::optional<Array>, kMaxInputs> made;
  std::array<const ndg_value*, kMaxInputs> handles{};
  for (size_t i = 0; const nb::handle input : inputs) {
    if (input.type().is(array_class)) {
      owners[i] = nb::getattr(input, slot);
      handles[i] = nb::cast<const Array&>(owners[i]).handle();
    } else {
      const bool is_plain = PyFloat_CheckExact(input.ptr()) || PyLong_CheckExact(input.ptr());
      const std::optional<Array>& array = made[i] = is_plain ? plain_number(input) : from_default_stream(input);
      if (!array) return nb::none();
      handles[i] = array->handle();
    }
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
  module.def("plain_number", plain_number);
  module.def("from_default_stream", from_default_stream);
}

}  // namespace ndg::python
