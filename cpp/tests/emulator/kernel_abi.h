// What the emulator and a compiled kernel know of each other.
#pragma once

namespace emulator {

struct Dim3 {
  unsigned x, y, z;
};

// The running GPU thread's view of the device.
struct Device {
  Dim3 thread, block, block_size, grid_size;
  void* dynamic_shared;
  // Waits for the block, and counts its true votes.
  int (*block_barrier)(bool vote);
  // Waits for the wave, and gives each lane's value. Lanes that have returned give zero.
  const unsigned long long* (*wave_exchange)(unsigned long long value);
};

constexpr int kMaxArguments = 64;

struct Kernel {
  void (*run_thread)(const Device* device, void** arguments);
  int wave_size;
  int argument_count;
  unsigned argument_bytes[kMaxArguments];
};

}  // namespace emulator
