// Threads share a result of rows by panels as a grid. Each has a rectangle, and a task is one panel of one block of its
// rows.
#pragma once

#include <algorithm>
#include <utility>

#include "libnd4j/array/shape.h"
#include "libnd4j/tasks.h"

namespace ndg::core::helpers::cpu {

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

inline Range share(int64_t count, int64_t part, int64_t parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

struct Rectangle {
  Range rows;
  Range panels;
};

class Grid {
 public:
  // time(rows, panels) is what a rectangle of that size costs a thread.
  template <typename Time>
  Grid(int64_t rows, int64_t panels, int64_t threads, const Time& time) : rows_(rows), panels_(panels) {
    const auto time_with = [&](int64_t down) {
      return time(ceil_divide(rows, down), ceil_divide(panels, threads / down));
    };
    for (int64_t down = 2; down <= std::min(threads, rows); ++down)
      down_ = time_with(down) <= time_with(down_) ? down : down_;
    across_ = std::min(threads / down_, panels);
  }

  int64_t max_panels() const { return ceil_divide(panels_, across_); }
  // Returns the height of equal blocks of at most `max_rows` rows.
  int64_t even_height(int64_t max_rows) const {
    const int64_t rows = ceil_divide(rows_, down_);
    return ceil_divide(rows, ceil_divide(rows, max_rows));
  }

  // Each thread makes a worker. It is told to hold(block, rectangle) whenever the block changes, and to run(panel).
  template <typename MakeWorker>
  void run(int64_t height, const MakeWorker& make_worker) const {
    const auto count_of = [&](int64_t part) {
      return ceil_divide(rectangle(part).rows.size(), height) * rectangle(part).panels.size();
    };
    parallel_tasks(down_ * across_, count_of, [&](Tasks& tasks) {
      auto worker = make_worker();
      int64_t part = -1;
      Rectangle own{};
      Range held{};
      while (const std::optional<Tasks::Task> task = tasks.next()) {
        if (part != task->part) {
          part = task->part;
          own = rectangle(part);
          held = {};
        }
        const int64_t first = own.rows.begin + task->number / own.panels.size() * height;
        const Range block{first, std::min(own.rows.end, first + height)};
        if (std::exchange(held, block) != block) worker.hold(block, own);
        worker.run(own.panels.begin + task->number % own.panels.size());
      }
    });
  }

 private:
  Rectangle rectangle(int64_t part) const {
    return {share(rows_, part / across_, down_), share(panels_, part % across_, across_)};
  }

  int64_t rows_;
  int64_t panels_;
  int64_t down_ = 1;
  int64_t across_ = 1;
};

}  // namespace ndg::core::helpers::cpu
