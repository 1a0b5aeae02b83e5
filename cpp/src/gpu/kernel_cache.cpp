#include "gpu/kernel_cache.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace cucim::gpu {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_of(const CacheEntry& entry) {
  for (const auto& [variable, below] :
       {std::pair("CUCIM_KERNEL_CACHE", "."), std::pair("XDG_CACHE_HOME", "anycim/kernels"),
        std::pair("HOME", ".cache/anycim/kernels")}) {
    const fs::path root = environment(variable);
    if (!root.empty()) return root / below / (entry.name_prefix + hash_of(entry.key));
  }
  return std::nullopt;
}

// Its contents are a line with the code's hash, and the code.
CacheEntry kernel_entry(const std::string& key) { return {"", "anycim kernel 1\n", key}; }

}  // namespace

std::string hash_of(const std::string& text) {
  return concat(std::hex, std::hash<std::string>{}(text));
}

std::optional<std::string> CacheEntry::read() const {
  const auto path = path_of(*this);
  if (!path) return std::nullopt;
  const std::string text = concat(std::ifstream(*path, std::ios::binary).rdbuf());
  const std::string head = format_line + key;
  return text.starts_with(head) ? std::optional(text.substr(head.size())) : std::nullopt;
}

void CacheEntry::write(const std::string& contents) const {
  const auto path = path_of(*this);
  if (!path) return;
  std::error_code failed;
  fs::create_directories(path->parent_path(), failed);
  const fs::path draft = concat(path->string(), '.', gettid());
  std::ofstream file(draft, std::ios::binary);
  file << format_line << key << contents;
  file.close();
  if (file) fs::rename(draft, *path, failed);
  fs::remove(draft, failed);
}

std::optional<std::string> find_compiled(const std::string& key) {
  const std::string contents = kernel_entry(key).read().value_or("");
  const std::size_t hash_end = contents.find('\n');
  if (hash_end == contents.npos) return std::nullopt;
  std::string code = contents.substr(hash_end + 1);
  if (contents.substr(0, hash_end) != hash_of(code)) return std::nullopt;
  return code;
}

void store_compiled(const std::string& key, const std::string& code) {
  kernel_entry(key).write(hash_of(code) + '\n' + code);
}

}  // namespace cucim::gpu
