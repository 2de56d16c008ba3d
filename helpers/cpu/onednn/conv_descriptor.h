#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

namespace ndg::core::helpers::onednn {

// oneDNN 3.13 runs a window that covers the whole image as an inner product, and then pairs NHWC inputs with NCHW
// weights. This moves on to its next implementation, and returns false if there is none.
inline bool pass_over_inner_products(dnnl::convolution_forward::primitive_desc& descriptor) {
  while (std::string_view(descriptor.impl_info_str()).starts_with("ip:")) {
    if (!descriptor.next_impl()) return false;
  }
  return true;
}

}  // namespace ndg::core::helpers::onednn
