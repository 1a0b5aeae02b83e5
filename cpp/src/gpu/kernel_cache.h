// Compiled kernels on disk, and what is kept beside them. The folder may be absent, read-only or
// damaged.
#pragma once

#include <optional>
#include <string>

namespace cucim::gpu {

// A file that holds `format_line`, then `key`, then the contents. `key` is all that those depend
// on, and the file is used only if both are equal.
struct CacheEntry {
  std::string name_prefix, format_line, key;

  std::optional<std::string> read() const;
  void write(const std::string& contents) const;
};

std::string hash_of(const std::string& text);

std::optional<std::string> find_compiled(const std::string& key);
void store_compiled(const std::string& key, const std::string& code);

}  // namespace cucim::gpu
