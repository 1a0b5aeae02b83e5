#include <algorithm>

#include "cucim/error.h"
#include "cucim/limits.h"
#include "cucim/tiff/tiff_file.h"
#include "support/text.h"
#include "tiff/values.h"

namespace cucim::tiff {

std::vector<std::uint8_t> Directory::stored_values(Tag tag, std::uint64_t first,
                                                   std::uint64_t count) const {
  if (count == 0) return {};
  const auto fail = [&](const auto&... why) {
    return FormatError(concat(source_->name(), ": TIFF tag ", int(tag), ' ', why...));
  };
  if (first + count > this->count(tag)) {
    throw fail("has ", this->count(tag), " values where ", first + count, " are needed");
  }
  const Entry& entry = entries_->at(tag);
  const unsigned width = bytes_of_type(entry.type);
  if (entry.count > limits::kTagBytes / width) {
    throw fail("is larger than the limit of ", limits::kTagBytes, " bytes");
  }
  if (entry.offset && !source_->holds(*entry.offset, entry.count * width)) {
    throw fail("lies beyond the end of the file");
  }
  std::vector<std::uint8_t> values(count * width);
  if (entry.offset) {
    source_->read(*entry.offset + first * width, values);
  } else {
    std::copy_n(entry.field.begin() + first * width, values.size(), values.begin());
  }
  return values;
}

std::vector<std::uint64_t> Directory::integers(Tag tag, std::uint64_t first,
                                               std::uint64_t count) const {
  const std::vector<std::uint8_t> stored = stored_values(tag, first, count);
  std::vector<std::uint64_t> values(count);
  const unsigned width = count ? unsigned(stored.size() / count) : 0;
  for (std::uint64_t i = 0; i < count; ++i)
    values[i] = load(&stored[i * width], width, big_endian_);
  return values;
}

std::optional<std::uint64_t> Directory::integer(Tag tag) const {
  if (count(tag) == 0) return std::nullopt;
  return integers(tag, 0, 1).front();
}

std::optional<double> Directory::real(Tag tag) const {
  if (count(tag) == 0) return std::nullopt;
  const std::vector<std::uint8_t> stored = stored_values(tag, 0, 1);
  const auto word = [&](int index) {
    return std::uint32_t(load(&stored[4 * index], 4, big_endian_));
  };
  switch (entries_->at(tag).type) {
    case kRational:
      return word(1) ? std::optional(double(word(0)) / word(1)) : std::nullopt;
    case kSignedRational:
      return word(1) ? std::optional(double(int(word(0))) / int(word(1))) : std::nullopt;
    case kFloat:
      return std::bit_cast<float>(word(0));
    case kDouble:
      return std::bit_cast<double>(*integer(tag));
    default:
      return double(*integer(tag));
  }
}

std::vector<std::uint8_t> Directory::bytes(Tag tag) const {
  return stored_values(tag, 0, count(tag));
}

std::string Directory::text(Tag tag) const {
  const std::vector<std::uint8_t> stored = bytes(tag);
  const std::string_view letters(reinterpret_cast<const char*>(stored.data()), stored.size());
  return std::string(letters.substr(0, letters.find('\0')));
}

}  // namespace cucim::tiff
