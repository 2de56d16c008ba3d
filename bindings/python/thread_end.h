#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* If the thread is ended inside `action`, it sleeps until the process ends. */
void call_or_sleep_if_ended(void (*action)(void*), void* context);

#ifdef __cplusplus
}
#endif
