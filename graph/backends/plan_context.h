#pragma once

#include "graph/backends/kernel.h"
#include "graph/compiler/constants.h"
#include "graph/compiler/options.h"
#include "loops/loops.h"

namespace ndg::core {

class Backend;

// These are the layouts that a kernel can write, beside a dense one.
enum class Gaps : uint8_t {
  BetweenRows,  // The last axis of the order is contiguous, and its rows are evenly spaced and aligned.
  Any,
};

// A back end prepares a node's kernel through this. It gives the node's arrays, makes its outputs and temporaries, and
// adds the steps that change layouts. The planner's arrays have no memory and its steps run later, while an eager
// call's have memory and run at once. So one table of kernels serves both.
//
// An `order` lists axes from the slowest in memory to the fastest. One that is not of the array's rank means C order.
class PlanContext {
 public:
  virtual ~PlanContext() = default;
  PlanContext(const PlanContext&) = delete;
  PlanContext& operator=(const PlanContext&) = delete;

  const CompileOptions& options() const { return options_; }
  Device device() const { return options_.device; }
  const Backend& backend() const { return backend_; }

  // Mixed precision may keep a float32 value in a half type. The first gives the inputs as they are kept, and the
  // second converts them to their declared dtypes.
  virtual const Values& stored_inputs() const = 0;
  virtual const Values& inputs() { return stored_inputs(); }
  // Only a plan has constants. Their contents can be read now, and constants() packs them once for all plans.
  virtual bool is_constant(const NDArray& /*array*/) const { return false; }
  Constants& constants() const { return *constants_; }

  virtual size_t output_count() const = 0;
  virtual Shape output_shape(size_t output) const = 0;
  virtual DType output_dtype(size_t output) const = 0;
  // An eager call's results must end up in one layout, and any other then costs a copy. A plan takes any.
  virtual std::optional<Axes> required_order() const { return std::nullopt; }
  virtual NDArray make_output(size_t output, const Axes& order, DType dtype) = 0;
  NDArray make_output(size_t output, const Axes& order = {}) {
    return make_output(output, order, output_dtype(output));
  }
  Values make_outputs(const Axes& order);
  // An output that will be concatenated is made as its part of that array, if the kernel can write it there.
  virtual NDArray make_part(size_t output, const Axes& order, Gaps /*gaps*/) { return make_output(output, order); }
  // Makes an output in C order that starts with the elements of `old`, for the kernel to change a few of them. A
  // session's KV cache is itself that output, and is not copied.
  virtual NDArray make_updated(size_t output, const NDArray& old);
  // Makes an existing array the output.
  virtual void set_output(size_t output, const NDArray& array) = 0;

  virtual NDArray temporary(DType dtype, const Shape& shape, const Axes& order) = 0;
  // Returns the temporary that make() has filled for the first node that gave this key.
  virtual NDArray shared_temporary(const std::string& /*key*/, const std::function<NDArray()>& make) { return make(); }
  // Returns the array if it is dense in this order, and else a copy that is.
  NDArray in_order(const NDArray& array, const Axes& order = {});
  // Does the same in a dtype, and may pad the copy with zeros to a larger shape. With no order, any layout will do.
  NDArray converted(const NDArray& array, DType dtype, const std::optional<Axes>& order = {}, const Shape& padded = {});

  // These make an array the next operand of the kernel that is being prepared.
  Address bind(const Value& array);
  BoundView bind_view(const Value& array);
  void bind_all(const Values& arrays);
  // The kernel reads each element of `operand` before it writes the same one of `result`. So the two may share memory,
  // if nothing else reads the operand then or later. Call it once all the operands are bound.
  virtual void allow_overwriting(const Value& /*operand*/, const NDArray& /*result*/) {}

  // Calls prepare(), which binds operands of its own and returns their kernel, or null if there is nothing to do. Steps
  // that are added meanwhile run before that kernel.
  template <typename Prepare>
  void add_step(const Prepare& prepare) {
    Values outer = std::exchange(bound_, {});
    if (std::unique_ptr<Kernel> kernel = prepare()) append(std::move(kernel), bound_);
    bound_ = std::move(outer);
  }
  virtual void add_copy(const NDArray& from, const NDArray& to);
  // The outputs have the loop's shape, or lack its reduced axes. The arrays may be of other dtypes than the formula.
  virtual void add_loop(std::string_view name, const Program& program, const Shape& shape, const Values& inputs,
                        const Values& outputs);

 protected:
  PlanContext(const CompileOptions& options, Constants* constants);

  std::unique_ptr<Kernel> prepare_loop(std::string_view name, const Program& program, const Shape& shape,
                                       const Values& inputs, const Values& outputs) const;
  const Values& bound_operands() const { return bound_; }
  virtual void append(std::unique_ptr<Kernel> kernel, const Values& operands) = 0;
  virtual NDArray converted_copy(const NDArray& array, DType dtype, const Axes& order, const Shape& shape);

 private:
  CompileOptions options_;
  const Backend& backend_;
  Constants* constants_;
  Values bound_;
};

Axes or_c_order(const Axes& order, size_t rank);

// These give layouts, with no addresses.
using Views = SmallVector<View, 4>;
View layout_of(const Value& array);
Views layouts_of(const Values& arrays);

// Gives some layouts their addresses, and returns the addresses that are left.
template <typename List>
std::byte* const* set_addresses(List& views, std::byte* const* addresses) {
  for (View& view : views) view.data = *addresses++;
  return addresses;
}

// Holds the layouts of a loop's arrays. The outputs get back their reduced axes, with size 1.
struct LoopLayout {
  LoopLayout(const Program& program, Shape loop_shape, const Values& read, const Values& written);

  Launch launch_on(Device device) const {
    return {device, shape, {inputs.data(), inputs.size()}, {outputs.data(), outputs.size()}, {}, is_in_place};
  }
  // The inputs must have been bound first, and then the outputs.
  LoopLayout with_addresses(const RunContext& context) const;

  Shape shape;
  Views inputs;
  Views outputs;
  bool is_in_place = false;
};

}  // namespace ndg::core
