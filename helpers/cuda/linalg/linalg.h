// These are the GPU's forms of helpers/linalg.h. The host waits for those that can fail, to learn whether they have.
#pragma once

#include <span>

#include "helpers/cuda/linalg/solver.h"

namespace ndg::core::helpers::cuda {

void factor_lu(Device device, const View& a, const View& factors, const View& rows);
void factor_cholesky(Device device, const View& a, const View& lower);
void solve(Device device, const View& a, const View& b, bool transposes, const View& x);
void solve_triangular(Device device, const View& a, const View& b, bool is_lower, bool transposes, const View& x);
void factor_qr(Device device, const View& a, const View& q, const View& r);
void factor_svd(Device device, const View& a, const View& values, std::span<const View> vectors);
void factor_symmetric(Device device, const View& a, const View& values, std::span<const View> vectors);

}  // namespace ndg::core::helpers::cuda
