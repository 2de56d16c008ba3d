// These read and write NumPy's .npy and .npz files. bfloat16 is stored as two opaque bytes ("V2"), as NumPy with
// ml_dtypes stores it.
#pragma once

#include <string>
#include <string_view>

#include "graph/runtime/model.h"

namespace ndg::core {

inline bool is_npy(std::string_view bytes) { return bytes.starts_with("\x93NUMPY"); }

NDArray read_npy(std::string_view bytes);
NamedValues read_npz(std::string_view bytes);

std::string write_npy(const NDArray& array);
std::string write_npz(const NamedValues& arrays);

}  // namespace ndg::core
