// This header declares ops in C++20, in a program or a plug-in. ndgraph.h says what each part means.
//
//   ndg::Op("squared_gap").inputs({"x", "y"}).body([](ndg::Trace& x) { return (x[0] - x[1]) * (x[0] - x[1]);
//   }).declare();
#pragma once

#include <concepts>
#include <list>
#include <mutex>
#include <span>

#include "ndgraph/ndgraph.hpp"

namespace ndg {

// Runs `action`, and turns any exception into a status. Use it where C expects a status, as in a plug-in's entry.
template <typename Action>
ndg_status guarded(const Action& action) noexcept {
  try {
    action();
    return NDG_OK;
  } catch (const Error& error) {
    return ndg_fail(error.status(), error.what());
  } catch (const std::exception& error) {
    return ndg_fail(NDG_CALLBACK_FAILED, error.what());
  } catch (...) {
    return ndg_fail(NDG_CALLBACK_FAILED, "an unknown exception");
  }
}

// A Term is a value in an op's body. A default-constructed one is absent.
class Term {
 public:
  Term() = default;
  Term(Builder builder, ndg_symbol symbol) : builder_(std::move(builder)), symbol_(symbol) {}

  explicit operator bool() const { return symbol_ != NDG_NO_SYMBOL; }
  ndg_symbol symbol() const { return symbol_; }
  Builder builder() const {
    if (!builder_) throw Error(NDG_INVALID_ARGUMENT, "an absent value is used");
    return *builder_;
  }

  // Makes a plain number in the same body. As an op's input, it takes its dtype from the values beside it.
  template <typename Number>
  Term like(Number number) const {
    return {builder(), builder().number(Array::number(number))};
  }

 private:
  std::optional<Builder> builder_;
  ndg_symbol symbol_ = NDG_NO_SYMBOL;
};

using Terms = std::vector<Term>;

inline Terms apply_all(const Call& op, const Terms& inputs) {
  Builder builder = (inputs.empty() ? Term() : inputs.front()).builder();
  Symbols symbols;
  for (const Term& input : inputs) symbols.push_back(input.symbol());
  Terms results;
  for (const ndg_symbol result : builder.call(op, symbols)) results.emplace_back(builder, result);
  return results;
}
inline Term apply(const Call& op, const Terms& inputs) { return apply_all(op, inputs).front(); }
inline Term apply(const std::string& op, const Terms& inputs) { return apply_all(Call(op), inputs).front(); }

#define NDG_OPERATOR(sign, op)                                                               \
  inline Term operator sign(const Term& a, const Term& b) { return ndg::apply(op, {a, b}); } \
  template <typename Number>                                                                 \
    requires std::is_arithmetic_v<Number>                                                    \
  Term operator sign(const Term& a, Number b) {                                              \
    return a sign a.like(b);                                                                 \
  }                                                                                          \
  template <typename Number>                                                                 \
    requires std::is_arithmetic_v<Number>                                                    \
  Term operator sign(Number a, const Term& b) {                                              \
    return b.like(a) sign b;                                                                 \
  }
NDG_OPERATOR(+, "add")
NDG_OPERATOR(-, "subtract")
NDG_OPERATOR(*, "multiply")
NDG_OPERATOR(/, "realdiv")
NDG_OPERATOR(<, "less")
NDG_OPERATOR(>, "greater")
#undef NDG_OPERATOR
inline Term operator-(const Term& x) { return ndg::apply("neg", {x}); }

// An Operand is an input or output of a kernel. An input that is left out has the dtype 0.
struct Operand {
  ndg_array_info info;
  void* first;

  explicit operator bool() const { return info.dtype != 0; }
  std::vector<int64_t> shape() const { return {info.shape, info.shape + info.rank}; }
  int64_t count() const { return std::accumulate(info.shape, info.shape + info.rank, int64_t{1}, std::multiplies<>()); }

