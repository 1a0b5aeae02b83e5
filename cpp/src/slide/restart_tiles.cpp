// Hamamatsu NDPI stores a level as one huge JPEG. Its restart intervals can be decoded apart, so
// each, or a few narrow ones side by side, is given a header of its own and becomes a tile.

#include <algorithm>
#include <cstring>

#include "codec/jpeg_header.h"
#include "cucim/error.h"
#include "slide/formats.h"
#include "support/text.h"

namespace cucim {
namespace {

using tiff::Tag;
using Stream = std::vector<std::uint8_t>;

constexpr std::uint64_t kMostHeaderBytes = 64 << 10, kSearchBytes = 1 << 20;
constexpr std::uint8_t kFirstRestart = 0xD0, kEndOfImage = 0xD9;

constexpr std::int64_t kWidestJoinedTile = 512;

// So many make a tile. All tiles have one size, which lets them be copied.
std::int64_t intervals_to_join(std::int64_t in_row, std::int64_t width) {
  std::int64_t count = std::max<std::int64_t>(1, kWidestJoinedTile / width);
  while (in_row % count != 0) --count;
  return count;
}

// Numbers the markers from zero, and ends the image at the last.
void renumber_restarts(MutableBytes scan, std::int64_t first, std::int64_t count) {
  const auto fault = [] { return ReadError("it does not end in its restart marker"); };
  std::uint8_t *at = scan.data(), *const last = &scan.back();
  for (std::int64_t i = 0; i < count - 1; ++i) {
    do {
      at = static_cast<std::uint8_t*>(std::memchr(at, 0xFF, last - at));
      if (!at) throw fault();
    } while (*++at == 0 || *at == 0xFF);
    if (*at != kFirstRestart + (first + i) % 8) throw fault();
    *at = std::uint8_t(kFirstRestart + i % 8);
  }
  const bool is_marker = *last == kFirstRestart + (first + count - 1) % 8 || *last == kEndOfImage;
  if (at == last || last[-1] != 0xFF || !is_marker) throw fault();
  *last = kEndOfImage;
}

class RestartTiles final : public TileStore {
 public:
  RestartTiles(std::shared_ptr<const TileStore> intervals, int in_tile, Stream header)
      : intervals_(std::move(intervals)), in_tile_(in_tile), header_(std::move(header)) {}

  std::string identity() const override { return intervals_->identity(); }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const std::uint64_t count = intervals_->byte_count(tile);
    if (count < 2) throw ReadError("its restart interval is missing");
    return header_.size() + count;
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    read_many({&tile, 1}, {&out, 1});
  }

  void read_many(std::span<const std::int64_t> tiles,
                 std::span<const MutableBytes> outs) const override {
    std::vector<MutableBytes> scans;
    for (const MutableBytes out : outs) scans.push_back(out.subspan(header_.size()));
    intervals_->read_many(tiles, scans);
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      std::ranges::copy(header_, outs[i].begin());
      renumber_restarts(scans[i], tiles[i] * in_tile_, in_tile_);
    }
  }

  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    return intervals_->extents_of(tiles);
  }
  std::unique_ptr<Fetcher> make_fetcher() const override { return intervals_->make_fetcher(); }
  std::shared_ptr<const TileStore> rebuilt_over(const Wrap& wrap) const override {
    return std::make_shared<RestartTiles>(wrap(intervals_), in_tile_, header_);
  }

 private:
  std::shared_ptr<const TileStore> intervals_;
  int in_tile_;
  Stream header_;
};

// Where each interval starts, and then where the last ends, from the start of the JPEG.
using Boundaries = std::vector<std::uint64_t>;

// A file may be over 4 GB while its list has 32 bits, in which case the offsets wrap.
Boundaries listed_boundaries(const tiff::Directory& directory, std::uint64_t jpeg_bytes) {
  Boundaries starts = directory.integers(Tag::ndpi_restart_offsets);
  for (std::size_t i = 1; i < starts.size(); ++i) {
    starts[i] = starts[i - 1] + std::uint32_t(starts[i] - starts[i - 1]);
  }
  starts.push_back(jpeg_bytes);
  return starts;
}

