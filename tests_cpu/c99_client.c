/* This file is compiled as strict C99, to check that the header is. */
#include <stdio.h>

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

/* Writes a line such as "x: float32 batch 3" for each input of a graph. */
int list_inputs_in_c99(const char* path, FILE* out) {
  ndg_graph* graph = NULL;
  size_t count = 0;
  ndg_status status = ndg_graph_load(path, NULL, &graph);
  if (status == NDG_OK) status = ndg_graph_value_count(graph, NDG_GRAPH_INPUTS, &count);
  for (size_t i = 0; i < count; ++i) {
    ndg_value_info input = {.size = sizeof input};
    status = ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, i, &input);
    if (status != NDG_OK) break;
    fprintf(out, "%s: %s", input.name, ndg_dtype_name(input.dtype));
    for (int32_t axis = 0; axis < input.rank; ++axis) {
      if (input.size_names[axis] != NULL) {
        fprintf(out, " %s", input.size_names[axis]);
      } else {
        fprintf(out, " %lld", (long long)input.shape[axis]);
      }
    }
    fprintf(out, "\n");
  }
  ndg_graph_release(graph);
  return status;
}
