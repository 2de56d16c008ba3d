// A kernel is made for the layouts of its operands, and is given their addresses each time that it runs.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "libnd4j/array/view.h"

namespace ndg::core {

// Names one of a kernel's operands. PlanContext::bind gives these out.
enum class Address : uint32_t {};

// This names an operand together with its layout.
struct BoundView {
  Address address;
  View layout;
};

// Holds what a kernel learns only when it runs. An absent operand has a null address.
struct RunContext {
  template <typename T = std::byte>
  T* at(Address address) const {
    return reinterpret_cast<T*>(addresses[static_cast<size_t>(address)]);
  }
  View view(const BoundView& operand) const {
    View placed = operand.layout;
    placed.data = at(operand.address);
    return placed;
  }

  std::byte* const* addresses;      // These point at the operands' first elements, in the order of their binding.
  ScratchArena* scratch = nullptr;  // A kernel that runs other kernels resets it between them.
};

// Any number of threads may run one kernel at once.
class Kernel {
 public:
  // Profiles show the name, which must be a literal.
  explicit Kernel(std::string_view name) : name_(name) {}
  virtual ~Kernel() = default;

  std::string_view name() const { return name_; }
  virtual void run(const RunContext& context) const = 0;

  // This is set if the kernel may call a library that has threads, a user's code, or other plans.
  bool calls_out = false;

 private:
  std::string_view name_;
};

inline std::unique_ptr<Kernel> calling_out(std::unique_ptr<Kernel> kernel) {
  kernel->calls_out = true;
  return kernel;
}

template <typename Run>
std::unique_ptr<Kernel> make_kernel(std::string_view name, Run run) {
  class Function final : public Kernel {
   public:
    Function(std::string_view own_name, Run function) : Kernel(own_name), function_(std::move(function)) {}
    void run(const RunContext& context) const override { function_(context); }

   private:
    Run function_;
  };
  return std::make_unique<Function>(name, std::move(run));
}

}  // namespace ndg::core
