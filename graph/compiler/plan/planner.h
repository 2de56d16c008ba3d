#pragma once

#include <deque>

#include "graph/backends/plan_context.h"
#include "graph/compiler/plan/concat_parts.h"
#include "graph/compiler/plan/converted_constant.h"
#include "graph/compiler/plan/copies.h"
#include "graph/compiler/plan/plan.h"

namespace ndg::core {

bool is_pure_loop(const Node& node);
const ValueIds& loop_inputs(const Node& node);
// These give a node of a typed graph for one set of sizes. The second takes an expression, or fused ones.
Call bound_call(const Graph& graph, const Node& node, SizeBinding sizes);
Loop bound_loop(const Graph& graph, const Node& node, SizeBinding sizes);
// Returns an array of the view's layout, which never gets memory.
NDArray array_like(const View& view);

// The planner makes a plan by running the graph on arrays that never get memory. So views cost nothing, and a value
// keeps the layout that suited its producer until a reader needs another. As a PlanContext, it is at the current node.
class Planner final : public PlanContext {
 public:
  Planner(Plan& plan, const Graph& graph, SizeBinding sizes, Constants& constants, const CompileOptions& options)
      : PlanContext(options, &constants), plan_(plan), graph_(graph), sizes_(sizes), values_(graph.values.size()) {}

  void plan(const std::vector<PlanInput>& inputs, size_t bound_outputs, std::span<const Axes> output_orders);

  const Values& stored_inputs() const override { return stored_inputs_; }
  const Values& inputs() override;
  bool is_constant(const NDArray& array) const override { return !storage_of_.contains(array.buffer().get()); }
  size_t output_count() const override { return node_->outputs.size(); }
  Shape output_shape(size_t output) const override { return declared_shape(node_->outputs[output]); }
  DType output_dtype(size_t output) const override;
  using PlanContext::make_output;
  NDArray make_output(size_t output, const Axes& order, DType dtype) override;
  NDArray make_part(size_t output, const Axes& order, Gaps gaps) override;
  NDArray make_updated(size_t output, const NDArray& old) override;
  void set_output(size_t output, const NDArray& array) override { values_[node_->outputs[output]] = array; }
  NDArray temporary(DType dtype, const Shape& shape, const Axes& order) override;
  void add_copy(const NDArray& from, const NDArray& to) override;
  NDArray shared_temporary(const std::string& key, const std::function<NDArray()>& make) override;
  void allow_overwriting(const Value& operand, const NDArray& result) override;
  void add_loop(std::string_view name, const Program& program, const Shape& shape, const Values& inputs,
                const Values& outputs) override;

  // Loops and regions are planned with a view of the whole graph.
  const Graph& graph() const { return graph_; }
  const Node& node() const { return *node_; }
  SizeBinding sizes() const { return sizes_; }
  Shape declared_shape(ValueId id) const { return to_shape(bound(*graph_.values[id].shape, sizes_)); }
  // The first gives values as they are kept, and the second in their declared dtypes.
  Values stored_arrays(const ValueIds& ids) const;
  Values arrays(const ValueIds& ids);
  Call call(const Node& node) const { return bound_call(graph_, node, sizes_); }
  Loop loop_of(const Node& node) const { return bound_loop(graph_, node, sizes_); }
  // Returns null if the value has several readers, or is a result.
  const Node* only_reader(ValueId id);
  void count_inner_launches(int64_t launches) { plan_.inner_launches_ += launches; }

 private:
  struct Storage {
    std::shared_ptr<DataBuffer> buffer;
    int base = 0;
    int64_t origin = 0;  // The base points this many bytes into the buffer.
    Lifetime lifetime{};
    bool is_used = false;
    bool is_bound = false;
    bool is_cache = false;
  };

  void append(std::unique_ptr<Kernel> kernel, const Values& operands) override;
  // A constant is converted once for all plans.
  NDArray converted_copy(const NDArray& array, DType dtype, const Axes& order, const Shape& shape) override;

  DType stored_dtype(ValueId id) const;
  Storage& add_storage(const NDArray& array);
  void add_input(size_t index, const PlanInput& input);
  void add_output(size_t index, bool is_bound, const Axes& order);
  // These three are in weights.cpp.
  void convert_weights(const std::vector<PlanInput>& inputs);
  NDArray converted_input(const NDArray& array, DType dtype, const Axes& order, const Shape& shape);
  void lodge_in_outputs();
  void add_to_plan(PlannedStep& planned);
  void assign_locations();

  Plan& plan_;
  const Graph& graph_;
  SizeBinding sizes_;
  const Node* node_ = nullptr;
  Values stored_inputs_;
  std::optional<Values> converted_inputs_;
  std::vector<Value> values_;
  DType half_type_ = DType::Float32;
  std::vector<bool> is_kept_as_half_;
  std::unordered_map<ValueId, const Node*> only_readers_;  // It is filled on first use.
  std::unordered_map<const DataBuffer*, NDArray> half_weights_;
  std::unordered_map<ValueId, ConcatPart> concat_parts_;
  std::unordered_map<ValueId, NDArray> wholes_;  // Each is made with the first of its parts.
  ConvertedConstant::HostBudget host_budget_;
  bool takes_any_strides_ = false;
  std::vector<PlannedStep> steps_;
  std::unordered_map<std::string, Value> shared_temporaries_;
  std::deque<Storage> storages_;
  std::unordered_map<const DataBuffer*, Storage*> storage_of_;
  std::vector<Storage*> operand_storages_;
  std::vector<Storage*> by_first_use_;
};

}  // namespace ndg::core