Boundaries search_for_boundaries(const Source& source, std::uint64_t start,
                                 std::uint64_t jpeg_bytes, std::uint64_t scan_offset,
                                 std::size_t count) {
  Boundaries found = {scan_offset};
  Stream piece;
  std::uint8_t previous = 0;
  for (std::uint64_t at = scan_offset; at < jpeg_bytes && found.size() <= count;
       at += piece.size()) {
    piece.resize(std::min(kSearchBytes, jpeg_bytes - at));
    source.read(start + at, piece);
    for (std::size_t i = 0; i < piece.size(); previous = piece[i++]) {
      if (previous == 0xFF && piece[i] >= kFirstRestart && piece[i] <= kEndOfImage)
        found.push_back(at + i + 1);
    }
  }
  return found;
}

// The header of a JPEG that is a part of the whole.
Stream header_for_tile(const jpeg::Header& whole, Size tile, const Encoding& encoding) {
  Stream out;
  jpeg::write_standalone(whole, {}, out);
  const std::size_t frame = jpeg::read_header(encoding, out).size_offset;
  for (const auto& [at, side] : {std::pair(frame, tile.height), std::pair(frame + 2, tile.width)}) {
    out[at] = std::uint8_t(side >> 8);
    out[at + 1] = std::uint8_t(side);
  }
  return out;
}

}  // namespace

Level describe_by_restart_intervals(const tiff::Directory& directory, const std::string& label,
                                    std::uint8_t fill) try {
  const std::shared_ptr<const Source> source = directory.source();
  const std::uint64_t start = directory.integer(Tag::strip_offsets).value_or(0);
  const std::uint64_t jpeg_bytes = directory.integer(Tag::strip_byte_counts).value_or(0);
  if (directory.integer(Tag::compression) != std::uint64_t(Compression::jpeg) ||
      directory.count(Tag::strip_offsets) != 1) {
    return describe(directory, label, fill);
  }
  Level level = describe_without_tiles(directory, label, fill);
  Plane& plane = level.planes.front();
  Stream front(std::min(jpeg_bytes, kMostHeaderBytes));
  source->read(start, front);
  const jpeg::Header header = jpeg::read_header(plane.encoding, front);
  const jpeg::Component& luma = header.components.front();
  const bool is_grey = header.components.size() == 1;
  const Size tile{header.restart_interval * 8 * (is_grey ? 1 : luma.blocks_across),
                  8 * (is_grey ? 1 : luma.blocks_down)};
  if (tile.width == 0 || tile.width > 0xFFFF ||
      round_up(level.grid.image.width, tile.width / header.restart_interval) % tile.width != 0 ||
      level.planes.size() != 1) {
    return describe(directory, label, fill);
  }
  level.grid.tile = tile;
  level.striped = false;
  level.check();
  const std::size_t count = level.grid.count();

  // Chroma that is upsampled across a joint would come out otherwise than in other readers.
  const bool may_join = is_grey || luma.blocks_across == 1;
  const int joined = may_join ? int(intervals_to_join(level.grid.across(), tile.width)) : 1;
  level.grid.tile.width *= joined;
  level.intervals_in_tile = joined;

  const auto list = [=, scan_offset = header.scan_offset] {
    Boundaries at = directory.count(Tag::ndpi_restart_offsets) == count
                        ? listed_boundaries(directory, jpeg_bytes)
                        : Boundaries{0};
    if (at.front() != scan_offset)
      at = search_for_boundaries(*source, start, jpeg_bytes, scan_offset, count);
    ByteRanges ranges;
    for (std::size_t i = joined; i < at.size(); i += joined) {
      ranges.offsets.push_back(start + at[i - joined]);
      ranges.counts.push_back(at[i] - at[i - joined]);
    }
    return ranges;
  };
  plane.tiles = std::make_shared<RestartTiles>(
      tiles_in(source, concat(directory.offset(), ".restarts"), list), joined,
      header_for_tile(header, level.grid.tile, plane.encoding));
  return level;
} catch (const FetchError&) {
  throw;
} catch (const ReadError& error) {
  throw FormatError(concat(directory.source()->name(), ", ", label, ": ", error.what()));
}

}  // namespace cucim
