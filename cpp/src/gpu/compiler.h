#pragma once

#include <string>
#include <vector>

#include "gpu/library.h"

namespace cucim::gpu {

// NVRTC or hipRTC, whose functions differ only in their names.
class Compiler {
 public:
  // The functions are called `prefix`CreateProgram, `prefix`Get`code_name`, and so on.
  Compiler(Library library, const std::string& prefix, const std::string& code_name);

  const Library& library() const { return library_; }
  std::string version() const;
  // Differs between any two toolkits. The version does not: hipRTC reports the same in many.
  std::string fingerprint() const;

  // Gives the device's machine code. Throws GpuError with the compiler's messages.
  std::string compile(const std::string& source, const std::vector<std::string>& options) const;

 private:
  using Program = void*;

  Library library_;
  int (*version_)(int* major, int* minor);
  int (*create_)(Program*, const char* source, const char* name, int, const char**, const char**);
  int (*compile_)(Program, int option_count, const char** options);
  int (*log_size_)(Program, std::size_t*);
  int (*log_)(Program, char*);
  int (*code_size_)(Program, std::size_t*);
  int (*code_)(Program, char*);
  int (*destroy_)(Program*);
};

}  // namespace cucim::gpu
