#include "fiber.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

extern "C" {
// Null unless AddressSanitizer is in the process; it must be told when stacks change.
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);

// swapcontext() would do, but its system call makes a kernel ten times slower.
[[gnu::visibility("hidden")]] void switch_stack(void** save, void* load);
}

#if defined(__x86_64__)
constexpr int kFrameWords = 8, kReturnWord = 6;
asm(R"(
  .pushsection .text
switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kFrameWords = 20, kReturnWord = 1;
asm(R"(
  .pushsection .text
  .balign 4
switch_stack:
  stp x29, x30, [sp, #-160]!
  stp x19, x20, [sp, #16]; stp x21, x22, [sp, #32]; stp x23, x24, [sp, #48]
  stp x25, x26, [sp, #64]; stp x27, x28, [sp, #80]; stp d8, d9, [sp, #96]
  stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #16]; ldp x21, x22, [sp, #32]; ldp x23, x24, [sp, #48]
  ldp x25, x26, [sp, #64]; ldp x27, x28, [sp, #80]; ldp d8, d9, [sp, #96]
  ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  ldp x29, x30, [sp], #160
  ret
  .popsection
)");
#else
#error "The emulator runs on x86-64 and AArch64"
#endif

namespace emulator {
namespace {

// One launch runs at a time, so one record of the scheduler's stack is enough.
struct {
  void* stack_pointer;
  const void* stack;
  std::size_t stack_bytes;
  Fiber* resumed;
} scheduler;

void leave_for(void** state, const void* stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(state, stack, bytes);
}

void arrive(void* state, const void** old_stack, std::size_t* old_bytes) {
  if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(state, old_stack, old_bytes);
}

}  // namespace

void Fiber::reset(void (*body)()) {
  if (!stack_) {
    void* pages = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    stack_ = static_cast<char*>(pages);
  }
  // Stacks that all began at a page boundary would fight over the same cache sets.
  static unsigned stagger = 0;
  char* top = stack_ + kStackBytes - 64 * (stagger++ % 61);
  void** frame = reinterpret_cast<void**>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kReturnWord] = reinterpret_cast<void*>(&enter);
  stack_pointer_ = frame;
  body_ = body;
}

void Fiber::enter() {
  arrive(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  scheduler.resumed->body_();
  std::abort();
}

void Fiber::resume() {
  void* state = nullptr;
  scheduler.resumed = this;
  leave_for(&state, stack_, kStackBytes);
  switch_stack(&scheduler.stack_pointer, stack_pointer_);
  arrive(state, nullptr, nullptr);
}

void Fiber::yield() {
  void* state = nullptr;
  leave_for(&state, scheduler.stack, scheduler.stack_bytes);
  switch_stack(&stack_pointer_, scheduler.stack_pointer);
  arrive(state, &scheduler.stack, &scheduler.stack_bytes);
}

}  // namespace emulator
