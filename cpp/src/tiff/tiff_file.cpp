#include "cucim/tiff/tiff_file.h"

#include <algorithm>
#include <set>

#include "cucim/error.h"
#include "cucim/limits.h"
#include "support/text.h"
#include "tiff/values.h"

namespace cucim::tiff {
namespace {

constexpr unsigned kClassicVersion = 42, kBigVersion = 43;

struct Header {
  std::array<std::uint8_t, 16> bytes{};

  explicit Header(const Source& source) {
    source.read(0, MutableBytes(bytes).first(std::min<std::uint64_t>(bytes.size(), source.size())));
  }
  bool big_endian() const { return bytes[0] == 'M'; }
  std::uint64_t number(unsigned at, unsigned width) const {
    return load(&bytes[at], width, big_endian());
  }
  std::uint64_t version() const { return number(2, 2); }
};

}  // namespace

bool File::recognises(const Source& source) {
  const Header header(source);
  return (header.bytes[0] == 'I' || header.bytes[0] == 'M') && header.bytes[0] == header.bytes[1] &&
         (header.version() == kClassicVersion || header.version() == kBigVersion);
}

File::File(std::shared_ptr<const Source> source) : source_(std::move(source)) {
  if (source_->size() == 0) throw FormatError(source_->name() + ": the file is empty");
  if (!recognises(*source_)) throw FormatError(source_->name() + ": not a TIFF file");
  const Header header(*source_);
  big_endian_ = header.big_endian();
  std::uint64_t first = header.number(4, 4);
  if (header.version() == kBigVersion) {
    variant_ = Variant::big;
    first = header.number(8, 8);
  } else if (!big_endian_ && starts_ndpi_directory(header.number(4, 8))) {
    variant_ = Variant::ndpi;
    first = header.number(4, 8);
  }
  directories_ = read_chains({first});
  if (directories_.empty()) throw FormatError(source_->name() + ": the TIFF file holds no image");
}

bool File::starts_ndpi_directory(std::uint64_t offset) const {
  try {
    return read_directory(offset, Variant::ndpi).has(Tag::ndpi_version);
  } catch (const FormatError&) {
    return false;
  }
}

std::vector<Directory> File::sub_directories(const Directory& parent) const {
  return read_chains(parent.integers(Tag::sub_directories));
}

std::vector<Directory> File::read_chains(const std::vector<std::uint64_t>& starts) const {
  std::vector<Directory> found;
  std::set<std::uint64_t> seen;
  std::uint64_t tags = 0;
  for (std::uint64_t offset : starts) {
    // Writers both list sub-directories and chain them, so one chain may run into another.
    std::set<std::uint64_t> in_chain;
    for (; offset != 0; offset = found.back().next_) {
      if (!in_chain.insert(offset).second) {
        throw FormatError(source_->name() + ": the TIFF directories form a cycle");
      }
      if (!seen.insert(offset).second) break;
      found.push_back(read_directory(offset, variant_));
      tags += found.back().entries_->size();
      if (found.size() > limits::kDirectories || tags > limits::kTagsInFile) {
        throw FormatError(concat(source_->name(), ": more than the limit of ", limits::kDirectories,
                                 " TIFF directories or ", limits::kTagsInFile, " tags"));
      }
    }
  }
  return found;
}

Directory File::read_directory(std::uint64_t offset, Variant variant) const {
  const auto fail = [&](const auto&... why) {
    return FormatError(concat(source_->name(), ": the TIFF directory at byte ", offset, why...));
  };
  const auto fetch = [&](std::uint64_t at, std::uint64_t count) {
    if (!source_->holds(at, count)) throw fail(" lies beyond the end; is the file cut short?");
    std::vector<std::uint8_t> bytes(count);
    source_->read(at, bytes);
    return bytes;
  };
  const unsigned count_bytes = variant == Variant::big ? 8 : 2;
  const unsigned field_bytes = variant == Variant::big ? 8 : 4;
  const unsigned link_bytes = variant == Variant::classic ? 4 : 8;
  const unsigned entry_bytes = 4 + 2 * field_bytes;

  const std::uint64_t count = load(fetch(offset, count_bytes).data(), count_bytes, big_endian_);
  if (count > limits::kTagsInDirectory) {
    throw fail(" has ", count, " tags; the limit is ", limits::kTagsInDirectory);
  }
  const std::uint64_t link_at = count * entry_bytes, high_halves_at = link_at + link_bytes;
  const auto table = fetch(offset + count_bytes, high_halves_at);
  const bool has_high_halves = variant == Variant::ndpi && source_->size() >> 32;
  const auto high_halves =
      fetch(offset + count_bytes + high_halves_at, has_high_halves * 4 * count);

  auto entries = std::make_shared<std::map<Tag, Directory::Entry>>();
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint8_t* stored = &table[i * entry_bytes];
    Directory::Entry entry{std::uint16_t(load(stored + 2, 2, big_endian_)),
                           load(stored + 4, field_bytes, big_endian_),
                           std::nullopt,
                           {}};
    const unsigned width = bytes_of_type(entry.type);
    if (width == 0) continue;  // the specification asks readers to skip types they do not know
    std::copy_n(stored + 4 + field_bytes, field_bytes, entry.field.begin());
    if (has_high_halves) std::copy_n(&high_halves[4 * i], 4, entry.field.begin() + 4);
    if (entry.count > field_bytes / width) {
      entry.offset = load(entry.field.data(), link_bytes, big_endian_);
    } else if (has_high_halves && entry.type == kLong) {
      entry.type = kLong8;
    }
    entries->emplace(Tag(load(stored, 2, big_endian_)), entry);
  }

  Directory directory;
  directory.source_ = source_;
  directory.offset_ = offset;
  directory.next_ = load(&table[link_at], link_bytes, big_endian_);
  directory.big_endian_ = big_endian_;
  directory.entries_ = std::move(entries);
  return directory;
}

}  // namespace cucim::tiff
