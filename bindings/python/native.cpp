// The module ndgraph._native is a thin wrapper of the C interface. _native.pyi lists it, and the package makes it
// Pythonic.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/callbacks.h"
#include "bindings/python/containers.h"
#include "bindings/python/exchange.h"
#include "bindings/python/gil.h"
#include "bindings/python/quick_calls.h"

namespace ndg::python {
namespace {

namespace nb = nanobind;
using ReleaseGil = nb::call_guard<WithoutGil>;

Array from_text(const std::vector<int64_t>& shape, const std::vector<nb::bytes>& elements) {
  std::vector<const char*> strings;
  std::vector<size_t> lengths;
  for (const nb::bytes& element : elements) {
    strings.push_back(element.c_str());
    lengths.push_back(element.size());
  }
  return Array::from(ndg_array_create_text, static_cast<int32_t>(shape.size()), shape.data(), strings.data(),
                     lengths.data());
}

nb::list dtypes() {
  nb::list rows;
  for (const ndg_dtype_info& each : all_dtypes())
    rows.append(nb::make_tuple(each.dtype, each.name, each.kind, each.bits));
  return rows;
}

void bind_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_prop_ro("dtype", &Array::dtype)
      .def_prop_ro("shape", &Array::shape)
      .def_prop_ro("strides",
                   [](const Array& array) {
                     const ndg_array_info info = array.info();
                     return std::vector(info.strides, info.strides + info.rank);
                   })
      .def_prop_ro("cuda_card", [](const Array& array) { return array.info().cuda_card; })
      .def_prop_ro("read_only", [](const Array& array) { return array.info().read_only != 0; })
      .def_prop_ro("format", &Array::format)
      .def_prop_ro("stored", &Array::stored)
      .def("reformat", &Array::reformat, ReleaseGil())
      .def("parts", sparse_parts, ReleaseGil())
      .def("convert", &Array::convert, nb::arg(), nb::arg().none(), ReleaseGil())
      .def("convert_checked", &Array::convert_checked, ReleaseGil())
      .def("to_buffer", to_buffer)
      .def("text", [](const Array& array, int64_t index) { return decode(array.text(index)); })
      .def("to_dlpack", to_dlpack)
      .def("save", [](const Array& array, const nb::bytes& path, const std::string& form) {
        const std::string name(path.c_str(), path.size());
        const WithoutGil unlocked;
        form == "npy" ? array.save_npy(name) : form == "matrix" ? array.save_matrix(name) : array.save_bin(name);
      });
  module.def("load_array", [](const nb::bytes& path, bool sparse) {
    const std::string name(path.c_str(), path.size());
    const WithoutGil unlocked;
    return sparse ? Array::load_sparse(name) : Array::load(name);
  });
  module.def("from_parts", Array::sparse, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             ReleaseGil());
  bind_buffers(module);
  module.def("dtypes", dtypes);
  module.def("from_buffer", from_buffer);
  module.def("from_dlpack", from_dlpack);
  module.def("from_text", from_text);
  module.def("from_entries", sequence_of);
  module.def("from_items", Array::map);
  module.def("none", Array::none);
  module.def("to_python", to_python);
  module.def("load_arrays", [](const nb::bytes& path) {
    const std::string name(path.c_str(), path.size());
    const WithoutGil unlocked;
    return load_arrays(name);
  });
  module.def("save_arrays", [](const nb::bytes& path, const NamedArrays& arrays) {
    const std::string name(path.c_str(), path.size());
    const WithoutGil unlocked;
    save_arrays(name, arrays);
  });
}

void bind_calls(nb::module_& module) {
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Call>(module, "Call")
      .def(nb::init<std::string>())
      .def("input", &Call::input, nb::arg().none(), kSelf)
      .def("output", &Call::output, kSelf)
      .def("set_integer", &Call::set_integer, kSelf)
      .def("set_number", &Call::set_number, kSelf)
      .def("set_integers", &Call::set_integers, kSelf)
      .def("set_numbers", &Call::set_numbers, kSelf)
      .def("set_text", &Call::set_text, kSelf)
      .def("set_nd4j", &Call::set_nd4j, kSelf)
      .def("run", &Call::run, nb::arg().none(), ReleaseGil());
}

nb::list save(const Graph& graph, const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  const std::vector<std::string> obstacles = [&] {
    const WithoutGil unlocked;
    return graph.save(name);
  }();
  nb::list lines;
  for (const std::string& line : obstacles) lines.append(decode(line));
  return lines;
}

// Each size is a number, or the name of one that may vary.
nb::object sizes_of(const ValueInfo& value) {
  if (!value.shape) return nb::none();
  nb::list sizes;
  for (size_t axis = 0; axis < value.shape->size(); ++axis) {
    const std::string& name = value.size_names[axis];
    sizes.append(name.empty() ? nb::cast((*value.shape)[axis]) : decode(name));
  }
  return nb::tuple(sizes);
}

void bind_graphs(nb::module_& module) {
  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_prop_ro("name", [](const ValueInfo& value) { return decode(value.name); })
      .def_ro("dtype", &ValueInfo::dtype)
      .def_ro("kind", &ValueInfo::kind)
      .def_ro("is_optional", &ValueInfo::is_optional)
      .def_ro("key_dtype", &ValueInfo::key_dtype)
      .def_prop_ro("shape", sizes_of);
  nb::class_<Graph>(module, "Graph")
      .def("values", &Graph::values)
      .def("run", &Graph::run, ReleaseGil())
      .def("run_with_files", &Graph::run_with_files, ReleaseGil())
      .def("gradients", &Graph::gradients, ReleaseGil())
      .def("describe", &Graph::describe, ReleaseGil())
      .def("metadata", &Graph::metadata)
      .def("weights", &Graph::weights, ReleaseGil())
      .def("with_weights", &Graph::with_weights, ReleaseGil())
      .def("without_optimizer_state", &Graph::without_optimizer_state, ReleaseGil())
      .def("save", save)
      .def("save_bytes", &Graph::save_bytes, ReleaseGil())
      .def("profile", &Graph::profile, nb::arg(), nb::arg(), nb::arg().none(), ReleaseGil());
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<std::string, int32_t, bool, std::string, bool, bool, OptionalText, bool, OptionalText>(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("settings", [](const LoadOptions& each) {
        return nb::make_tuple(each.device, each.threads, each.optimize, each.precision, each.tune);
      });
  module.def("load", [](const nb::bytes& source, bool is_path, const LoadOptions& options) {
    const std::string_view bytes(source.c_str(), source.size());
    const WithoutGil unlocked;
    return is_path ? Graph::load(std::string(bytes), options) : Graph::load_bytes(bytes, options);
  });
}

void bind_sessions(nb::module_& module) {
  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<decltype(SessionOptions::state), int64_t, ndg_dtype>());
  nb::class_<Session>(module, "Session")
      .def(nb::init<const Graph&, const SessionOptions&>(), ReleaseGil())
      .def("run", &Session::run, ReleaseGil())
      .def("profile", &Session::profile, nb::arg(), nb::arg(), nb::arg().none(), ReleaseGil())
      .def("length", &Session::length, ReleaseGil())
      .def("lengths", &Session::lengths, ReleaseGil())
      .def("state", &Session::state, ReleaseGil())
      .def("truncate", &Session::truncate, ReleaseGil())
      .def("reset", &Session::reset, ReleaseGil())
      .def("copy", &Session::copy, ReleaseGil());
  nb::class_<GenerationOptions>(module, "GenerationOptions")
      .def(nb::init<int64_t, std::optional<double>, int64_t, std::optional<double>, std::optional<uint64_t>, Tokens,
                    std::optional<Session>, NamedArrays>(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none(),
           nb::arg());
  nb::class_<Generation>(module, "Generation")
      .def(nb::init<const Graph&, const std::vector<Tokens>&, const GenerationOptions&>(), ReleaseGil())
      .def("next", &Generation::next, ReleaseGil());
}

void bind_builders(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def(nb::init<>())
      .def(nb::init<const Graph&>())
      .def("placeholder", &Builder::placeholder, nb::arg(), nb::arg(), nb::arg().none())
      .def("constant", &Builder::constant, nb::arg().none(), nb::arg())
      .def("variable", &Builder::variable, nb::arg().none(), nb::arg())
      .def("number", &Builder::number)
      .def("call", &Builder::call)
      .def("gradients", &Builder::gradients)
      .def("branch", &Builder::branch)
      .def("loop", &Builder::loop)
      .def("find", &Builder::find)
      .def("rename", &Builder::rename)
      .def("dtype", &Builder::dtype)
      .def("info", &Builder::info)
      .def("finish", &Builder::finish);
}

void bind_trainers(nb::module_& module) {
  nb::class_<Trainer>(module, "Trainer")
      .def(nb::init<const Graph&, std::string>(), ReleaseGil())
      .def("step", &Trainer::step, ReleaseGil())
      .def("state", &Trainer::state, ReleaseGil())
      .def("share", &Trainer::share, ReleaseGil())
      .def("apply", &Trainer::apply, ReleaseGil())
      .def("end_epoch", &Trainer::end_epoch, ReleaseGil())
      .def("shuffle", &Trainer::shuffle, ReleaseGil())
      .def("variables", &Trainer::variables, ReleaseGil())
      .def("configuration", &Trainer::configuration, ReleaseGil())
      .def("graph", &Trainer::graph, ReleaseGil());
}

void bind_process(nb::module_& module) {
  nb::class_<Limit>(module, "Limit")
      .def(nb::init<double>())
      .def("apply", &Limit::apply)
      .def("lift", &Limit::lift)
      .def("cancel", &Limit::cancel);
  module.def("diagnose", diagnose, ReleaseGil());
  module.def("version", ndg_version);
  module.def("seed", [](uint64_t seed, const char* generator) { check(ndg_seed(seed, generator)); });
  module.def("set_threads", [](int32_t threads) { check(ndg_set_threads(threads)); });
  module.def("threads", ndg_threads);
  module.def("memory_use", [](const std::string& device) {
    const ndg_memory_info use = memory_use(device);
    return nb::make_tuple(use.cap, use.live, use.peak, use.cached, use.evictions, use.uploads, use.uploaded_bytes,
                          use.downloads, use.downloaded_bytes);
  });
  module.def("set_memory_cap", set_memory_cap, ReleaseGil());
  module.def("set_eviction_policy", set_eviction_policy);
  module.def("trim_memory", trim_memory, ReleaseGil());
  module.def("synchronize", [] { check(ndg_synchronize()); }, ReleaseGil());
  module.def("order_before", [](const char* device, uintptr_t stream) {
    check(ndg_order_before(device, reinterpret_cast<void*>(stream)));  // NOLINT(performance-no-int-to-ptr)
  });
  module.def("enter_stream", [](const char* device, uintptr_t stream) {
    check(ndg_stream_enter(device, reinterpret_cast<void*>(stream)));  // NOLINT(performance-no-int-to-ptr)
  });
  module.def("leave_stream", [] { check(ndg_stream_leave()); });
}

}  // namespace
}  // namespace ndg::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // Arrays that another library holds at exit are no leak.
  ndg::python::bind_errors(module);
  ndg::python::bind_arrays(module);
  ndg::python::bind_calls(module);
  ndg::python::bind_quick_calls(module);
  ndg::python::bind_declarations(module);
  ndg::python::bind_graphs(module);
  ndg::python::bind_sessions(module);
  ndg::python::bind_builders(module);
  ndg::python::bind_trainers(module);
  ndg::python::bind_process(module);
}
