#include "graph/eager/kernels.h"

namespace ndg::core {
namespace {

// Its arrays have memory, and each step runs as it is added.
class EagerContext final : public PlanContext {
 public:
  EagerContext(const Values& inputs, const Values& outputs, const Axes& order, Device device)
      : PlanContext({device}, nullptr), inputs_(inputs), outputs_(outputs), order_(order), results_(outputs.size()) {
    for (const Value& output : outputs) hold_for_writing(output.dense());
  }

  const Values& stored_inputs() const override { return inputs_; }
  size_t output_count() const override { return outputs_.size(); }
  Shape output_shape(size_t output) const override { return outputs_[output].shape(); }
  DType output_dtype(size_t output) const override { return outputs_[output].dtype(); }
  std::optional<Axes> required_order() const override { return order_; }

  NDArray make_output(size_t output, const Axes& order, DType dtype) override {
    const NDArray& wanted = outputs_[output].dense();
    if (dtype == wanted.dtype() && has_dense_order(layout_of(wanted), or_c_order(order, wanted.rank()))) return wanted;
    results_[output] = temporary(dtype, wanted.shape(), order);
    return results_[output].dense();
  }

  void set_output(size_t output, const NDArray& array) override { results_[output] = array; }

  NDArray temporary(DType dtype, const Shape& shape, const Axes& order) override {
    NDArray array(dtype, shape, device(), or_c_order(order, shape.size()));
    hold_for_writing(array);
    return array;
  }

  // This also copies text, and needs no kernel prepared.
  void add_copy(const NDArray& from, const NDArray& to) override {
    Accesses accesses;
    View source = layout_of(from);
    View target = layout_of(to);
    source.data = address_of(from, accesses);
    target.data = address_of(to, accesses);
    copy(device(), source, target);
  }

  // Copies to the outputs the results that a kernel has left elsewhere.
  void deliver() {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].is_present()) add_copy(results_[i].dense(), outputs_[i].dense());
    }
  }

 private:
  using Accesses = SmallVector<ArrayAccess, 4>;

  struct Written {
    NDArray array;
    ArrayAccess access;
  };

  void hold_for_writing(const NDArray& array) { written_.push_back({array, ArrayAccess::write(array, device())}); }

  // An array that is only read stays on the device for as long as `accesses` lives.
  std::byte* address_of(const NDArray& array, Accesses& accesses) const {
    for (const auto& [whole, access] : written_) {
      if (whole.buffer() == array.buffer() && whole.dtype() == array.dtype())
        return access.data + (array.offset() - whole.offset()) * size_of(array.dtype());
    }
    return accesses.emplace_back(ArrayAccess::read(array, device())).data;
  }

  void append(std::unique_ptr<Kernel> kernel, const Values& operands) override {
    Accesses accesses;
    SmallVector<std::byte*, 8> addresses;
    for (const Value& operand : operands)
      addresses.push_back(operand.is_present() ? address_of(operand.dense(), accesses) : nullptr);
    kernel->run({addresses.data()});
  }

  const Values& inputs_;
  const Values& outputs_;
  const Axes& order_;
  Values results_;
  SmallVector<Written, 2> written_;
};

}  // namespace

void run_from_table(const Call& call, const Values& inputs, const Values& outputs, const Axes& order, Device device,
                    const KernelEntry* entry) {
  EagerContext context(inputs, outputs, order, device);
  const NodeView node{call, context.options()};
  context.add_step(
      [&] { return entry != nullptr ? entry->prepare(node, context) : context.backend().prepare(node, context); });
  context.deliver();
}

}  // namespace ndg::core
