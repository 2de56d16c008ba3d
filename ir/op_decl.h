// The one declaration of an op. Lookup, argument checks, the bindings' signatures, the op reference and the generic
// tests are all derived from it.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "ir/binding.h"
#include "ir/builder.h"
#include "ir/nd4j_form.h"
#include "ir/terms.h"
#include "ir/traits.h"

namespace ndg::core {

// Numeric takes booleans too, and Castable adds the dtypes that only store values. The last three describe no arrays,
// and AnyKind takes whatever a Value holds.
enum class TypeSet : uint8_t { Any, Numeric, Floating, Integer, Text, Castable, List, Map, AnyKind };
bool accepts(TypeSet set, DType dtype);
std::string_view format_as(TypeSet set);

enum class Arity : uint8_t { One, Optional, Variadic };  // Only the last input may be variadic: one or more.

struct InputSpec {
  InputSpec(const char* input_name, TypeSet accepted = TypeSet::Numeric, Arity count = Arity::One)
      : name(input_name), types(accepted), arity(count) {}

  std::string name;
  TypeSet types;
  Arity arity;
};
inline InputSpec optional(const char* name, TypeSet types = TypeSet::Numeric) { return {name, types, Arity::Optional}; }
inline InputSpec variadic(const char* name, TypeSet types = TypeSet::Numeric) { return {name, types, Arity::Variadic}; }

// Only pure ops may be folded or merged. The results of all but views are fresh, dense and writable.
enum class Behaviour : uint8_t { Pure, Random, Effect, View };

// Describes an input for the generic tests, which fill it from [low, high) and try each dtype that it does not fix.
struct SampleInput {
  Shape shape;
  double low = -4;
  double high = 4;
  std::optional<DType> dtype{};
  double diagonal = 0;  // This is added along the diagonal, for an op that needs a well-conditioned matrix.
};

struct Sample {
  std::vector<std::optional<SampleInput>> inputs;
  NamedAttributes attributes{};
};

// These are a kernel's inputs and outputs. The caller keeps their memory accessible while the kernel runs.
struct Operands {
  Device device;
  SmallVector<View, 4> inputs;   // These have any strides, and an absent one has no data.
  SmallVector<View, 2> outputs;  // These are dense, and do not overlap the inputs.
  // A kernel with no shape function calls this to make its next output.
  std::function<View(DType, const Shape&)> allocate;
};

using ShapeFunction = std::function<Types(const Call&)>;

// The dtypes and shapes of an expression or a composite follow from its body.
struct ExpressionBody {
  std::function<Exprs(Terms&, const Call&)> write;
};

struct CompositeBody {
  std::function<Vars(const Inputs&, const Call&)> trace;
};

struct KernelBody {
  ShapeFunction infer;  // This is empty if a size is known only once the kernel has run.
  // A core op has none, since each back end's table holds its kernels. A user's op and work on the host bring their
  // own.
  std::function<void(const Operands&, const Call&)> run{};
  bool keeps_layout = false;  // Outputs have the first input's memory order, not C order.
  bool is_host_work = false;
  bool may_run_in_place = false;  // Each output may be the input of the same index, which then needs no copy.
};

// A view gives other strides over the first input's buffer. If `look` returns nothing, it is called again on a copy in
// C order.
struct ViewBody {
  ShapeFunction infer;
  std::function<std::optional<NDArray>(const NDArray&, const Shape& result, const Call&)> look;
};

// Makes or reads a list of arrays, a map or an optional. It is never traced, and its call has no true types for those.
struct ListBody {
  std::function<Value(const Values&, const Call&, Device)> run;
};

// Makes or takes apart a sparse matrix. It is never traced, and its sparse rule serves all its calls.
struct SparseBody {};

// A sparse rule runs a call that has a sparse input. Without one, an expression works on the stored entries, a
// composite passes the matrix on to its calls, and any other op refuses it.
struct SparseCall;
using SparseRule = Values (*)(const SparseCall&);

// Finds an attribute that decides a size from the inputs' values, if a call leaves it unset. The op can then be a
// composite, with a gradient and both devices, though it is traced only once that is known.
struct DataDependentSize {
  std::string attribute;
  std::function<Var(const Inputs&, const Call&)> trace;
  size_t max_inputs = SIZE_MAX;  // A call with more inputs has no use for the attribute.
};

// A gradient rule is given a call, its inputs and results, and the results' gradients, of which some may be absent.
struct Backward {
  const Call& call;
  Vars x;
  Vars y;
  Vars dy;
};

// A rule returns the gradient of one floating input, or an absent value if the input has none. The caller sums the
// gradient over the axes that the input was broadcast along, and casts it to the input's dtype.
using GradientRule = std::function<Var(const Backward&, size_t input)>;
// Gives the gradients of all the inputs at once. An op that may have thousands of inputs has such a rule, since finding
// each gradient alone would take quadratic time.
using JointGradientRule = Vars (*)(const Backward&);

// Describes a random op as a draw of booleans, and a pure function of its inputs and that draw. A gradient then reuses
// the draw.
struct Masking {
  std::function<Var(const Inputs&, const Call&)> draw;
  std::function<Vars(const Inputs&, const Var& mask, const Call&)> apply;
};

// In training, a weight that is given as this input becomes this output after each step.
struct StateUpdate {
  size_t input;
  size_t output;
};

struct OpDecl {
  std::string name;
  std::string doc;
  std::string_view dialect{};  // For a built-in op, this is "core", "nd4j" or "cntk".
  std::string_view family{};   // For a built-in op, this is its family's name in ops/families.h.
  std::vector<std::string> aliases{};
  std::vector<InputSpec> input_specs{};
  std::vector<AttributeSpec> attribute_specs{};
  Behaviour behaviour = Behaviour::Pure;
  std::optional<ops::Handle> handle{};
  Traits traits{};
  std::variant<ExpressionBody, CompositeBody, KernelBody, ViewBody, ListBody, SparseBody> body{};
  SparseRule sparse_rule = nullptr;
  std::optional<DataDependentSize> size_from_data{};
  GradientRule gradient_rule{};  // Without one, an expression's or a composite's gradient is derived from its body.
  JointGradientRule joint_gradient_rule = nullptr;
  std::optional<Masking> masking{};
  std::vector<StateUpdate> state_updates{};
  Nd4jForm nd4j{};
  std::vector<Sample> samples{};
  // These are set for an op that is derived from another. Files keep the text, from which derive() makes it again.
  const OpDecl* source = nullptr;
  std::string derivation{};

