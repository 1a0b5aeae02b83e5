// From the tags of one TIFF directory to a Level.

#include <algorithm>
#include <climits>
#include <utility>

#include "cucim/error.h"
#include "cucim/limits.h"
#include "slide/formats.h"
#include "support/text.h"

namespace cucim {
namespace {

using tiff::Directory;
using tiff::Tag;

// Too large a value stays too large, for Level::check to refuse.
std::int64_t number(const Directory& directory, Tag tag, std::int64_t unless_present) {
  return std::min<std::uint64_t>(directory.integer(tag).value_or(unless_present), 1ull << 32);
}

int small_number(const Directory& directory, Tag tag, int unless_present) {
  return int(std::min<std::int64_t>(number(directory, tag, unless_present), USHRT_MAX));
}

// A tag that has a value for each sample; all must agree.
int common_number(const Directory& directory, Tag tag, const std::string& name) {
  const std::vector<std::uint64_t> values = directory.integers(tag);
  if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    throw FormatError(name + ": samples of different types in one pixel are not supported");
  }
  return small_number(directory, tag, 1);
}

SampleType::Kind sample_kind(const Directory& directory, const std::string& name) {
  switch (const int format = common_number(directory, Tag::sample_format, name)) {
    case 1:
    case 4:  // "undefined"
      return SampleType::Kind::unsigned_integer;
    case 2:
      return SampleType::Kind::signed_integer;
    case 3:
      return SampleType::Kind::real;
    default:
      throw FormatError(concat(name, ": TIFF sample format ", format, " is not supported"));
  }
}

Colour colour(const Directory& directory, const std::string& name) {
  switch (const int photometric = small_number(directory, Tag::photometric, 1)) {
    case 0:
      return Colour::inverted;
    case 1:  // grey
    case 2:  // RGB
    case 4:  // mask
      return Colour::as_stored;
    case 3:
      return Colour::palette;
    case 6:
      return small_number(directory, Tag::samples_per_pixel, 1) == 1 ? Colour::as_stored
                                                                     : Colour::ycbcr;
    default:  // CMYK or Lab samples would pass for RGB
      throw FormatError(concat(name, ": TIFF colour space ", photometric, " is not supported"));
  }
}

// TIFF stores all reds, then all greens, then all blues, in 16 bits. Some writers use only 8.
std::vector<std::uint8_t> palette(const Directory& directory) {
  const std::vector<std::uint64_t> stored = directory.integers(Tag::colour_map);
  const int shift = std::ranges::any_of(stored, [](auto value) { return value > 255; }) ? 8 : 0;
  const std::size_t colours = stored.size() / 3;
  std::vector<std::uint8_t> triples(3 * colours);
  for (std::size_t i = 0; i < triples.size(); ++i) {
    triples[i] = std::uint8_t(stored[i % 3 * colours + i / 3] >> shift);
  }
  return triples;
}

Encoding encoding_of(const Directory& directory, const std::string& name,
                     const Interpretation& interpretation) {
  Encoding encoding;
  encoding.compression = Compression(small_number(directory, Tag::compression, 1));
  if (interpretation.has_rgb_under_33003 &&
      encoding.compression == Compression::aperio_jpeg2000_ycbcr)
    encoding.compression = Compression::jpeg2000;
  encoding.colour = colour(directory, name);
  if (interpretation.ignores_palette && encoding.colour == Colour::palette)
    encoding.colour = Colour::as_stored;
  encoding.samples = small_number(directory, Tag::samples_per_pixel, 1);
  encoding.bits = common_number(directory, Tag::bits_per_sample, name);
  encoding.kind = sample_kind(directory, name);
  encoding.big_endian = directory.big_endian();
  encoding.lowest_bit_first =
      small_number(directory, Tag::fill_order, 1) == 2 && encoding.compression != Compression::jpeg;
  encoding.jpeg_tables = directory.bytes(Tag::jpeg_tables);
  const int predictor = small_number(directory, Tag::predictor, 1);
  if (predictor > 3) {
    throw FormatError(concat(name, ": TIFF predictor ", predictor, " is not supported"));
  }
  encoding.predictor = Predictor(std::max(predictor, 1));
  if (encoding.colour == Colour::palette) encoding.palette = palette(directory);
  if (encoding.colour == Colour::ycbcr && encoding.compression != Compression::jpeg) {
    const std::vector<std::uint64_t> block = directory.integers(Tag::ycbcr_subsampling);
    encoding.chroma_block =
        block.size() == 2 ? Size{std::int64_t(block[0]), std::int64_t(block[1])} : Size{2, 2};
  }
  return encoding;
}

Grid grid_of(const Directory& directory, bool striped) {
  const Size image{number(directory, Tag::width, 0), number(directory, Tag::height, 0)};
  if (!striped) {
    return {image, {number(directory, Tag::tile_width, 0), number(directory, Tag::tile_height, 0)}};
  }
  const std::int64_t rows = number(directory, Tag::rows_per_strip, 0);
  return {image, {image.width, rows == 0 ? image.height : std::min(rows, image.height)}};
}

// Some writers list tiles under the tags of strips.
ByteRanges listed_ranges(const Directory& directory, std::uint64_t first, std::uint64_t count) {
  const bool as_tiles = directory.has(Tag::tile_offsets);
  return {
      directory.integers(as_tiles ? Tag::tile_offsets : Tag::strip_offsets, first, count),
      directory.integers(as_tiles ? Tag::tile_byte_counts : Tag::strip_byte_counts, first, count)};
}

ByteRanges cut_into_pieces(const ByteRanges& strip, std::uint64_t piece_bytes,
                           std::int64_t pieces) {
  ByteRanges cut;
  const std::uint64_t whole = strip.counts.front();
  for (std::uint64_t at = 0; pieces-- > 0 && (whole == 0 || at < whole); at += piece_bytes) {
    cut.offsets.push_back(strip.offsets.front() + at);
    cut.counts.push_back(whole == 0 ? 0 : std::min(piece_bytes, whole - at));
  }
  return cut;
}

// An uncompressed image in a single strip is read as many, so that a small region costs little.
// Returns the bytes of each, or zero to leave the strips as they are.
std::uint64_t subdivide(Level& level, const Encoding& encoding) {
  constexpr std::uint64_t kPieceBytes = 256 << 10;
  if (!level.striped || level.grid.tile != level.grid.image ||
      encoding.compression != Compression::none || encoding.colour == Colour::ycbcr) {
    return 0;
  }
  const std::uint64_t row_bits =
      std::uint64_t(level.grid.image.width) * encoding.samples * encoding.bits;
  const std::uint64_t row_bytes = std::max<std::uint64_t>(1, divide_up(row_bits, 8));
  level.grid.tile.height =
      std::min<std::int64_t>(level.grid.image.height, divide_up(kPieceBytes, row_bytes));
  return row_bytes * level.grid.tile.height;
}

// Where one of a directory's stacked planes lies.
struct Slice {
  std::uint64_t layer = 0, layers = 1;  // of tiles, each of which may hold several planes
  std::uint64_t skipped_bytes = 0;      // in each tile or strip
  bool shares_raw_tiles = false;
};

std::uint64_t raw_bytes(const Encoding& encoding, Size size) {
  return divide_up(size.width * encoding.samples * encoding.bits, 8) * size.height;
}

Slice find_slice(const Directory& directory, std::int64_t number_of_slice, Level& level) {
  const std::int64_t depth = std::max<std::int64_t>(1, number(directory, Tag::image_depth, 1));
  const std::int64_t in_tile =
      level.striped ? 1
                    : std::clamp<std::int64_t>(number(directory, Tag::tile_depth, 1), 1, INT_MAX);
  const Encoding& encoding = level.planes.front().encoding;
  const bool is_raw = encoding.compression == Compression::none;
  const bool is_beyond = number_of_slice >= depth;
  if (number_of_slice < 0 || (is_beyond && (depth > 1 || !is_raw || !level.striped))) {
    throw FormatError(
        concat(level.name, ": the file has no directory for plane ", number_of_slice));
  }
  if (is_beyond) {
    return {0, 1, number_of_slice * level.planes.size() * raw_bytes(encoding, level.grid.image)};
  }
  Slice slice{std::uint64_t(number_of_slice / in_tile), std::uint64_t(divide_up(depth, in_tile))};
  if (in_tile == 1) return slice;
  if (is_raw) {
    slice.skipped_bytes = number_of_slice % in_tile * raw_bytes(encoding, level.grid.tile);
    slice.shares_raw_tiles = true;
    return slice;
  }
  const auto lossless = {Compression::lzw, Compression::deflate, Compression::old_deflate,
                         Compression::zstd};
  if (!std::ranges::count(lossless, encoding.compression) ||
      encoding.bits != 8 * encoding.sample_bytes()) {
    throw FormatError(level.name +
                      ": tiles that hold several planes are not supported in this compression");
  }
  for (Plane& plane : level.planes)
    plane.encoding.array_chunk = {int(number_of_slice % in_tile), int(in_tile), false};
  return slice;
}

ByteRanges moved_to(const Slice& slice, std::uint64_t tile_bytes, ByteRanges ranges) {
  for (std::uint64_t& offset : ranges.offsets) offset += slice.skipped_bytes;
  for (std::uint64_t& count : ranges.counts) {
    if (!slice.shares_raw_tiles || count == 0) continue;
    // What is left of a tile that is too short must fail, and not pass for one that is left out.
    count = count > slice.skipped_bytes ? std::min(count - slice.skipped_bytes, tile_bytes) : 1;
  }
  return ranges;
}

}  // namespace

