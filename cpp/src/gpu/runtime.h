// The few calls that we make to a GPU, for either vendor. The core links no GPU library.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cucim/gpu/gpu.h"
#include "gpu/compiler.h"

namespace cucim::gpu {

using Stream = struct OpaqueStream*;
using Function = struct OpaqueFunction*;

struct LaunchShape {
  unsigned blocks_x, blocks_y, threads_x, threads_y;
};

// CUDA's driver API and HIP's runtime API give most calls the same signature. Those are made here,
// through a table of names; a subclass supplies the rest. Failures throw GpuError.
class Runtime {
 public:
  // The vendor's whose GPU is present, unless CUCIM_GPU_RUNTIME says `cuda` or `hip`.
  static Runtime& get();
  // Whether this process was forked from one that had used the GPU, and so cannot.
  static bool is_inherited();

  virtual ~Runtime() = default;

  Vendor vendor() const { return vendor_; }
  const Library& library() const { return library_; }
  virtual const Compiler& compiler() const = 0;
  virtual std::string version() const = 0;

  int device_count() const;
  std::string device_name(int device) const;
  int device_of(const void* memory) const;
  bool is_device_memory(const void* memory) const;
  virtual int current_device() const = 0;
  virtual std::string architecture(int device) const = 0;
  virtual std::vector<std::string> compile_options(int device) const = 0;

  // Makes `device` the calling thread's. What this returns, given to leave(), undoes it.
  virtual int enter(int device) const = 0;
  virtual void leave(int token) const noexcept = 0;

  // These work on the calling thread's device.
  void* allocate(std::size_t bytes) const;
  void* allocate_pinned(std::size_t bytes) const;  // kernels can use it at the same address
  Stream create_stream() const;
  void upload(void* device, const void* host, std::size_t bytes, Stream stream) const;
  void download(void* host, const void* device, std::size_t bytes, Stream stream) const;
  Function load(const std::string& code, const std::string& name) const;
  void launch(Function kernel, LaunchShape shape, void** arguments, Stream stream) const;
  void synchronize(Stream stream) const;
  void synchronize_device() const;
  void free(void* memory) const noexcept { succeeded(free_(memory)); }
  void free_pinned(void* memory) const noexcept { succeeded(free_pinned_(memory)); }
  void destroy(Stream stream) const noexcept { succeeded(destroy_stream_(stream)); }

  // HIP keeps a thread's last failure until it is read, and PyTorch would take it for its own.
  virtual void forget_failure() const noexcept {}

 protected:
  Runtime(Vendor vendor, Library library);

  // Throws unless the driver starts and sees a device. `cure` says what to try.
  void start(const std::string& cure) const;
  // Every call's status goes through one of these two.
  void check(int status, const char* action) const;
  bool succeeded(int status) const noexcept;

 private:
  std::string describe(int status) const;

  Vendor vendor_;
  Library library_;
  int (*initialise_)(unsigned);
  int (*error_text_)(int, const char**);
  int (*device_count_)(int*);
  int (*device_name_)(char*, int, int);
  int (*pointer_attribute_)(void*, int, const void*);
  int (*allocate_)(void**, std::size_t);
  int (*allocate_pinned_)(void**, std::size_t, unsigned);
  int (*free_)(void*);
  int (*free_pinned_)(void*);
  int (*create_stream_)(Stream*, unsigned, int);
  int (*destroy_stream_)(Stream);
  int (*upload_)(void*, const void*, std::size_t, Stream);
  int (*download_)(void*, const void*, std::size_t, Stream);
  int (*load_module_)(void**, const void*);
  int (*find_function_)(Function*, void*, const char*);
  int (*launch_)(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                 Stream, void**, void**);
  int (*synchronize_stream_)(Stream);
  int (*synchronize_device_)();
};

std::unique_ptr<Runtime> open_cuda();
std::unique_ptr<Runtime> open_hip();

// Makes a device the calling thread's for a scope, and gives the caller's own back afterwards.
class DeviceScope {
 public:
  DeviceScope(const Runtime& runtime, int device)
      : runtime_(runtime), token_(runtime.enter(device)) {}
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() { runtime_.leave(token_); }

 private:
  const Runtime& runtime_;
  int token_;
};

}  // namespace cucim::gpu
