#pragma once

#include <cstddef>

namespace emulator {

// A stack of its own that runs until it yields. Each emulated GPU thread is one.
class Fiber {
 public:
  // Makes the next resume() run `body` from its start. `body` must never return.
  void reset(void (*body)());
  void resume();
  void yield();

 private:
  [[noreturn]] static void enter();

  static constexpr std::size_t kStackBytes = 256 << 10;
  char* stack_ = nullptr;
  void* stack_pointer_ = nullptr;
  void (*body_)() = nullptr;
};

}  // namespace emulator
