/* Classifies a point. Usage: moons_c examples/moons.fb */
#include <ndgraph/ndgraph.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const float point[] = {1, -0.5F};
  const int64_t shape[] = {1, 2};
  const char* output = "moon";
  ndg_graph* graph = NULL;
  ndg_value *points = NULL, *result = NULL;
  ndg_list *feeds = NULL, *results = NULL;
  ndg_value_info input = {.size = sizeof input};
  int64_t moon = 0;

  const int failed = ndg_graph_load(argc > 1 ? argv[1] : NULL, NULL, &graph) ||
                     ndg_graph_value_info(graph, NDG_GRAPH_INPUTS, 0, &input) ||
                     ndg_array_create(NDG_FLOAT32, 2, shape, point, &points) || ndg_list_create(&feeds) ||
                     ndg_list_append(feeds, input.name, points) || ndg_graph_run(graph, feeds, &output, 1, &results) ||
                     ndg_list_get(results, 0, NULL, &result) || ndg_array_read(result, &moon, sizeof moon);
  if (failed) {
    fprintf(stderr, "%s\n", ndg_last_error());
  } else {
    printf("moon %d\n", (int)moon);
  }

  ndg_value_release(result);
  ndg_value_release(points);
  ndg_list_release(results);
  ndg_list_release(feeds);
  ndg_graph_release(graph);
  return failed;
}
