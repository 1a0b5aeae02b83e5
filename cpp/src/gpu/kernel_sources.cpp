#include "gpu/kernel_sources.h"

#include <algorithm>

#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr std::string_view kInclude = "#include \"";

// A file leaves `unused` as it is put in. The #line marks keep the compiler's messages right.
std::string expand_includes(const std::string& path,
                            std::map<std::string, std::string_view>& unused) {
  const auto file = unused.extract(path);
  if (!file) return {};
  const auto mark = [&](int number) { return concat("#line ", number, " \"", path, "\"\n"); };
  std::istringstream lines{std::string(file.mapped())};
  std::string text = mark(1), line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (line.starts_with(kInclude)) {
      const std::string header = line.substr(kInclude.size(), line.rfind('"') - kInclude.size());
      text += expand_includes(header, unused) + mark(number + 1);
    } else {
      text += (line == "#pragma once" ? "" : line) + '\n';
    }
  }
  return text;
}

}  // namespace

std::string kernel_source(const std::string& name) {
  auto files = kernel_files();
  const auto kernel = std::ranges::find_if(
      files, [&](const auto& file) { return file.first.ends_with('/' + name + ".cu"); });
  if (kernel == files.end()) throw std::logic_error("there is no kernel " + name);
  const std::string path = kernel->first, prelude = expand_includes("prelude.cuh", files);
  return prelude + expand_includes(path, files);
}

}  // namespace cucim::gpu
