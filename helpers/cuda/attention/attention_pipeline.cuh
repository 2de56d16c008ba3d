// Runs a kernel of flash attention, and brings its tiles to shared memory while the warps work on earlier ones. One
// block's softmax overlaps the products of another on the same SM. On an H200, that was as fast as giving a block one
// warpgroup that only loads and two that take turns, as FlashAttention-3 does.
//
// The kernel is a Task, which is one block of rows of one matrix. It has
// - the types Own and Stage, which hold its own rows and a tile of columns, and the functions that load those;
// - `span`, the columns that it goes through, which find_span() gives;
// - run(own, pipe), which for each tile calls pipe.next(), and then pipe.load_ahead() once it has started its products.

template <typename Task, int BlocksOnSm>
struct Pipeline {
  typename Task::Operands operands;

  static constexpr int kBlocksOnSm = BlocksOnSm;
  static constexpr int kThreads = Task::kRows / kRowsInWarp * kWarp;

  struct Tiles {
    typename Task::Own own;
    typename Task::Stage stages[2];
  };

  struct Pipe {
    const Task& task;
    int taken = 0;

    NDG_INLINE void load(int tile) const {
      const int first = task.span.begin + tile * Task::kColumns;
      if (first < task.span.end) task.template load<kThreads>(shared_memory<Tiles>().stages[tile & 1], first);
      commit_copies();
    }

    NDG_INLINE auto& next() {
      taken == 0 ? finish_loading<1>() : finish_loading<0>();
      return shared_memory<Tiles>().stages[taken++ & 1];
    }

    NDG_INLINE void load_ahead() const {
      if (taken > 1) load(taken);
    }

    // After this, the task may write to its own tiles.
    NDG_INLINE void drain() const { finish_loading<0>(); }
  };

  __device__ void run() const {
    Task task(operands, blockIdx.x);
    take_turn();
    task.template load_own<kThreads>(shared_memory<Tiles>().own);
    task.span = task.find_span();
    Pipe pipe{task};
    pipe.load(0);
    pipe.load(1);
    task.run(shared_memory<Tiles>().own, pipe);
  }
};
