#include "gpu/kernel_cache.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace cucim::gpu {
namespace {

namespace fs = std::filesystem;

// An entry is this line, the key, a line with the code's hash, and the code.
constexpr const char* kFormatLine = "anycim kernel 1\n";

std::string hash_of(const std::string& text) {
  return concat(std::hex, std::hash<std::string>{}(text));
}

std::optional<fs::path> entry_for(const std::string& key) {
  for (const auto& [variable, below] :
       {std::pair("CUCIM_KERNEL_CACHE", "."), std::pair("XDG_CACHE_HOME", "anycim/kernels"),
        std::pair("HOME", ".cache/anycim/kernels")}) {
    const fs::path root = environment(variable);
    if (!root.empty()) return root / below / hash_of(key);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_compiled(const std::string& key) {
  const auto path = entry_for(key);
  if (!path) return std::nullopt;
  const std::string entry = concat(std::ifstream(*path, std::ios::binary).rdbuf());
  const std::string head = kFormatLine + key;
  const std::size_t hash_end = entry.find('\n', head.size());
  if (!entry.starts_with(head) || hash_end == entry.npos) return std::nullopt;
  std::string code = entry.substr(hash_end + 1);
  if (entry.substr(head.size(), hash_end - head.size()) != hash_of(code)) return std::nullopt;
  return code;
}

void store_compiled(const std::string& key, const std::string& code) {
  const auto path = entry_for(key);
  if (!path) return;
  std::error_code failed;
  fs::create_directories(path->parent_path(), failed);
  const fs::path draft = concat(path->string(), '.', gettid());
  std::ofstream file(draft, std::ios::binary);
  file << kFormatLine << key << hash_of(code) << '\n' << code;
  file.close();
  if (file) fs::rename(draft, *path, failed);
  fs::remove(draft, failed);
}

}  // namespace cucim::gpu