  // This throws unless T matches the operand's dtype.
  template <typename T>
  std::span<T> as() const {
    if (info.dtype != dtype_of<T>()) {
      throw Error(NDG_INVALID_ARGUMENT, std::string("expected ") + ndg_dtype_name(dtype_of<T>()) + ", got " +
                                            (info.dtype != 0 ? ndg_dtype_name(info.dtype) : "nothing"));
    }
    return {static_cast<T*>(first), static_cast<size_t>(count())};
  }
  // The array is not a copy, so it must not outlast the call.
  Array borrowed() const { return Array::from(ndg_array_borrow, &info, first, nullptr, nullptr); }
};

// An Invocation is one call of an op, as its shape function or kernel sees it.
class Invocation {
 public:
  explicit Invocation(ndg_invocation* handle) : handle_(handle) {}

  size_t input_count() const { return ndg_invocation_input_count(handle_); }
  size_t output_count() const { return ndg_invocation_output_count(handle_); }

  std::optional<Array> attribute(const std::string& name) const {
    ndg_value* value = nullptr;
    check(ndg_invocation_attribute(handle_, name.c_str(), &value));
    return value != nullptr ? std::optional(Array::adopt(value)) : std::nullopt;
  }
  double number(const std::string& name) const {
    double value = 0;
    check(ndg_invocation_number(handle_, name.c_str(), &value));
    return value;
  }

  Operand input(size_t index) const {
    Operand operand = blank();
    const void* first = nullptr;
    check(ndg_invocation_input(handle_, index, &operand.info, &first));
    operand.first = const_cast<void*>(first);
    return operand;
  }
  Operand output(size_t index) const {
    Operand operand = blank();
    check(ndg_invocation_output(handle_, index, &operand.info, &operand.first));
    return operand;
  }
  void declare_output(ndg_dtype dtype, const std::vector<int64_t>& shape) {
    check(ndg_invocation_declare_output(handle_, dtype, static_cast<int32_t>(shape.size()), shape.data()));
  }

  // These two are for a kernel in a language that may keep what it is given. Results are cast as feeds are.
  std::vector<std::optional<Array>> copy_inputs() const {
    std::vector<std::optional<Array>> copies(input_count());
    for (size_t i = 0; i < copies.size(); ++i) {
      if (const Operand operand = input(i)) copies[i] = Call("contiguous").input(operand.borrowed()).run().front();
    }
    return copies;
  }
  void copy_to_outputs(const std::vector<Array>& results) const {
    if (results.size() != output_count())
      throw Error(NDG_INVALID_ARGUMENT,
                  "expected " + std::to_string(output_count()) + " results, got " + std::to_string(results.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      const Operand operand = output(i);
      try {
        copy_to(operand, results[i]);
      } catch (const Error& error) {
        throw Error(error.status(), "result " + std::to_string(i) + ": " + error.what());
      }
    }
  }

  void* stream() const { return ndg_invocation_stream(handle_); }

  ndg_invocation* handle() const { return handle_; }

 private:
  static std::string shape_text(const std::vector<int64_t>& shape) {
    std::string text;
    for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
    return "[" + text + "]";
  }

  static void copy_to(const Operand& output, const Array& result) {
    if (result.shape() != output.shape()) {
      throw Error(NDG_INVALID_ARGUMENT,
                  "expected the shape " + shape_text(output.shape()) + ", got " + shape_text(result.shape()));
    }
    const ndg_dtype dtype = output.info.dtype;
    Call("cast").input(result.convert_checked(dtype)).set_integer("dtype", dtype).output(output.borrowed()).run();
  }

  static Operand blank() {
    Operand operand{};
    operand.info.size = sizeof operand.info;
    return operand;
  }

  ndg_invocation* handle_;
};

// A Trace is one call of an op, as its body or gradient sees it.
class Trace : public Invocation {
 public:
  explicit Trace(const Invocation& call)
      : Invocation(call), symbols_(input_count() + 2 * output_count()), builder_(Builder::from([&](ndg_builder** made) {
          return ndg_invocation_begin(handle(), made, symbols_.data());
        })) {}

