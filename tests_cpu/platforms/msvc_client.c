/* A program for MSVC's ABI. It uses no C library, since Microsoft's headers are not at hand. */
#include <ndgraph/ndgraph.h>

__declspec(dllimport) void ExitProcess(unsigned status);

int _fltused = 0; /* MSVC's ABI asks for this where a program uses floats. */

static const int64_t kShape[] = {2};
static const int64_t kNumbers[] = {1LL << 40, -3};
static ndg_value* array;
static int64_t copy[2];

void start(void) {
  const int failed = ndg_abi_version() != NDG_ABI_VERSION || ndg_array_create(NDG_INT64, 1, kShape, kNumbers, &array) ||
                     ndg_array_read(array, copy, sizeof copy) || copy[0] != kNumbers[0] || copy[1] != kNumbers[1] ||
                     ndg_array_read(array, copy, 1) != NDG_INVALID_ARGUMENT || ndg_last_error()[0] == '\0';
  ndg_value_release(array);
  ExitProcess(failed ? 1 : 42);
}
