#pragma once

#include <algorithm>
#include <vector>

#include "cucim/error.h"
#include "cucim/io/source.h"

namespace cucim {

class MemorySource final : public Source {
 public:
  explicit MemorySource(Bytes bytes) : bytes_(bytes.begin(), bytes.end()) {}

  std::string name() const override { return "memory"; }
  std::uint64_t size() const override { return bytes_.size(); }
  std::string identity() const override { return name(); }

  void read(std::uint64_t offset, MutableBytes out) const override {
    if (!holds(offset, out.size())) throw ReadError("the file ends");
    std::copy_n(bytes_.begin() + offset, out.size(), out.begin());
  }

 private:
  std::vector<std::uint8_t> bytes_;
};

}  // namespace cucim