  Term operator[](size_t input) const { return {builder_, symbols_.at(input)}; }
  // These two are for a gradient.
  Term result(size_t index = 0) const { return (*this)[input_count() + index]; }
  Term upstream(size_t index = 0) const { return result(output_count() + index); }

  const Builder& builder() const { return builder_; }
  const Symbols& symbols() const { return symbols_; }
  void finish(const Symbols& results) const {
    check(ndg_invocation_return(handle(), builder_.handle(), results.data(), results.size()));
  }

 private:
  Symbols symbols_;
  Builder builder_;
};

class Op {
 public:
  using Function = std::function<void(Invocation&)>;

  explicit Op(const std::string& name, const std::string& doc = "")
      : handle_(detail::acquire(ndg_op_release, ndg_op_create, name.c_str(), doc.c_str())) {}

  Op& input(const std::string& name, const std::string& types = "numeric", const std::string& arity = "one") {
    return with(ndg_op_add_input, name.c_str(), types.c_str(), arity.c_str());
  }
  Op& inputs(std::initializer_list<const char*> names) {
    for (const char* name : names) input(name);
    return *this;
  }
  Op& attribute(const std::string& name, const std::string& type, const std::optional<Array>& default_value,
                bool is_required = false) {
    return with(ndg_op_add_attribute, name.c_str(), type.c_str(), default_value ? default_value->handle() : nullptr,
                is_required ? 1 : 0);
  }
  // The attribute is a bool, an int or a number, by the type of its default.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Op& attribute(const std::string& name, Number default_value) {
    const char* type = std::same_as<Number, bool> ? "bool" : std::integral<Number> ? "int" : "number";
    return attribute(name, type, Array::scalar(default_value));
  }
  Op& sample(const NamedArrays& inputs, const NamedArrays& attributes = {}) {
    return with(ndg_op_add_sample, detail::to_list(inputs).get(), detail::to_list(attributes).get());
  }

  // The function that these two are given takes a Trace, and returns a Term or Terms.
  template <typename Write>
  Op& body(Write write) {
    return on(NDG_BODY, traced(std::move(write)));
  }
  template <typename Write>
  Op& gradient(Write write) {
    return on(NDG_GRADIENT, traced(std::move(write)));
  }

  Op& shapes(Function function) { return on(NDG_SHAPES, std::move(function)); }
  Op& cpu(Function function) { return on(NDG_CPU, std::move(function)); }
  Op& cuda(Function function) { return on(NDG_CUDA, std::move(function)); }
  Op& cuda_source(const std::string& source) { return with(ndg_op_set_cuda_source, source.c_str()); }

  Op& on(ndg_role role, Function function) {
    const ndg_callback call = [](void* context, ndg_invocation* handle) {
      Invocation invocation(handle);
      return guarded([&] { (*static_cast<Function*>(context))(invocation); });
    };
    return with(ndg_op_set_callback, role, call, &functions_->emplace_back(std::move(function)));
  }

  void declare(int32_t flags = 0) {
    check(ndg_op_register(handle_.get(), flags));
    // The engine may call the functions until the process ends, even while statics are destroyed.
    static std::mutex mutex;
    static auto* const kept = new std::vector<std::shared_ptr<void>>;
    const std::scoped_lock lock(mutex);
    kept->push_back(functions_);
  }

 private:
  template <typename Write>
  static Function traced(Write write) {
    return [write = std::move(write)](Invocation& call) {
      Trace trace(call);
      Symbols results;
      for (const Term& result : Terms{write(trace)}) results.push_back(result.symbol());
      trace.finish(results);
    };
  }

  template <typename Change, typename... Arguments>
  Op& with(Change change, Arguments... arguments) {
    check(change(handle_.get(), arguments...));
    return *this;
  }

  std::shared_ptr<ndg_op> handle_;
  std::shared_ptr<std::list<Function>> functions_ = std::make_shared<std::list<Function>>();
};

}  // namespace ndg