Level describe_without_tiles(const Directory& directory, const std::string& label,
                             std::uint8_t fill, const Interpretation& interpretation) {
  Level level;
  level.name = directory.source()->name() + ", " + label;
  level.fill = fill;
  level.striped = !directory.has(Tag::tile_width);
  level.grid = grid_of(directory, level.striped);

  Encoding encoding = encoding_of(directory, level.name, interpretation);
  const bool is_planar = small_number(directory, Tag::planar_configuration, 1) == 2;
  const int plane_count = is_planar ? std::exchange(encoding.samples, 1) : 1;
  level.planes.resize(std::clamp(plane_count, 1, limits::kChannels + 1), {encoding, nullptr});
  level.channels = level.default_channels();
  return level;
}

Level describe(const Directory& directory, const std::string& label, std::uint8_t fill,
               const Interpretation& interpretation) {
  Level level = describe_without_tiles(directory, label, fill, interpretation);
  const std::uint64_t piece_bytes = subdivide(level, level.planes.front().encoding);
  level.check();
  const Slice slice = find_slice(directory, interpretation.slice, level);
  level.check();

  const std::int64_t tiles = level.grid.count();
  const std::uint64_t listed_each = piece_bytes ? 1 : tiles;
  const std::uint64_t listed =
      std::max(directory.count(Tag::tile_offsets), directory.count(Tag::strip_offsets));
  if (listed / slice.layers < listed_each * level.planes.size()) {
    throw FormatError(concat(level.name, ": ", level.grid.image, " pixels need ",
                             listed_each * level.planes.size(), " tiles, but the file lists ",
                             listed / slice.layers));
  }
  const std::uint64_t tile_bytes = raw_bytes(level.planes.front().encoding, level.grid.tile);
  for (std::size_t plane = 0; plane < level.planes.size(); ++plane) {
    const std::uint64_t first = (plane * slice.layers + slice.layer) * listed_each;
    // The same tiles give other pixels under another interpretation.
    const std::string part =
        concat(directory.offset(), '.', plane, '.', interpretation.slice, '.',
               interpretation.ignores_palette, interpretation.has_rgb_under_33003);
    level.planes[plane].tiles = tiles_in(directory.source(), part, [=] {
      ByteRanges ranges = moved_to(slice, tile_bytes, listed_ranges(directory, first, listed_each));
      return piece_bytes ? cut_into_pieces(ranges, piece_bytes, tiles) : std::move(ranges);
    });
  }
  return level;
}

}  // namespace cucim
