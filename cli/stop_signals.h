#pragma once

#include <atomic>
#include <csignal>

namespace ndg::cli {

// Defers the signals that ask a program to end, so that the program can save its work first. A second signal ends it at
// once.
class StopSignals {
 public:
#if defined(_WIN32)
  // Windows puts the default handler back before it calls this one.
  StopSignals() {
    for (const int number : {SIGINT, SIGBREAK}) std::signal(number, [](int which) { arrived = which; });
  }
#else
  // A reader of the output that goes away must not end the work either.
  StopSignals() {
    std::signal(SIGPIPE, SIG_IGN);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      // A signal that is ignored, as under nohup, stays ignored.
      if (action.sa_handler == SIG_IGN) continue;
      action.sa_handler = [](int which) { arrived = which; };
      action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
      sigaction(number, &action, nullptr);
    }
  }
#endif

  static bool caught() { return arrived != 0; }

  // Ends the program by the signal that was caught, if one was, so that its parent learns the cause.
  static void pass_on() {
    if (caught()) std::raise(arrived);
  }

 private:
  static inline std::atomic<int> arrived = 0;
};

}  // namespace ndg::cli
