#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// Gives each row of a matrix to the function of its group, as a mixture of experts does. `apply` takes some rows and
// the number of their group, and returns a matrix with a row for each.
Var by_groups(const Var& rows, const Var& groups, const Dim& group_count,
              const std::function<Var(const Var& rows, const Var& group)>& apply);

}  // namespace ndg::core::onnx
