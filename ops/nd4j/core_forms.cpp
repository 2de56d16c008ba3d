// The table of the core ops that ND4J has too: its other names for them, their legacy numbers, the positions of their
// attributes, and how they are saved. A core op that is not listed here is unknown to ND4J.
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/nd4j/forms.h"

namespace ndg::core {
namespace {

using enum LegacyType;

// Marks a core op as one that ND4J knows, and gives its declaration for the rest of its form.
struct Lister {
  OpDecl& operator()(std::string_view name) const {
    OpDecl& op = registry.declared(name);
    op.nd4j.is_known = true;
    return op;
  }

  Registry& registry;
};

// A logical op is saved as a boolean one, which gives booleans only if its inputs are booleans.
void encode_only_booleans(Nd4jEncoding& call, const Node& node) {
  const auto is_boolean = [&](ValueId id) { return id != kAbsent && call.graph->values[id].dtype == DType::Bool; };
  if (!std::ranges::all_of(node.inputs, is_boolean)) call.named.emplace_back("gives_booleans", true);
}

// The shape of a reshape may follow the negated letter 'c' or 'f', which sets only the memory order of ND4J's result.
void drop_order_mark(Nd4jCall& call) {
  if (!call.iargs.empty() && (call.iargs[0] == -'c' || call.iargs[0] == -'f')) call.iargs.erase(call.iargs.begin());
}

void encode_order_mark(Nd4jEncoding& call, const Node& /*node*/) { call.iargs.insert(call.iargs.begin(), -'c'); }

// For eye, any negative first integer is a memory order.
void drop_negative_order(Nd4jCall& call) {
  if (!call.iargs.empty() && call.iargs[0] < 0) call.iargs.erase(call.iargs.begin());
}

// A flag says that the last input of a concat is its axis.
void bind_concat_axis(Nd4jCall& call) {
  if (!call.bargs.empty() && call.bargs[0]) call.take_input(call.inputs.size() - 1, "axis");
}

void encode_concat_axis(Nd4jEncoding& call, const Node& /*node*/) {
  if (call.insert_input("axis", call.inputs.size())) call.bargs = {true};
}

// ND4J needs a third integer, by which it chooses its method.
void encode_svd_method(Nd4jEncoding& call, const Node& /*node*/) { call.iargs.push_back(16); }

void list_arithmetic(const Lister& op) {
  op("add");
  op("subtract").also({"Sub", "sub"});
  op("multiply").also({"Mul"});
  op("divide").also({"Div"});
  op("truncatediv");
  op("realdiv").also({"RealDiv"});
  op("divide_no_nan");
  op("reversesubtract").also({"RSub"});
  op("reversedivide").also({"RDiv"});
  op("floordiv");
  op("floormod").also({"mod"});
  op("reversemod");
  op("fmod").legacy(TransformSame, 15);
  op("maximum").also({"max_pairwise"}).legacy(TransformSame, 7).saved_as("maximum");
  op("minimum").also({"min_pairwise"}).legacy(TransformSame, 8).saved_as("minimum");
  op("Pow").legacy(TransformAny, 4).saved_as("Pow");
  op("squaredsubtract").also({"squareddifference"});
  as_scalar_op(op("add_scalar"), Scalar, 0);
  as_scalar_op(op("sub_scalar"), Scalar, 1);
  as_scalar_op(op("mul_scalar"), Scalar, 2);
  as_scalar_op(op("div_scalar"), Scalar, 3);
  as_scalar_op(op("rdiv_scalar"), Scalar, 4);
  as_scalar_op(op("rsub_scalar"), Scalar, 5);
  as_scalar_op(op("max_scalar"), Scalar, 6);
  as_scalar_op(op("scalar_min"), Scalar, 13);
  as_scalar_op(op("pow"), Scalar, 31);
  op("clipbyvalue").also({"ClipByValue"}).position("low", targ(0)).position("high", targ(1));

  op("cast").also({"Cast"}).position("dtype", darg(0), iarg(0));
  op("bitcast").also({"BitCast"}).position("dtype", darg(0), iarg(0));
}

void list_functions(const Lister& op) {
  op("abs").legacy(TransformSame, 0);
  op("sign").legacy(TransformSame, 1);
  op("neg").legacy(TransformSame, 3);
  op("cube").legacy(TransformSame, 6);
  op("Reciprocal").also({"reciprocal"}).legacy(TransformSame, 11);
  op("square").legacy(TransformSame, 12);
  op("sqrt").legacy(TransformFloat, 1);
  op("rsqrt").legacy(TransformFloat, 3);
  op("round").legacy(TransformSame, 4);
  op("rint").legacy(TransformStrict, 48);
  op("ceil").legacy(TransformSame, 17);
  op("Floor").also({"floor"}).legacy(TransformSame, 18);
  op("exp").legacy(TransformStrict, 23);
  op("expm1").legacy(TransformStrict, 51);
  op("log").legacy(TransformStrict, 24);
  op("Log1p").also({"log1p"}).legacy(TransformStrict, 44);
  op("sin").legacy(TransformStrict, 27);
  op("cos").legacy(TransformStrict, 22);
  op("tan").legacy(TransformStrict, 41);
  op("asin").legacy(TransformStrict, 31);
  op("acos").legacy(TransformStrict, 30);
  op("atan").legacy(TransformStrict, 32);
  op("sinh").legacy(TransformStrict, 39);
  op("cosh").legacy(TransformStrict, 40);
  op("tanh").legacy(TransformStrict, 29);
  op("asinh").legacy(TransformStrict, 47);
  op("acosh").legacy(TransformStrict, 46);
  op("atanh").legacy(TransformStrict, 52);
  op("erf").legacy(TransformStrict, 45);
  op("erfc").legacy(TransformStrict, 50);
  op("tf_atan2");

  op("relu").legacy(Scalar, 39).position("cutoff", targ(0));
  op("relu6").legacy(Scalar, 40).position("cutoff", targ(0));
  op("lrelu").also({"leakyrelu"}).legacy(Scalar, 35).position("alpha", targ(0));
  op("elu").position("alpha", targ(0));
  op("selu").legacy(TransformStrict, 42);
  op("softplus").legacy(TransformStrict, 28);
  op("sigmoid").legacy(TransformStrict, 26);
  op("logsigmoid").legacy(TransformStrict, 49);
  op("hardsigmoid").also({"hard_sigmoid"}).legacy(TransformStrict, 36);
  op("hardtanh").legacy(TransformStrict, 33);
  op("softsign").legacy(TransformStrict, 34);
  op("swish").legacy(TransformStrict, 43);
  op("mish").legacy(TransformStrict, 57);
}

void list_logic(const Lister& op) {
  op("equals").also({"equal"});
  op("greater");
  op("less");
  op("greater_equal");
  // ND4J's "not" of two operands, which has the number 10, is this comparison too.
  op("not_equals").legacy(PairwiseBool, 10).legacy(TransformBool, 10).saved_as("not_equals");
  op("less_equal");
  as_scalar_op(op("equals_scalar"), ScalarBool, 0);
  as_scalar_op(op("greaterthan_scalar"), ScalarBool, 1);
  as_scalar_op(op("lessthan_scalar"), ScalarBool, 2);
  as_scalar_op(op("greaterthanorequal_scalar"), ScalarBool, 4);
  as_scalar_op(op("notequals_scalar"), ScalarBool, 6).legacy(ScalarBool, 10);
  as_scalar_op(op("lessthanorequal_scalar"), ScalarBool, 11);
  op("logical_and")
      .also({"and"})
      .legacy(PairwiseBool, 7)
      .legacy(TransformBool, 7)
      .saved_as("boolean_and")
      .irregular_saving(encode_only_booleans);
  op("logical_or")
      .also({"or"})
      .legacy(PairwiseBool, 8)
      .legacy(TransformBool, 8)
      .saved_as("boolean_or")
      .irregular_saving(encode_only_booleans);
  op("logical_xor")
      .also({"xor"})
      .legacy(PairwiseBool, 9)
      .legacy(TransformBool, 9)
      .saved_as("boolean_xor")
      .irregular_saving(encode_only_booleans);
  op("boolean_and");
  op("boolean_or");
  op("boolean_xor");
  op("boolean_not").legacy(TransformBool, 7);
  op("isinf").legacy(TransformBool, 1);
  op("isnan").legacy(TransformBool, 2);
  op("isfinite").legacy(TransformBool, 3);
}

void list_reductions(const Lister& op) {
  as_reduction(op("reduce_mean")).legacy(ReduceFloat, 0);
  as_reduction(op("reduce_variance")).legacy(SummaryStats, 0).position("bias_corrected", barg(1), targ(1));
  as_reduction(op("reduce_stdev")).legacy(SummaryStats, 1).position("bias_corrected", barg(1), targ(1));
  as_reduction(op("reduce_norm1")).legacy(ReduceFloat, 2);
  as_reduction(op("reduce_norm2")).legacy(ReduceFloat, 3);
  as_reduction(op("reduce_sqnorm")).legacy(ReduceFloat, 7);
  as_reduction(op("reduce_logsumexp"));
  as_reduction(op("reduce_sum")).legacy(ReduceSame, 0);
  as_reduction(op("reduce_max")).legacy(ReduceSame, 1);
  as_reduction(op("reduce_min")).legacy(ReduceSame, 2);
  as_reduction(op("reduce_prod")).legacy(ReduceSame, 3);
  as_reduction(op("any")).legacy(ReduceBool, 0);
  as_reduction(op("all")).legacy(ReduceBool, 1);
  as_reduction(op("countNonZero")).legacy(ReduceLong, 0);
  as_reduction(op("argmax")).position("dtype", darg(0));
  as_reduction(op("argmin")).position("dtype", darg(0));

  op("softmax").position("axis", iarg(0));
  op("log_softmax").position("axis", iarg(0));
  op("normalize").also({"standardize"}).position("axes", iargs()).saved_as("standardize");
}

void list_arrays(const Lister& op) {
  op("reshape").position("shape", iargs()).irregular_nd4j(drop_order_mark).irregular_saving(encode_order_mark);
  op("permute").also({"transpose"}).position("axes", iargs());
  op("broadcast_to");
  op("identity").also({"linear"});
  op("stop_gradient").also({"StopGradient"});
  op("expand_dims").position("axis", iarg(0));
  op("squeeze").position("axes", iargs());
  op("reverse").also({"reverse_v2"}).position("axes", iargs());

  op("concat")
      .also({"ParallelConcat", "concat_v2", "concatv2"})
      .position("axis", iarg(0))
      .irregular_nd4j(bind_concat_axis)
      .irregular_saving(encode_concat_axis);

  op("fill").position("value", targ(0), iarg(0)).position("dtype", darg(0));
  op("zeros_as").also({"zeros_like", "zeroslike"}).position("dtype", darg(0));
  op("ones_as").position("dtype", darg(0));

  op("gather_nd");

  op("Assert");
  op("check_numerics");
  op("print_variable");
}

void list_linear_algebra(const Lister& op) {
  op("matrix_band_part").also({"band_part"}).position("below", iarg(0)).position("above", iarg(1));
  op("triu").position("diagonal", iarg(0));
  op("tri")
      .position("rows", iarg(0))
      .position("columns", iarg(1))
      .position("diagonal", iarg(2))
      .position("dtype", darg(0));
  op("eye")
      .position("rows", iarg(0))
      .position("columns", iarg(1))
      .position("batch", iargs(2))
      .position("dtype", darg(0), targ(0))
      .irregular_nd4j(drop_negative_order);
  op("matrix_diag");
  op("matrix_diag_part");
  op("matrix_set_diag").also({"MatrixSetDiag"});
  op("trace");

  op("solve").position("adjoint", barg(0));
  op("triangular_solve").position("lower", barg(0)).position("adjoint", barg(1));
  op("lu").position("dtype", iarg(0));
  op("cholesky");
  op("qr").position("full", barg(0));
  op("svd").position("full", iarg(0)).position("with_vectors", iarg(1)).irregular_saving(encode_svd_method);
  op("eig");
  op("sqrtm");
}

}  // namespace

void declare_nd4j_core_forms(Registry& registry) {
  list_arithmetic({registry});
  list_functions({registry});
  list_logic({registry});
  list_reductions({registry});
  list_arrays({registry});
  list_linear_algebra({registry});
}

}  // namespace ndg::core
