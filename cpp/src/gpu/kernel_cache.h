// Compiled kernels on disk. The cache only saves time: it may be absent, read-only or damaged.
#pragma once

#include <optional>
#include <string>

namespace cucim::gpu {

// `key` is all that the code depends on. An entry is used only if its whole key is equal.
std::optional<std::string> find_compiled(const std::string& key);
void store_compiled(const std::string& key, const std::string& code);

}  // namespace cucim::gpu
