/* This is C, so that the handler is reached by a jump. A C++ handler would need the C library's unwinder to be the one
 * that we bundle. */
#include "bindings/python/thread_end.h"

#if defined(_WIN32)
/* Windows ends a thread without unwinding its stack, so no destructor runs. */
void call_or_sleep_if_ended(void (*action)(void*), void* context) { action(context); }
#else
#include <pthread.h>
#include <unistd.h>

static void sleep_for_ever(void* unused) {
  (void)unused;
  for (;;) pause();
}

void call_or_sleep_if_ended(void (*action)(void*), void* context) {
  pthread_cleanup_push(sleep_for_ever, NULL);
  action(context);
  pthread_cleanup_pop(0);
}
#endif
