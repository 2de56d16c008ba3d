#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "libnd4j/platform/cpu.h"

namespace ndg::core::test {

// Calls check() with the kernels of each width of vectors that this CPU has.
inline void with_each_vectors(const std::function<void()>& check) {
  const Vectors widest = cpu_vectors();
  for (const Vectors vectors : {Vectors::Avx512, Vectors::Avx2, Vectors::Baseline}) {
    if (vectors > widest) continue;
    SCOPED_TRACE(name_of(vectors));
    set_vectors_for_test(vectors);
    check();
  }
  set_vectors_for_test(widest);
}

}  // namespace ndg::core::test