  bool is_variadic() const { return !input_specs.empty() && input_specs.back().arity == Arity::Variadic; }
  bool is_expression() const { return std::holds_alternative<ExpressionBody>(body); }
  bool is_host_work() const;
  // Returns whether the op works on lists, maps, optionals or sparse matrices, which samples and plans do not hold.
  bool is_beyond_arrays() const {
    return std::holds_alternative<ListBody>(body) || std::holds_alternative<SparseBody>(body);
  }
  bool has_attribute(std::string_view attribute) const;
  bool needs_size_from_data(const Attributes& attributes, size_t inputs) const;
  // Returns whether a size of the results of such a call is known only once it has run.
  bool sizes_depend_on_data(const Attributes& attributes, size_t inputs) const;

  // A declaration is a chain of these.
  OpDecl& also(std::initializer_list<const char*> names);
  OpDecl& legacy(LegacyType type, int64_t number);
  OpDecl& inputs(std::initializer_list<InputSpec> specs);
  OpDecl& attributes(std::initializer_list<AttributeSpec> specs);
  OpDecl& position(std::string_view attribute, Nd4jPosition first, std::optional<Nd4jPosition> second = {});
  OpDecl& irregular_nd4j(std::function<void(Nd4jCall&)> edit);
  OpDecl& irregular_saving(std::function<void(Nd4jEncoding&, const Node&)> edit);
  OpDecl& follows_arrays(void (*follow)(Binding&, const Values& given));
  OpDecl& adds_to_outputs(bool (*prepare)(Binding&));
  OpDecl& saved_as(std::string nd4j_name);
  OpDecl& not_in_nd4j(std::string stand_in = {});
  OpDecl& masks(Masking form);
  OpDecl& updates(std::initializer_list<StateUpdate> state);
  OpDecl& behaves(Behaviour how);
  OpDecl& known_as(ops::Handle own);
  OpDecl& moves_data();
  OpDecl& identity();
  OpDecl& precision(PrecisionClass how);
  OpDecl& as_activation(helpers::Activation (*form)(const Attributes&));
  OpDecl& on_sizes(SizeRule rule);
  OpDecl& scalar_forms(ScalarForms forms);
  OpDecl& batch_norm();
  OpDecl& sized_by_data(DataDependentSize how);
  OpDecl& kernel(KernelBody kernel_body);
  OpDecl& on_lists(ListBody list_body);
  OpDecl& on_sparse(SparseRule rule);
  OpDecl& only_sparse(SparseRule rule);
  OpDecl& view(ViewBody view_body);
  OpDecl& gradient(GradientRule rule);
  OpDecl& joint_gradient(JointGradientRule rule);
  OpDecl& sample(std::initializer_list<std::optional<SampleInput>> arrays, NamedAttributes values = {});

  // A body returns one result or a list of them.
  template <typename Write>
  OpDecl& expression(Write write) {
    body = ExpressionBody{[write = std::move(write)](Terms& x, const Call& call) { return Exprs{write(x, call)}; }};
    return *this;
  }

  template <typename Trace>
  OpDecl& composite(Trace trace) {
    body =
        CompositeBody{[trace = std::move(trace)](const Inputs& x, const Call& call) { return Vars{trace(x, call)}; }};
    return *this;
  }
};

}  // namespace ndg::core
