// Each allocation of a call fails in turn. This is a program of its own, since it replaces operator new.
#include <gtest/gtest.h>

#include <atomic>
#include <boost/align/aligned_alloc.hpp>
#include <new>

#include "ndgraph/ndgraph.hpp"

namespace {

std::atomic<int64_t> live_blocks = 0;
thread_local int64_t until_failure = -1;  // It is negative unless one is due.

void* allocate(size_t bytes, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) noexcept {
  if (until_failure >= 0) {
    if (until_failure-- == 0) return nullptr;
  }
  void* block = boost::alignment::aligned_alloc(static_cast<size_t>(alignment), bytes);
  if (block != nullptr) ++live_blocks;
  return block;
}

void* required(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

// If it were inlined, GCC would see a `new` matched with a `free`.
[[gnu::noinline]] void release(void* block) noexcept {
  if (block != nullptr) --live_blocks;
  boost::alignment::aligned_free(block);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return required(allocate(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) { return required(allocate(bytes, alignment)); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes, alignment);
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace {

using ndg::Array;
using ndg::Call;
using ndg::Graph;

constexpr const char* kMoons = NDGRAPH_EXAMPLES "/moons.fb";

Array ramp(const std::vector<int64_t>& shape) {
  std::vector<float> elements(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>()));
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<float>(i % 7) / 8 - 0.3F;
  return Array::of(shape, elements);
}

int64_t count_blocks() {
  ndg_fail(NDG_OK, "A thread keeps its last message, so the same one is in place for each count.");
  return live_blocks;
}

// `prepare` makes afresh what `act` uses. Nothing may be lost by a failure, and the next try must be right.
template <typename Prepare, typename Act>
void fail_each_allocation(const Prepare& prepare, const Act& act) {
  for (int turn = 0; turn < 3; ++turn) act(prepare());  // The caches of the process fill up.
  const std::vector<float> expected = act(prepare()).template read<float>();
  int64_t errors = 0;
  bool has_failed = true;
  for (int64_t place = 0; has_failed; ++place) {
    const int64_t bytes_before = ndg::memory_use().live;
    const int64_t blocks_before = count_blocks();
    {
      const auto subject = prepare();
      std::optional<Array> result;
      until_failure = place;
      try {
        result = act(subject);
      } catch (const ndg::Error& error) {
        ASSERT_EQ(error.status(), NDG_OUT_OF_MEMORY) << "allocation " << place << ": " << error.what();
        ++errors;
      } catch (const std::bad_alloc&) {  // The C++ layer's own.
        ++errors;
      }
      has_failed = std::exchange(until_failure, -1) < 0;
      ASSERT_EQ(result ? result->read<float>() : expected, expected) << "allocation " << place;
      ASSERT_EQ(act(subject).template read<float>(), expected) << "after allocation " << place;
    }
    ASSERT_LE(count_blocks(), blocks_before) << "allocation " << place;
    ASSERT_EQ(ndg::memory_use().live, bytes_before) << "allocation " << place;
  }
  EXPECT_GT(errors, 0);
}

// It has a convolution, a branch, a size that depends on the data, and attention.
Graph staged_network() {
  ndg::Builder builder;
  const auto call = [&](const char* op, const ndg::Symbols& inputs) { return builder.call(Call(op), inputs)[0]; };
  const ndg_symbol images = builder.placeholder("points", NDG_FLOAT32, std::vector<int64_t>{-1, 2, 4, 4});
  const ndg_symbol features = call("relu", {call("convolution", {images, builder.variable("w", ramp({4, 2, 2, 2}))})});
  const ndg_symbol is_bright = call("greater", {call("reduce_max", {features}), call("reduce_mean", {features})});
  const auto flash_attention = [&](const ndg::Symbols&) {
    return ndg::Symbols{call("attention", {features, features, features})};
  };
  const ndg_symbol mixed =
      builder.branch(is_bright, flash_attention, [&](const ndg::Symbols&) { return ndg::Symbols{features}; })[0];
  builder.rename(call("unique", {builder.call(Call("reshape").set_integers("shape", {-1}), {mixed})[0]}),
                 "probabilities");
  return builder.finish();
}

auto run_on(const Array& points) {
  return [points](const Graph& graph) { return graph.run({{"points", points}}, {"probabilities"}).front().second; };
}

TEST(FailedAllocations, InLoadingAndTheFirstRun) {
  const auto run = run_on(ramp({3, 2}));
  fail_each_allocation([] { return kMoons; }, [&](const char* path) { return run(Graph::load(path)); });
}

TEST(FailedAllocations, InTheFirstRun) {
  for (const bool optimize : {true, false})
    fail_each_allocation([&] { return Graph::load(kMoons, {.optimize = optimize}); }, run_on(ramp({3, 2})));
}

TEST(FailedAllocations, InARunOfSeveralStages) { fail_each_allocation(staged_network, run_on(ramp({1, 2, 4, 4}))); }

// A step that had changed some weights before it failed would change them again.
TEST(FailedAllocations, InATrainingStep) {
  ndg::Builder builder;
  const ndg_symbol product =
      builder.call(Call("matmul"), {builder.variable("a", ramp({2, 3})), builder.variable("b", ramp({3, 2}))})[0];
  const Graph graph = builder.finish({}, {product});
  struct Training {
    mutable ndg::Trainer trainer;
    mutable std::optional<double> loss{};
  };
  fail_each_allocation([&] { return Training{ndg::Trainer(graph, R"({"updater": "Adam", "seed": 1})")}; },
                       [](const Training& training) {
                         if (!training.loss) training.loss = training.trainer.step({});
                         return training.trainer.state();
                       });
}

// A token that was lost with a failure would be missing from the next try.
TEST(FailedAllocations, InAGeneration) {
  ndg::Builder builder;
  const ndg_symbol ids = builder.placeholder("input_ids", NDG_INT64, ndg::Tokens{1, -1});
  const ndg_symbol rows = builder.call(Call("take"), {builder.constant({}, ramp({5, 5})), ids})[0];
  const ndg_symbol past = builder.placeholder("past", NDG_FLOAT32, ndg::Tokens{1, -1, 5});
  const ndg_symbol present = builder.call(Call("concat").set_integer("axis", 1), {past, rows})[0];
  builder.rename(rows, "logits");
  builder.rename(present, "present");
  struct Generating {
    Graph graph;
    ndg::Session session{graph};
    mutable std::optional<ndg::Generation> generation{};
    mutable int given = 0;
  };
  fail_each_allocation([&] { return Generating{builder.finish({rows, present})}; },
                       [&](const Generating& own) {
                         if (!own.generation)
                           own.generation = ndg::Generation(own.graph, {{1, 2}}, {.session = own.session});
                         for (; own.given < 3; ++own.given) own.generation->next();
                         return own.session.state().front().second;
                       });
}

Array length_of(const std::string& text) { return Array::of<float>({}, {static_cast<float>(text.size())}); }

// JSON values are freed as the failure unwinds, and after it.
TEST(FailedAllocations, InDescriptions) {
  fail_each_allocation([] { return Graph::load(kMoons); },
                       [](const Graph& graph) { return length_of(std::string(graph.describe())); });
  fail_each_allocation([] { return "add"; }, [](const char* op) { return length_of(ndg::describe_op(op)); });
}

TEST(FailedAllocations, InATrainingConfiguration) {
  constexpr const char* kConfiguration = R"({"updater": {"@class": "Adam", "learningRate": 0.5}, "seed": 1})";
  ndg::Builder builder;
  const Graph graph = builder.finish({}, {builder.variable("w", ramp({2}))});
  fail_each_allocation([] { return kConfiguration; },
                       [&](const char* text) { return length_of(ndg::Trainer(graph, text).configuration()); });
}

TEST(FailedAllocations, InAnOpOnSparseMatrices) {
  for (const char* op : {"add", "matmul"})
    fail_each_allocation(
        [&] { return Call(op).input(ramp({3, 3}).reformat("csr")).input(ramp({3, 3}).reformat("csc")); },
        [](const Call& call) { return call.run().front().reformat("dense"); });
}

TEST(FailedAllocations, InAnOp) {
  for (const char* op : {"add", "concat", "cosinedistance"})
    fail_each_allocation([&] { return Call(op).input(ramp({3, 3})).input(ramp({3, 3})); },
                         [](const Call& call) { return call.run().front(); });
}

}  // namespace
