// Python before 3.14 ends a daemon thread that wants the GIL during the exit, by unwinding its stack. That would abort
// the process in our frames, so the thread sleeps instead.
#pragma once

#include <nanobind/nanobind.h>

#include "bindings/python/thread_end.h"
#include "ndgraph/ndgraph.h"

namespace ndg::python {

// The action only calls Python's C interface: it may not throw, or own anything with a destructor.
template <typename Action>
void enter_python(Action action) {
  call_or_sleep_if_ended([](void* own) { (*static_cast<Action*>(own))(); }, &action);
}

// Releases the GIL for a scope. The destructor also hands the engine's warnings to Python.
class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil() {
    enter_python([this] {
      PyEval_RestoreThread(state_);
      // A destructor cannot pass on a warning that a filter has made an error.
      while (const char* warning = ndg_take_warning()) {
        if (PyErr_WarnEx(PyExc_RuntimeWarning, warning, 1) < 0) PyErr_WriteUnraisable(nullptr);
      }
    });
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() {
    enter_python([this] { state_ = PyGILState_Ensure(); });
  }
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  PyGILState_STATE state_{};
};

// Python's code may give the GIL up, and want it again.
inline nanobind::object call_function(nanobind::handle function, const nanobind::tuple& arguments) {
  PyObject* result = nullptr;
  enter_python([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace ndg::python
