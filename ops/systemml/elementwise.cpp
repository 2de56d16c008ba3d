// The element-wise opcodes take matrices and scalars alike.
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

using Binary = Var (*)(const Var& a, const Var& b, const Call&);

// SystemML's CPU instructions broadcast only the second operand, and only along one axis, except in an outer product.
void check_broadcast(const Var& a, const Var& b, const Call& call) {
  if (a.rank() != 2 || b.rank() != 2 || call.flag("gpu")) return;
  const bool fits = a.size(0) == b.size(0) ? a.size(1) == b.size(1) || b.size(1) == 1
                                           : b.size(0) == 1 && (a.size(1) == b.size(1) || a.size(1) == 1);
  require(fits || (a.size(1) == 1 && b.size(0) == 1),
          "expected b to be like a, or one of its rows or columns, got {} and {}", a.type(), b.type());
}

// Scalars that are all integers give an integer, and a test of scalars gives a boolean.
Var as_result(const Var& result, const Vars& operands, bool keeps_integers) {
  if (result.rank() > 0) return as_real(result);
  const bool is_whole = std::ranges::all_of(operands, [](const Var& each) { return each.dtype() == DType::Int64; });
  return result.dtype() == DType::Bool ? result
                                       : cast(result, keeps_integers && is_whole ? DType::Int64 : DType::Float64);
}

Var combined(const char* op, const Vars& operands, const Call& call, bool keeps_integers) {
  Var result = operands[0];
  for (const Var& next : std::span(operands).subspan(1)) {
    check_broadcast(result, next, call);
    const bool is_exact = keeps_integers && result.dtype() == DType::Int64 && next.dtype() == DType::Int64;
    const auto operand = [&](const Var& each) { return is_exact ? each : as_real(each); };
    result = invoke(op, {operand(result), operand(next)});
  }
  return as_result(result, operands, keeps_integers);
}

// Only the CPU instructions of SystemDS 3.x cut toward zero.
bool floors(const Call& call) { return call.flag("gpu") || call.flag("early"); }

Var quotient(const Var& a, const Var& b, const Call& call) {
  return invoke(floors(call) ? "floordiv" : "truncatediv", {a, b});
}
Var remainder(const Var& a, const Var& b, const Call& call) {
  return floors(call) ? a - quotient(a, b, call) * b : invoke("fmod", {a, b});
}

Var where_non_zero(const Var& a, const Var& value) { return select(a, value, number_like(value, 0)); }

Var rounded(const Var& a, const Call& call) {
  const Var halves_up =
      compute("round_up", {a}, [](Terms& x) { return floor(x[0]) + cast(x[0] - floor(x[0]) >= 0.5, DType::Float64); });
  return as_real(cast(call.flag("gpu") ? invoke("round", {a}) : halves_up, DType::Int64));
}

Var sign(const Var& a, const Call& call) {
  return select(invoke("isnan", {a}), call.flag("gpu") ? number_like(a, 1) : a, invoke("sign", {a}));
}

Var chosen(const Inputs& x, const Call& /*call*/) {
  const Var test = cast(as_real(x[0]), DType::Bool);
  if (x[1].dtype() != DType::Utf8 && x[2].dtype() != DType::Utf8) {
    const bool are_alike = x[1].dtype() == x[2].dtype();
    return as_result(are_alike ? select(test, x[1], x[2]) : select(test, as_real(x[1]), as_real(x[2])), {x[1], x[2]},
                     true);
  }
  return take(concat({flat(as_text(x[2])), flat(as_text(x[1]))}, 0), cast(test, DType::Int64), 0);
}

Var replaced(const Inputs& x, const Call& call) {
  return compute("replace", {matrix_at(x, call, 0), as_real(x[1]), as_real(x[2])}, [](Terms& each) {
    return select((each[0] == each[1]) | (is_nan(each[0]) & is_nan(each[1])), each[2], each[0]);
  });
}

// The operands are a matrix and a row, which keep every opcode finite, or else two integer scalars.
void add_binary_samples(OpDecl& op) {
  op.sample({floats({3, 5}, 0.5, 4), floats({1, 5}, 0.5, 2)}).sample({int64s({}, 1, 9), int64s({}, 1, 4)});
}

