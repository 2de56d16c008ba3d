#pragma once

#include <deque>

#include "graph/compiler/plan/plan.h"

namespace ndg::core {

// Makes a plan by running the graph on arrays that never get memory. So views cost nothing, and a value keeps the
// layout that suited its producer until a reader needs another.
class Planner {
 public:
  Planner(Plan& plan, const Graph& graph, SizeBinding sizes, Constants& constants, const CompileOptions& options)
      : plan_(plan),
        graph_(graph),
        sizes_(sizes),
        constants_(constants),
        options_(options),
        values_(graph.values.size()) {}

  void plan(const std::vector<InputLayout>& inputs);

  // The rest is for the functions that plan the current node.
  const Graph& graph() const { return graph_; }
  const Node& node() const { return *node_; }
  SizeBinding sizes() const { return sizes_; }
  Constants& constants() const { return constants_; }
  const CompileOptions& options() const { return options_; }
  // A float32 value may be kept in a half type. The first gives it as it is kept, and the second as it is declared.
  Values stored_arrays(const ValueIds& ids) const;
  Values arrays(const ValueIds& ids);
  DType stored_type(size_t output) const;
  Call call(const Node& node) const;
  Call call() const { return call(*node_); }
  // Null if it has several, or is a result.
  const Node* only_reader(ValueId id);
  // Whether a value that is only to be summed has fewer rows than it is declared with.
  bool holds_partial_sums(ValueId id) const;
  Shape output_shape(size_t output) const {
    return to_shape(bound(*graph_.values[node_->outputs[output]].shape, sizes_));
  }
  bool is_constant(const NDArray& array) const { return !storage_of_.contains(array.buffer().get()); }

  // `order` lists the axes from slowest to fastest. If it is not of the array's rank, it is C order.
  NDArray temporary(DType dtype, const Shape& shape, const Axes& order = {});
  NDArray make_output(size_t output, const Axes& order = {}, std::optional<DType> dtype = {});
  Values make_outputs(const Axes& order);
  void set_output(size_t output, const NDArray& array) { values_[node_->outputs[output]] = array; }
  // The array if it is dense in this order, and else a copy that is.
  NDArray in_order(const NDArray& array, const Axes& order = {});
  // The same, in a dtype and maybe filled up with zeros to a larger shape. With no order, any layout will do. A
  // constant is converted once for all plans.
  NDArray converted(const NDArray& array, DType dtype, const std::optional<Axes>& order = {}, const Shape& padded = {});
  void add_copy(const NDArray& from, const NDArray& to);
  // The step that makes `result` reads each element of `operand` before it writes the one at the same place. So the
  // two can share memory, if the operand is no other of `operands` and no later step reads it.
  void allow_overwriting(const Value& operand, const NDArray& result, const Values& operands);
  // An absent operand is null.
  void add_step(std::string_view label, const Values& operands, Kernel kernel);
  // For the steps of a region, as often as they will run.
  void count_inner_steps(int64_t steps) { plan_.inner_steps_ += steps; }

 private:
  struct Storage {
    std::shared_ptr<DataBuffer> buffer;
    int base = 0;
    int64_t origin = 0;  // The place in the buffer, in bytes, that the base points at.
    Lifetime lifetime{};
    bool is_used = false;
  };

  Storage& add_storage(const NDArray& array);
  void add_input(size_t index, const InputLayout& input);
  void add_output(size_t index);
  void assign_places();
  void place_copies_for_replay();

  Plan& plan_;
  const Graph& graph_;
  SizeBinding sizes_;
  Constants& constants_;
  const CompileOptions& options_;
  const Node* node_ = nullptr;
  std::vector<Value> values_;
  std::vector<bool> is_narrow_;
  std::unordered_map<ValueId, const Node*> only_readers_;  // Filled on first use.
  std::deque<Storage> storages_;
  std::unordered_map<const DataBuffer*, Storage*> storage_of_;
  std::vector<Storage*> operand_storages_;
  std::vector<Storage*> by_first_use_;
};

bool is_pure_loop(const Node& node);
// An array's layout, with no address.
View layout_of(const Value& array);

}  // namespace ndg::core
