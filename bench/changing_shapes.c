/* Prints the resident MiB after each fifth of 100,000 runs. scaling.py builds it, and gives it the graph. */
#include <ndgraph/ndgraph.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RunsInFifth = 20000, LongestAxis = 47, Width = 8 };

static void print_resident(void) {
  FILE* status = fopen("/proc/self/status", "re");
  char line[256];
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "VmRSS:", 6) == 0) printf("%ld ", strtol(line + 6, NULL, 10) / 1024);
  }
  fclose(status);
}

static int fails_to_run(const ndg_graph* graph) {
  static const float zeros[LongestAxis * LongestAxis * Width];
  const int64_t shape[] = {1 + lrand48() % LongestAxis, 1 + lrand48() % LongestAxis, Width};
  ndg_value* x = NULL;
  ndg_list *feeds = NULL, *results = NULL;
  const int failed = ndg_array_create(NDG_FLOAT32, 3, shape, zeros, &x) || ndg_list_create(&feeds) ||
                     ndg_list_append(feeds, "x", x) || ndg_graph_run(graph, feeds, NULL, 0, &results);
  ndg_value_release(x);
  ndg_list_release(feeds);
  ndg_list_release(results);
  return failed;
}

int main(int argc, char** argv) {
  ndg_graph* graph = NULL;
  int failed = ndg_graph_load(argc > 1 ? argv[1] : NULL, NULL, &graph);
  for (int run = 1; run <= 5 * RunsInFifth && !failed; ++run) {
    failed = fails_to_run(graph);
    if (run % RunsInFifth == 0) print_resident();
  }
  if (failed) fprintf(stderr, "%s\n", ndg_last_error());
  ndg_graph_release(graph);
  return failed;
}
