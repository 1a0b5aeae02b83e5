// What a program can ask about the machine's GPUs. Nothing touches a driver until it is called.
#pragma once

#include <string>
#include <vector>

namespace cucim::gpu {

enum class Vendor { nvidia, amd };

// A GPU by its ordinal, or the host.
struct Device {
  static constexpr int kHost = -1;

  int ordinal = kHost;
  bool is_gpu() const { return ordinal != kHost; }
};

struct Machine {
  Vendor vendor;
  std::string runtime_version, runtime_library;
  std::string compiler_version, compiler_library;
  std::vector<std::string> device_names;
};

// Folders of Python packages, which may hold the vendors' libraries. Set them before first use.
void set_package_folders(std::vector<std::string> folders);

// Each of these throws GpuError, saying what is missing and how to get it, if no GPU is usable.
Machine describe_machine();
Vendor vendor();
Device current_device();
Device device_of(const void* memory);

// False for host memory, and where there is no GPU.
bool is_on_gpu(const void* memory);

}  // namespace cucim::gpu
