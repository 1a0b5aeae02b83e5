#include "gpu/compiler.h"

#include "cucim/error.h"
#include "support/text.h"

namespace cucim::gpu {

Compiler::Compiler(Library library, const std::string& prefix, const std::string& code_name)
    : library_(std::move(library)) {
  library_.bind(version_, prefix + "Version");
  library_.bind(create_, prefix + "CreateProgram");
  library_.bind(compile_, prefix + "CompileProgram");
  library_.bind(log_size_, prefix + "GetProgramLogSize");
  library_.bind(log_, prefix + "GetProgramLog");
  library_.bind(code_size_, prefix + "Get" + code_name + "Size");
  library_.bind(code_, prefix + "Get" + code_name);
  library_.bind(destroy_, prefix + "DestroyProgram");
}

std::string Compiler::version() const {
  int major = 0, minor = 0;
  version_(&major, &minor);
  return concat(major, '.', minor);
}

std::string Compiler::fingerprint() const {
  std::error_code gone;
  return concat(version(), ' ', library_.path().string(), ' ', file_size(library_.path(), gone));
}

std::string Compiler::compile(const std::string& source,
                              const std::vector<std::string>& options) const {
  Program program = nullptr;
  const auto fetch = [&](auto size_of, auto copy) {
    std::size_t size = 0;
    if (size_of(program, &size) != 0) return std::string();
    std::string content(size, '\0');
    return copy(program, content.data()) == 0 ? content : std::string();
  };
  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());

  int status = create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  std::string code, log;
  if (status == 0) {
    status = compile_(program, int(arguments.size()), arguments.data());
    if (status == 0) code = fetch(code_size_, code_);
    if (code.empty()) log = fetch(log_size_, log_);
    destroy_(&program);
  }
  if (code.empty()) {
    throw GpuError(concat(library_.path().string(), " cannot compile for this GPU (error ", status,
                          "): ", log.c_str()));
  }
  return code;
}

}  // namespace cucim::gpu
