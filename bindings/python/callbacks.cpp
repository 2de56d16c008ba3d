#include "bindings/python/callbacks.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/gil.h"
#include "ndgraph/ops.hpp"

namespace ndg::python {
namespace {

namespace nb = nanobind;

// Under this key, the thread's state holds the exception that is on its way through the engine, and its text.
constexpr const char* kPending = "ndgraph.pending";

PyObject* error_type = nullptr;

nb::dict thread_state() { return nb::borrow<nb::dict>(PyThreadState_GetDict()); }

std::string text_of(nb::handle exception) {
  const nb::bytes encoded(nb::str(exception).attr("encode")("utf-8", "replace"));
  return encoded.c_str();
}

template <typename Action>
void call_python(const Action& action) {
  if (!nb::is_alive()) throw Error(NDG_CALLBACK_FAILED, "Python has ended");
  const WithGil lock;
  try {
    action();
  } catch (const nb::python_error& error) {
    error.what();  // Before Python 3.12, only this call normalises the exception to an object.
    if (error.matches(error_type)) throw Error(NDG_INVALID_ARGUMENT, text_of(error.value()));
    const std::string text = text_of(nb::type_name(error.type())) + ": " + text_of(error.value());
    thread_state()[kPending] = nb::make_tuple(error.value(), nb::bytes(text.c_str()));
    throw Error(error.matches(PyExc_Exception) ? NDG_CALLBACK_FAILED : NDG_INTERRUPTED, text);
  }
}

void raise(const Error& error) {
  const std::string_view message = error.what();
  const nb::object pending = thread_state().attr("pop")(kPending, nb::none());
  const std::string_view text = pending.is_none() ? "" : nb::bytes(pending[1]).c_str();
  if (text.empty() || !message.ends_with(text)) return PyErr_SetObject(error_type, decode(message).ptr());
  const nb::object exception = pending[0];
  const std::string_view context = message.substr(0, message.size() - text.size());
  if (context.ends_with(": "))
    exception.attr("add_note")(nb::str("in ndgraph: ") + decode(context.substr(0, context.size() - 2)));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

ndg_status run_signal_handlers(void* /*context*/) {
  return guarded([] {
    call_python([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  });
}

using Type = std::pair<ndg_dtype, std::vector<int64_t>>;

void trace(const Invocation& call, nb::handle function, const nb::list& attributes) {
  const Trace trace(call);
  trace.finish(
      nb::cast<Symbols>(call_function(function, nb::make_tuple(nb::cast(trace.builder(), nb::rv_policy::copy),
                                                               trace.symbols(), trace.output_count(), attributes))));
}

void infer(Invocation& call, nb::handle function, const nb::list& attributes) {
  std::vector<std::optional<Type>> inputs(call.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Operand input = call.input(i)) inputs[i] = {input.info.dtype, input.shape()};
  }
  for (const auto& [dtype, shape] :
       nb::cast<std::vector<Type>>(call_function(function, nb::make_tuple(inputs, attributes))))
    call.declare_output(dtype, shape);
}

void compute(const Invocation& call, nb::handle function, const nb::list& attributes) {
  const nb::object results = call_function(
      function, nb::make_tuple(call.copy_inputs(), reinterpret_cast<uintptr_t>(call.stream()), attributes));
  call.copy_to_outputs(nb::cast<std::vector<Array>>(results));
}

void set_callback(Op& op, ndg_role role, const std::vector<std::string>& names, nb::callable callable) {
  op.on(role, [role, names, function = callable.release()](Invocation& call) {
    call_python([&] {
      nb::list attributes;
      for (const std::string& name : names) attributes.append(call.attribute(name));
      if (role == NDG_BODY || role == NDG_GRADIENT) return trace(call, function, attributes);
      role == NDG_SHAPES ? infer(call, function, attributes) : compute(call, function, attributes);
    });
  });
}

}  // namespace

nb::object decode(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void bind_errors(nb::module_& module) {
  error_type = PyErr_NewExceptionWithDoc("ndgraph.Error", "Any failure of ndgraph. The message names the cause.",
                                         nullptr, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator([](const std::exception_ptr& exception, void* /*context*/) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      raise(error);
    }
  });
  module.def("watch_signals", [] { check(ndg_watch(run_signal_handlers, nullptr)); });
}

void bind_declarations(nb::module_& module) {
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Op>(module, "Op")
      .def(nb::init<std::string, std::string>())
      .def("input", &Op::input, kSelf)
      .def(
          "attribute",
          [](Op& op, const std::string& name, const std::string& type, const std::optional<Array>& value,
             bool is_required) { op.attribute(name, type, value, is_required); },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("sample", &Op::sample, kSelf)
      .def("on", set_callback)
      .def("cuda_source", &Op::cuda_source, kSelf)
      .def("declare", &Op::declare);
  module.def("describe_op", describe_op);
  module.def("describe_ops", describe_ops);
  module.def(
      "check_op",
      [](const std::string& name, const OptionalText& device) {
        const auto report = [&] {
          const WithoutGil unlocked;
          return check_op(name, device);
        }();
        nb::dict outcomes;
        for (const auto& [check, outcome] : report) outcomes[check.c_str()] = decode(outcome);
        return outcomes;
      },
      nb::arg(), nb::arg().none());
  module.def("load_plugin", [](const nb::bytes& path) { load_plugin(path.c_str()); });
}

}  // namespace ndg::python
