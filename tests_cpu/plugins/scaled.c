/* A plug-in in plain C: a float32 kernel with a gradient. The tests spoil it by defining these macros. */
#include <ndgraph/ndgraph.h>

#ifndef SLOPE
#define SLOPE 1
#endif
#ifndef SECOND_NAME
#define SECOND_NAME "scaled_again"
#endif
#ifdef VERSION
#undef NDG_ABI_VERSION
#define NDG_ABI_VERSION VERSION
#endif

static ndg_status shapes(void* context, ndg_invocation* call) {
  ndg_array_info x = {.size = sizeof x};
  (void)context;
  if (ndg_invocation_input(call, 0, &x, NULL)) return NDG_CALLBACK_FAILED;
  if (x.dtype != NDG_FLOAT32) return ndg_fail(NDG_INVALID_ARGUMENT, "expected float32");
  return ndg_invocation_declare_output(call, x.dtype, x.rank, x.shape);
}

static ndg_status compute(void* context, ndg_invocation* call) {
  ndg_array_info info = {.size = sizeof info};
  const void* x = NULL;
  void* result = NULL;
  double factor = 0;
  (void)context;
  if (ndg_invocation_input(call, 0, &info, &x) || ndg_invocation_output(call, 0, &info, &result) ||
      ndg_invocation_number(call, "factor", &factor))
    return NDG_CALLBACK_FAILED;
  int64_t count = 1;
  for (int32_t axis = 0; axis < info.rank; ++axis) count *= info.shape[axis];
  for (int64_t i = 0; i < count; ++i) ((float*)result)[i] = ((const float*)x)[i] * (float)factor;
  return NDG_OK;
}

static ndg_status gradient(void* context, ndg_invocation* call) {
  ndg_builder* builder = NULL;
  ndg_call* scale = NULL;
  ndg_symbol symbols[3];
  ndg_symbol result = NDG_NO_SYMBOL;
  double factor = 0;
  (void)context;
  const int failed = ndg_invocation_begin(call, &builder, symbols) || ndg_invocation_number(call, "factor", &factor) ||
                     ndg_call_create("scaled", &scale) || ndg_call_set_number(scale, "factor", factor * SLOPE) ||
                     ndg_builder_call(builder, scale, &symbols[2], 1, &result, NULL) ||
                     ndg_invocation_return(call, builder, &result, 1);
  ndg_call_release(scale);
  ndg_builder_release(builder);
  return failed ? NDG_CALLBACK_FAILED : NDG_OK;
}

static int fails_to_declare(const char* name) {
  const double three = 3;
  ndg_op* op = NULL;
  ndg_value* factor = NULL;
  const int failed = ndg_op_create(name, "factor times x.", &op) || ndg_op_add_input(op, "x", "floating", NULL) ||
                     ndg_array_create(NDG_FLOAT64, 0, NULL, &three, &factor) ||
                     ndg_op_add_attribute(op, "factor", "number", factor, 0) ||
                     ndg_op_set_callback(op, NDG_SHAPES, shapes, NULL) ||
                     ndg_op_set_callback(op, NDG_CPU, compute, NULL) ||
                     ndg_op_set_callback(op, NDG_GRADIENT, gradient, NULL) || ndg_op_register(op, 0);
  ndg_value_release(factor);
  ndg_op_release(op);
  return failed;
}

static ndg_status declare(void) {
  return fails_to_declare("scaled") || fails_to_declare(SECOND_NAME) ? NDG_CALLBACK_FAILED : NDG_OK;
}

NDG_PLUGIN(declare);
