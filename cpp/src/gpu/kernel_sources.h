#pragma once

#include <map>
#include <string>
#include <string_view>

namespace cucim::gpu {

// The text of every file in cpp/kernels, by its path from there.
std::map<std::string, std::string_view> kernel_files();

// The prelude and `name`.cu as one text, with each header that it includes put in once.
std::string kernel_source(const std::string& name);

}  // namespace cucim::gpu
