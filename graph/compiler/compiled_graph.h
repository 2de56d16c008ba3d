#pragma once

#include "graph/compiler/stage.h"
#include "graph/runtime/profile.h"

namespace ndg::core {

// Runs a graph by plans, which it makes as it meets new outputs, dtypes and shapes, and keeps in LRU caches. Any
// number of threads may run it at once.
class CompiledGraph {
 public:
  // The graph and the constants must outlive this.
  CompiledGraph(const Graph& source, Constants& constants, const CompileOptions& options);
  ~CompiledGraph();

  // The first arguments are as for Interpreter::run. The offered arrays run parallel to the wanted values, and are as
  // for Plan::run.
  Values run(const Values& inputs, const ValueIds& wanted, Profile* profile = nullptr,
             const Values& offered = {}) const;

 private:
  struct Task;
  struct Variant;
  struct Caches;

  std::shared_ptr<Task> first_task(const ValueIds& wanted) const;
  std::shared_ptr<Task> task_after(Variant& variant) const;
  std::pair<std::shared_ptr<Variant>, std::vector<int64_t>> variant_for(Task& task, const LiveValues& live) const;
  Values run_stage(Variant& variant, const std::vector<int64_t>& sizes, const Values& inputs, const Values& offered,
                   Profile* profile) const;
  void run_plan(Variant& variant, const std::vector<int64_t>& sizes, LiveValues& live, const Values& offered,
                Profile* profile) const;
  void run_untraceable(const Node& node, LiveValues& live, Profile* profile) const;
  Value find(ValueId id, const LiveValues& live) const;
  const CompiledGraph& compiled(const Region& region) const;

  const Graph& source_;
  Constants& constants_;
  CompileOptions options_;
  std::unique_ptr<Caches> caches_;
};

}  // namespace ndg::core