void declare_binary(Dialect& opcodes) {
  const auto declare = [&](const char* opcode, const char* op, bool keeps_integers, const char* layout = "a b out") {
    add_binary_samples(opcodes.declare(opcode, layout).composite([=](const Inputs& x, const Call& call) {
      return combined(op, x.all, call, keeps_integers);
    }));
  };
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [opcode, op] : Names{{"-", "subtract"},
                                        {"*", "multiply"},
                                        {"*2", "multiply"},
                                        {"min", "minimum"},
                                        {"max", "maximum"},
                                        {"==", "equals"},
                                        {"!=", "not_equals"},
                                        {"<", "less"},
                                        {">", "greater"},
                                        {"<=", "less_equal"},
                                        {">=", "greater_equal"}}) {
    declare(opcode, op, true);
  }
  for (const auto& [opcode, op] :
       Names{{"/", "divide"}, {"^", "Pow"}, {"&&", "logical_and"}, {"||", "logical_or"}, {"xor", "logical_xor"}})
    declare(opcode, op, false);
  for (const auto& [opcode, op] : Names{{"n+", "add"}, {"n*", "multiply"}, {"nmin", "minimum"}, {"nmax", "maximum"}})
    declare(opcode, op, true, "operands... out");
  add_binary_samples(opcodes.declare("+", "a b out").composite([](const Inputs& x, const Call& call) {
    return x[0].dtype() == DType::Utf8 || x[1].dtype() == DType::Utf8 ? joined_text(x[0], x[1])
                                                                      : combined("add", x.all, call, true);
  }));

  const auto declare_formula = [&](const char* opcode, Binary formula) {
    add_binary_samples(opcodes.declare(opcode, "a b out").composite([formula](const Inputs& x, const Call& call) {
      check_broadcast(x[0], x[1], call);
      const bool is_exact = x[0].dtype() == DType::Int64 && x[1].dtype() == DType::Int64;
      return as_result(is_exact ? formula(x[0], x[1], call) : formula(as_real(x[0]), as_real(x[1]), call), x.all, true);
    }));
  };
  declare_formula("%/%", quotient);
  declare_formula("%%", remainder);
  declare_formula("1-*", [](const Var& a, const Var& b, const Call&) { return 1 - a * b; });
  declare_formula("-nz", [](const Var& a, const Var& b, const Call&) { return where_non_zero(a, a - b); });
  for (const auto& [opcode, op] : Names{{"+*", "add"}, {"-*", "subtract"}}) {
    opcodes.declare(opcode, "a scale b out")
        .composite([op](const Inputs& x, const Call& call) {
          call.expect_broadcast_to(2, x[0].shape());
          return invoke(op, {as_real(x[0]), as_real(x[1]) * as_real(x[2])});
        })
        .sample({floats({3, 5}), floats({}), floats({3, 5})});
  }
}

void declare_unary(Dialect& opcodes) {
  const auto declare = [&](const char* opcode, const std::function<Var(const Var&, const Call&)>& formula,
                           const char* layout = "a out") {
    opcodes.declare(opcode, layout)
        .composite(
            [formula](const Inputs& x, const Call& call) { return as_result(formula(as_real(x[0]), call), {}, false); })
        .sample({floats({3, 5}, 0.1, 0.9)});
  };
  const auto calling = [](const char* op) { return [op](const Var& a, const Call&) { return invoke(op, {a}); }; };
  for (const char* name : {"exp", "sqrt", "abs", "floor", "ceil", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
                           "cosh", "tanh", "sigmoid", "softmax", "isnan", "isinf"}) {
    declare(name, calling(name));
  }
  declare("isna", calling("isnan"));
  declare("!", calling("boolean_not"));
  declare("sprop", calling("timesoneminus"));
  declare("sel+", calling("relu"));
  declare("^2", calling("square"), "a - out");
  declare("round", rounded);
  declare("sign", sign);
  const auto logarithm = [](const Inputs& x, const Call&) {
    const Var natural = invoke("log", {as_real(x[0])});
    return x[1] ? natural / invoke("log", {as_real(x[1])}) : natural;
  };
  opcodes.declare("log", "a out | a base? out").composite(logarithm).sample({floats({3, 5}, 0.5, 4), floats({}, 2, 4)});
  opcodes.declare("log_nz", "a out | a base? out")
      .composite([=](const Inputs& x, const Call& call) { return where_non_zero(x[0], logarithm(x, call)); })
      .sample({floats({3, 5}, 0.5, 4)});
}

void declare_casts(Dialect& opcodes) {
  const auto declare = [&](const char* opcode, Var (*convert)(const Var&, const Call&)) {
    opcodes.declare(opcode, "a out")
        .composite([convert](const Inputs& x, const Call& call) {
          call.expect_rank(0, 0);
          return convert(x[0], call);
        })
        .sample({floats({})});
  };
  declare("castdtm", [](const Var& a, const Call&) { return reshape(as_real(a), {1, 1}); });
  declare("castvtd", [](const Var& a, const Call&) { return as_real(a); });
  declare("castvtb", [](const Var& a, const Call&) { return cast(as_real(a), DType::Bool); });
  declare("castvti", [](const Var& a, const Call& call) {
    if (a.dtype() == DType::Int64) return a;
    return cast(call.flag("early") ? invoke("Floor", {as_real(a)}) : as_real(a), DType::Int64);
  });
  opcodes.declare("castdts", "a out")
      .composite([](const Inputs& x, const Call& call) {
        call.expect_shape(0, {1, 1});
        return reshape(x[0], {});
      })
      .sample({floats({1, 1})});
}

}  // namespace

void declare_elementwise(Dialect& opcodes) {
  declare_binary(opcodes);
  declare_unary(opcodes);
  declare_casts(opcodes);
  opcodes.declare("ifelse", "test a b out").composite(chosen).sample({bools({3, 5}), floats({3, 5}), floats({})});
  opcodes.declare("replace", "= target pattern replacement out")
      .composite(replaced)
      .sample({int64s({3, 5}, 0, 3), all_equal({}, 1), floats({})});
}

}  // namespace ndg::core::systemml
