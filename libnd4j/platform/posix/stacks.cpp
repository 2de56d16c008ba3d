#include "libnd4j/platform/stacks.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <optional>
#include <utility>

#include "libnd4j/platform/posix/posix.h"
#include "libnd4j/platform/thread_hooks.h"

// Calls function(context, left_at) with the stack pointer at `top`. Its frame tells the unwinder where the first stack
// is, so exceptions pass through it. swapcontext would cost a system call each way.
extern "C" void ndgraph_call_on_stack(const void* context, void (*function)(const void*, uintptr_t), uintptr_t top);

#if defined(__APPLE__)
#define NDG_BEGIN_FUNCTION(name) ".private_extern _" name "\n_" name ":\n"
#define NDG_END_FUNCTION(name)
#else
#define NDG_BEGIN_FUNCTION(name) ".globl " name "\n.hidden " name "\n.type " name ", %function\n" name ":\n"
#define NDG_END_FUNCTION(name) ".size " name ", . - " name "\n"
#endif

asm(".text\n.p2align 4\n" NDG_BEGIN_FUNCTION("ndgraph_call_on_stack") ".cfi_startproc"
#if defined(__x86_64__)
    R"(
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rsi, %rax
  movq %rsp, %rsi
  movq %rdx, %rsp
  call *%rax
  leave
  .cfi_def_cfa %rsp, 8
)"
#elif defined(__aarch64__)
    R"(
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov x3, x1
  mov x1, sp
  mov sp, x2
  blr x3
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
)"
#else
#error "ndgraph_call_on_stack is written for x86-64 and AArch64"
#endif
    "ret\n.cfi_endproc\n" NDG_END_FUNCTION("ndgraph_call_on_stack"));

namespace ndg::core {
namespace {

constexpr size_t kProtectedBytes = 256 << 10;

#if defined(MAP_STACK)
constexpr int kForAStack = MAP_STACK;
#else
constexpr int kForAStack = 0;
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kMaySwitch = false;  // A sanitizer keeps its own account of each thread's stack.
#else
constexpr bool kMaySwitch = true;
#endif

struct Position {
  bool is_on_second = false;
  uintptr_t other_top = 0;  // The other stack is free below this address, which is 0 if no call has switched.
};

thread_local Position position;
thread_local std::optional<os::AddressRange> hosts_bounds;

bool hosts_stack_is_large() {
  if (!hosts_bounds) hosts_bounds = os::stack_of_this_thread();
  const os::AddressRange bounds = *hosts_bounds;
  // A coroutine's stack lies outside those bounds, and its size is unknown.
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return here < bounds.high && here >= bounds.low + kEnoughStackBytes;
}

void unmap_stack(void* stack) { munmap(stack, kSecondStackBytes); }

// A thread_local would not do, since another destructor may call the engine after this one has run.
const ThreadKey stack_key(unmap_stack);

uintptr_t top_of_second_stack() {
  void* stack = stack_key.get();
  if (stack == nullptr) {
    stack = mmap(nullptr, kSecondStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | kForAStack, -1, 0);
    if (stack == MAP_FAILED) throw std::bad_alloc();
    if (mprotect(stack, kProtectedBytes, PROT_NONE) != 0 || !stack_key.set(stack)) {
      unmap_stack(stack);
      throw std::bad_alloc();
    }
  }
  return reinterpret_cast<uintptr_t>(stack) + kSecondStackBytes;
}

void run_switched(const void* action, uintptr_t left_at) {
  struct Restore {
    Position outer;
    ~Restore() { position = outer; }
  };
  const Restore restore{std::exchange(position, {!position.is_on_second, left_at})};
  (*static_cast<const std::function<void()>*>(action))();
}

}  // namespace

void on_large_stack(const std::function<void()>& action) {
  const auto [is_on_second, other_top] = position;
  if (!kMaySwitch || is_on_second || (other_top == 0 && hosts_stack_is_large())) return action();
  ndgraph_call_on_stack(&action, run_switched, other_top != 0 ? other_top : top_of_second_stack());
}

void on_hosts_stack(const std::function<void()>& action) {
  if (!position.is_on_second) return action();
  ndgraph_call_on_stack(&action, run_switched, position.other_top);
}

}  // namespace ndg::core
