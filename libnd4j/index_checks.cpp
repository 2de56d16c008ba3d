#include "libnd4j/index_checks.h"

#include <mutex>
#include <utility>
#include <vector>

#include "libnd4j/deferred_error.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

thread_local IndexChecks* running = nullptr;

// Pinned memory is slow to allocate, so words are made in blocks and reused.
class WordPool {
 public:
  ErrorWord* take(CudaDriver& driver) {
    constexpr size_t kWordsInBlock = 128;
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(idle_.capacity() + kWordsInBlock);  // Giving one back then cannot fail.
      for (ErrorWord& word : driver.allocate_error_words(kWordsInBlock)) idle_.push_back(&word);
    }
    ErrorWord* word = idle_.back();
    idle_.pop_back();
    return word;
  }

  void give_back(ErrorWord* word) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(word);
  }

 private:
  std::mutex mutex_;
  std::vector<ErrorWord*> idle_;
};

WordPool& words_of(Device device) {
  static auto* const pools = new std::array<WordPool, Device::kMaxGpus>;
  return pools->at(device.index());
}

// No call of ours launches a caller's CUDA graph, so all of those on a GPU share one word, which it keeps for good.
std::array<std::atomic<ErrorWord*>, Device::kMaxGpus> words_of_callers_graphs;

ErrorWord* word_of_callers_graphs(Device device) {
  std::atomic<ErrorWord*>& word = words_of_callers_graphs.at(device.index());
  if (word == nullptr) {
    ErrorWord* none = nullptr;
    ErrorWord* taken = words_of(device).take(cuda_driver(device));
    if (!word.compare_exchange_strong(none, taken)) words_of(device).give_back(taken);
  }
  return word;
}

void raise_error_in(ErrorWord* word) {
  if (word == nullptr || word->site == 0) return;
  const auto [site, index, size] = std::exchange(*word, {});
  fail(Status::InvalidArgument, "{}: {}", ErrorContext::describe_site(site), describe_bad_index(index, size));
}

}  // namespace

IndexChecks::~IndexChecks() {
  if (word_ != nullptr) words_of(device_).give_back(word_);
}

void IndexChecks::run(const std::function<void()>& queue) {
  IndexChecks* const outer = std::exchange(running, this);
  const auto finish = [&] {
    running = outer;
    if (word_ != nullptr) cuda_driver(device_).synchronize();
  };
  try {
    queue();
  } catch (...) {
    // The word must be clear, and out of every kernel's hands, before the next run has it.
    finish();
    if (word_ != nullptr) *word_ = {};
    throw;
  }
  finish();
  raise_error_in(word_);
}

void IndexChecks::launch(Device device, const std::function<void(ErrorWord*)>& kernel) {
  if (StreamScope::capturing(device) != nullptr) return kernel(word_of_callers_graphs(device));
  if (running == nullptr || running->device_ != device) return IndexChecks(device).run([&] { launch(device, kernel); });
  if (running->word_ == nullptr) running->word_ = words_of(device).take(cuda_driver(device));
  kernel(running->word_);
}

void IndexChecks::raise_error_so_far() {
  if (running != nullptr) raise_error_in(running->word_);
}

void IndexChecks::raise_error_of_callers_graphs() {
  for (ErrorWord* word : words_of_callers_graphs) raise_error_in(word);
}

}  // namespace ndg::core
