// Wraps the host's callbacks as the bodies, shape functions and kernels that the engine calls.
#pragma once

#include "bindings/c/boundary.h"
#include "graph/custom/traced_bodies.h"
#include "graph/custom/user_kernel.h"

namespace ndg::core {

struct Callback {
  ndg_callback function = nullptr;
  void* context = nullptr;

  explicit operator bool() const { return function != nullptr; }
};

TracedBodies::BodyTracer tracer_of(const Callback& callback);
ShapeFunction shape_function_of(const Callback& callback);
UserKernel::Function kernel_function_of(const Callback& callback);

}  // namespace ndg::core
