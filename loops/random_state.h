// The process has one counter-based random generator, Philox unless ND4J's is chosen. Each run of a random op takes one
// draw from it.
#pragma once

#include <cstdint>
#include <optional>

namespace ndg::core {

enum class Generator { Philox, Nd4j };

// A draw and an element's position together decide the element's random bits.
struct Draw {
  Generator generator = Generator::Philox;
  uint64_t seed = 0;
  uint64_t counter = 0;
};

// Until this is called, the seed comes from the operating system.
void set_seed(uint64_t seed, Generator generator);
Generator current_generator();
uint64_t current_seed();

// Returns the first draw after seeding with `seed`.
Draw first_draw(uint64_t seed, Generator generator);
// Returns the current draw, and advances. ND4J's generator advances by the count of elements that were filled.
Draw take_draw(int64_t elements);

// While an OwnDraws lives, this thread's draws go on from the given one, and the process's generator is left alone.
class OwnDraws {
 public:
  explicit OwnDraws(const Draw& first);
  ~OwnDraws();
  OwnDraws(const OwnDraws&) = delete;
  OwnDraws& operator=(const OwnDraws&) = delete;

  // Returns the draw that this thread would take next.
  static Draw next();

 private:
  std::optional<Draw> outer_;
};

}  // namespace ndg::core
