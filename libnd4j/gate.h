// Every call into the engine passes a gate. A fork shuts it, and waits until each other thread has left or has paused
// between two steps. So the child finds no lock held and nothing half changed, here or in oneDNN and OpenBLAS.
//
// The thread that forks may hold a lock of the host's, such as Python's GIL. So the host's code always runs outside the
// gate, and a mutex is never held across it or across a pause: a Turn serves for that.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace ndg::core {

// Runs a call from the host, on a stack that is large enough. Throws std::bad_alloc if there is no such stack.
void inside_engine(const std::function<void()>& action);
// Runs the host's code, or a wait that may be long, in the course of such a call.
void outside_engine(const std::function<void()>& action);

// Wraps an object of the host's whose destructor runs the host's code. The object is destroyed only once the thread is
// outside the gate.
std::shared_ptr<void> dropped_outside(std::shared_ptr<void> owned);

// Waits while the gate is shut. Returns false at once if the thread has an Unpaused object.
bool pause_if_asked();

// While an Unpaused lives, this thread neither pauses nor polls the host, and so may run steps under a mutex.
class Unpaused {
 public:
  Unpaused();
  ~Unpaused();
  Unpaused(const Unpaused&) = delete;
  Unpaused& operator=(const Unpaused&) = delete;
};

// A ShutGate keeps the gate shut while it lives.
class ShutGate {
 public:
  explicit ShutGate(std::chrono::milliseconds timeout);
  ~ShutGate();
  ShutGate(const ShutGate&) = delete;
  ShutGate& operator=(const ShutGate&) = delete;

  // Returns false if another thread was still at work at the timeout.
  bool is_alone() const { return is_alone_; }

 private:
  bool is_alone_;
};

// The fork handlers that were registered last run first. So call this after loading a library that has its own.
void shut_gate_first_at_fork();

}  // namespace ndg::core
