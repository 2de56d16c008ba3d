/* It is compiled as strict C99, to keep the header so. */
#include "ndgraph/ndgraph.h"

int add_in_c99(const float* x, const float* y, int64_t count, float* sum) {
  ndg_value* left = NULL;
  ndg_value* right = NULL;
  ndg_value* result = NULL;
  ndg_call* call = NULL;
  ndg_list* results = NULL;
  ndg_status status = ndg_array_create(NDG_FLOAT32, 1, &count, x, &left);
  if (status == NDG_OK) status = ndg_array_create(NDG_FLOAT32, 1, &count, y, &right);
  if (status == NDG_OK) status = ndg_call_create("add", &call);
  if (status == NDG_OK) status = ndg_call_add_input(call, left);
  if (status == NDG_OK) status = ndg_call_add_input(call, right);
  if (status == NDG_OK) status = ndg_call_run(call, NULL, &results);
  if (status == NDG_OK) status = ndg_list_get(results, 0, NULL, &result);
  if (status == NDG_OK) status = ndg_array_read(result, sum, (size_t)count * sizeof *sum);
  ndg_value_release(left);
  ndg_value_release(right);
  ndg_value_release(result);
  ndg_call_release(call);
  ndg_list_release(results);
  return status;
}
