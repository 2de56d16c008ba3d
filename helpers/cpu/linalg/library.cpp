#include "helpers/cpu/linalg/library.h"

#include "libnd4j/gate.h"
#include "libnd4j/platform/modules.h"

namespace ndg::core::helpers::lapack {

const Module& open_module() {
  const Module& loaded = *static_cast<const Module*>(
      module_export("ndgraph_lapack", "ndg_lapack_module", Status::Unsupported, "LAPACK is not available"));
  shut_gate_first_at_fork();
  return loaded;
}

}  // namespace ndg::core::helpers::lapack
