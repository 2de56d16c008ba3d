#pragma once

namespace ndg::core {

// Runs `work` in this process's memory but with a copy of its signal handlers, so that any which `work` installs never
// see the host's signals. If the system refuses that, `work` is not run. `work` must not throw or leave threads behind.
void run_with_own_signal_handlers(void (*work)());

}  // namespace ndg::core
