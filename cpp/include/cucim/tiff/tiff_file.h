// The TIFF and BigTIFF container: directories and their tags, with no notion of pixels.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cucim/io/source.h"

namespace cucim::tiff {

enum class Tag : std::uint16_t {
  subfile_type = 254,
  width = 256,
  height = 257,
  bits_per_sample = 258,
  compression = 259,
  photometric = 262,
  fill_order = 266,
  description = 270,
  make = 271,
  strip_offsets = 273,
  samples_per_pixel = 277,
  rows_per_strip = 278,
  strip_byte_counts = 279,
  x_resolution = 282,
  planar_configuration = 284,
  resolution_unit = 296,
  predictor = 317,
  colour_map = 320,
  tile_width = 322,
  tile_height = 323,
  tile_offsets = 324,
  tile_byte_counts = 325,
  sub_directories = 330,
  sample_format = 339,
  jpeg_tables = 347,
  ycbcr_subsampling = 530,
  image_depth = 32997,
  tile_depth = 32998,
  ndpi_version = 65420,
  ndpi_restart_offsets = 65426,
};

// Values are read when they are asked for. An absent tag has none; a damaged one throws
// FormatError.
class Directory {
 public:
  bool has(Tag tag) const { return entries_->contains(tag); }
  std::uint64_t count(Tag tag) const { return has(tag) ? entries_->at(tag).count : 0; }

  std::optional<std::uint64_t> integer(Tag tag) const;
  std::optional<double> real(Tag tag) const;
  std::vector<std::uint64_t> integers(Tag tag) const { return integers(tag, 0, count(tag)); }
  std::vector<std::uint64_t> integers(Tag tag, std::uint64_t first, std::uint64_t count) const;
  std::vector<std::uint8_t> bytes(Tag tag) const;
  // Up to the first NUL, in whatever encoding the writer used.
  std::string text(Tag tag) const;

  const std::shared_ptr<const Source>& source() const { return source_; }
  std::uint64_t offset() const { return offset_; }
  bool big_endian() const { return big_endian_; }

 private:
  friend class File;

  struct Entry {
    std::uint16_t type;
    std::uint64_t count;
    std::optional<std::uint64_t> offset;  // of the values, unless they fit in `field`
    std::array<std::uint8_t, 8> field;
  };

  std::vector<std::uint8_t> stored_values(Tag tag, std::uint64_t first, std::uint64_t count) const;

  std::shared_ptr<const Source> source_;
  std::uint64_t offset_ = 0, next_ = 0;
  bool big_endian_ = false;
  std::shared_ptr<const std::map<Tag, Entry>> entries_;
};

class File {
 public:
  static bool recognises(const Source& source);

  // Throws FormatError for anything but a TIFF file with at least one directory.
  explicit File(std::shared_ptr<const Source> source);

  const std::vector<Directory>& directories() const { return directories_; }
  std::vector<Directory> sub_directories(const Directory& parent) const;

 private:
  // NDPI is classic TIFF with the high halves of its offsets stored after each directory.
  enum class Variant { classic, big, ndpi };

  Directory read_directory(std::uint64_t offset, Variant variant) const;
  std::vector<Directory> read_chains(const std::vector<std::uint64_t>& starts) const;
  bool starts_ndpi_directory(std::uint64_t offset) const;

  std::shared_ptr<const Source> source_;
  bool big_endian_ = false;
  Variant variant_ = Variant::classic;
  std::vector<Directory> directories_;
};

}  // namespace cucim::tiff
