#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <stdexcept>

#include "emulator.h"

namespace emulator {
namespace {

namespace fs = std::filesystem;

const fs::path kHeaders = EMULATOR_SOURCE_DIR;
const fs::path kCache = EMULATOR_CACHE_DIR;

std::string read_text(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string compile_command(int wave_size) {
  const char* checks = is_enabled("CUCIM_EMULATOR_SANITIZE") ? EMULATOR_SANITIZERS : "alignment";
  return std::string(EMULATOR_COMPILER) +
         " -std=c++17 -Og -shared -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing"
         " -ffp-contract=off -Wall -Werror -Wno-unknown-pragmas -Wno-unused-function"
         " -fno-sanitize-recover=all -fsanitize=" +
         checks + " -DCUCIM_EMULATED_WAVE_SIZE=" + std::to_string(wave_size) + " -include '" +
         (kHeaders / "device_api.h").string() + "'";
}

// Builds under a private name and renames, because test processes share the cache.
void build(const std::string& command, const std::string& program, const fs::path& library) {
  fs::create_directories(kCache);
  const std::string stem = library.string() + "." + std::to_string(getpid());
  std::ofstream(stem + ".cpp") << program;
  const int status = std::system(("env -u LD_PRELOAD " + command + " '" + stem + ".cpp' -o '" +
                                  stem + ".so' 2>'" + stem + ".log'")
                                     .c_str());
  const std::string log = read_text(stem + ".log");
  fs::remove(stem + ".log");
  if (status != 0) throw std::runtime_error(log);
  fs::remove(stem + ".cpp");
  fs::rename(stem + ".so", library);
}

}  // namespace

const Kernel& compile(const std::string& source, const std::string& name, int wave_size) {
  static std::mutex mutex;
  static const std::string headers =
      read_text(kHeaders / "device_api.h") + read_text(kHeaders / "kernel_abi.h");
  const std::lock_guard lock(mutex);
  const std::string command = compile_command(wave_size);
  const std::string program = source +
                              "\nextern \"C\" [[gnu::visibility(\"default\")]] const "
                              "emulator::Kernel emulated_kernel = emulator::describe<&" +
                              name + " >(&" + name + ");\n";
  const fs::path library =
      kCache / (std::to_string(std::hash<std::string>{}(command + headers + program)) + ".so");
  if (!fs::exists(library)) build(command, program, library);
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (!handle) throw std::runtime_error(dlerror());
  return *static_cast<const Kernel*>(dlsym(handle, "emulated_kernel"));
}

}  // namespace emulator
