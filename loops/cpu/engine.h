#pragma once

#include <memory>

#include "loops/loops.h"

namespace ndg::core::cpu {

// A program cut into tiles for one set of shapes and strides. No result depends on the number of threads.
class TiledLoop {
 public:
  virtual ~TiledLoop() = default;
  // `arrays` holds the first elements of the inputs, and then of the outputs.
  virtual void run(std::byte* const* arrays, const Draw& draw) const = 0;
};

// It does not look at the launch's addresses.
std::unique_ptr<TiledLoop> tile_loop(const Program& program, const Launch& launch);

void run(const Program& program, const Launch& launch);

}  // namespace ndg::core::cpu
