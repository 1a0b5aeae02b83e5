#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "emulator.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr int kMaxThreads = 1024;
constexpr unsigned kMaxSharedBytes = 48 << 10;  // what every vendor grants without being asked

enum class State { unstarted, runnable, at_block_barrier, at_wave_exchange, returned };

struct Thread {
  Fiber fiber;
  State state = State::unstarted;
  Dim3 index{};
  unsigned long long offered = 0;
};

struct Launch {
  const Kernel* kernel;
  void** arguments;
  int thread_count;
  bool reverse;
};

std::mutex launch_mutex;  // shared memory is static, so kernels cannot overlap
Launch current;
Device device;
std::array<Thread, kMaxThreads> threads;
std::array<unsigned long long, kMaxThreads> exchanged;
int running, votes;

void park(State state, unsigned long long offered) {
  Thread& thread = threads[running];
  thread.state = state;
  thread.offered = offered;
  thread.fiber.yield();
}

int block_barrier(bool vote) {
  park(State::at_block_barrier, vote);
  return votes;
}

const unsigned long long* wave_exchange(unsigned long long value) {
  park(State::at_wave_exchange, value);
  return &exchanged[running - running % current.kernel->wave_size];
}

void thread_body() {
  for (;;) {
    current.kernel->run_thread(&device, current.arguments);
    park(State::returned, 0);
  }
}

// Runs one wave until all its lanes have returned or wait for the block.
void run_wave(int first) {
  const int wave_size = current.kernel->wave_size;
  const int lanes = std::min(wave_size, current.thread_count - first);
  for (;;) {
    int exchanging = 0, at_barrier = 0;
    for (int i = 0; i < lanes; ++i) {
      running = first + (current.reverse ? lanes - 1 - i : i);
      Thread& thread = threads[running];
      if (thread.state == State::runnable) {
        device.thread = thread.index;
        thread.fiber.resume();
      }
      exchanging += thread.state == State::at_wave_exchange;
      at_barrier += thread.state == State::at_block_barrier;
    }
    if (!exchanging) return;
    if (at_barrier) throw std::runtime_error("only part of a wave reached a wave operation");
    std::fill_n(&exchanged[first], wave_size, 0);
    for (int i = first; i < first + lanes; ++i) {
      exchanged[i] = threads[i].offered;
      if (threads[i].state == State::at_wave_exchange) threads[i].state = State::runnable;
    }
  }
}

void run_block() {
  for (int i = 0; i < current.thread_count; ++i) {
    if (threads[i].state != State::returned) threads[i].fiber.reset(thread_body);
    threads[i].state = State::runnable;
  }
  const int wave_size = current.kernel->wave_size;
  const int waves = (current.thread_count + wave_size - 1) / wave_size;
  for (bool waiting = true; waiting;) {
    for (int i = 0; i < waves; ++i) run_wave((current.reverse ? waves - 1 - i : i) * wave_size);
    waiting = false;
    votes = 0;
    for (int i = 0; i < current.thread_count; ++i) {
      if (threads[i].state != State::at_block_barrier) continue;
      votes += static_cast<int>(threads[i].offered);
      threads[i].state = State::runnable;
      waiting = true;
    }
  }
}

unsigned long long volume(Dim3 size) { return 1ull * size.x * size.y * size.z; }

Dim3 unravel(unsigned long long index, Dim3 size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

void check_limits(Dim3 grid, Dim3 block, unsigned shared_bytes) {
  if (!volume(grid) || grid.y > 65535 || grid.z > 65535 || 1ull * grid.x * block.x >> 32) {
    throw std::runtime_error("the grid is empty or too large");
  }
  if (!volume(block) || volume(block) > kMaxThreads || block.z > 64) {
    throw std::runtime_error("the block is empty or too large");
  }
  if (shared_bytes > kMaxSharedBytes) throw std::runtime_error("too much shared memory");
}

}  // namespace

bool is_enabled(const char* environment_variable) {
  const char* value = std::getenv(environment_variable);
  return value && *value == '1';
}

void launch(const Kernel& kernel, Dim3 grid, Dim3 block, unsigned shared_bytes, void** arguments) {
  check_limits(grid, block, shared_bytes);
  const std::lock_guard lock(launch_mutex);
  std::vector<unsigned char> shared(shared_bytes);
  current = {&kernel, arguments, int(volume(block)), is_enabled("CUCIM_EMULATOR_REVERSE")};
  device = {{}, {}, block, grid, shared.data(), block_barrier, wave_exchange};
  for (int i = 0; i < current.thread_count; ++i) threads[i].index = unravel(i, block);
  for (unsigned long long i = 0, blocks = volume(grid); i < blocks; ++i) {
    device.block = unravel(current.reverse ? blocks - 1 - i : i, grid);
    std::ranges::fill(shared, 0xCD);  // a GPU does not clear it either
    run_block();
  }
}

}  // namespace emulator
