#include "encode/stored_tiles.h"

#include "codec/jpeg2000_header.h"
#include "codec/jpeg_header.h"
#include "cucim/error.h"
#include "cucim/limits.h"
#include "support/text.h"

namespace cucim {
namespace {

void require_for_copy(bool condition, const char* otherwise) {
  if (!condition) throw std::invalid_argument(otherwise);
}

StoredTiles::Coding jpeg_coding(const Encoding& encoding, Size size, Bytes tile) {
  const jpeg::Header header = jpeg::read_header(encoding, tile);
  require_for_copy(header.is_sequential_huffman && header.precision == 8 && encoding.bits == 8,
                   "they are not baseline JPEG");
  require_for_copy(header.size == size && int(header.components.size()) == encoding.samples,
                   "they are not all of the size that the file says");
  if (jpeg::scan_of(tile, header.scan_offset).empty()) throw ReadError("it is cut short");
  const jpeg::Component &first = header.components.front(), &last = header.components.back();
  const Size subsampling{first.blocks_across / std::max(1, last.blocks_across),
                         first.blocks_down / std::max(1, last.blocks_down)};
  return {"jpeg", header.is_ycbcr ? "ycbcr" : "as_stored", subsampling, false};
}

StoredTiles::Coding jpeg2000_coding(const Encoding& encoding, Size size, Bytes tile) try {
  require_for_copy(tile.front() == 0xFF, "they are JP2 files, and not bare JPEG 2000 streams");
  const jpeg2000::Header header = jpeg2000::read_header(tile);
  require_for_copy(header.image.size() == size && int(header.components.size()) == encoding.samples,
                   "they are not all of the size that the file says");
  const auto [across, down] = header.components.back().subsampling;
  const bool is_ycbcr =
      encoding.has_three_bytes() && (across + down > 0 || encoding.is_said_to_be_ycbcr());
  const char* colour = header.has_colour_transform ? "transformed"
                       : is_ycbcr                  ? "ycbcr"
                                                   : "as_stored";
  return {"jpeg2000", colour, {1, 1}, header.components.front().coding.is_reversible};
} catch (const jpeg2000::Unsupported&) {
  throw std::invalid_argument("their JPEG 2000 is damaged, or of a rare kind");
}

}  // namespace

StoredTiles::StoredTiles(Level level) : level_(std::move(level)) {
  const Encoding& encoding = plane().encoding;
  require_for_copy(encoding.compression == Compression::jpeg || encoding.is_jpeg2000(),
                   "the image does not store JPEG or JPEG 2000 tiles that we read ourselves");
  require_for_copy(!level_.striped, "the image is in strips");
  require_for_copy(!level_.warp, "the image is warped");
  require_for_copy(!level_.grid.placement, "the image is made of several scans");
  require_for_copy((encoding.colour == Colour::as_stored || encoding.colour == Colour::ycbcr) &&
                       encoding.bits % 8 == 0 && !encoding.lowest_bit_first,
                   "their samples need converting");
  bool is_in_order = int(level_.channels.size()) == encoding.samples;
  for (int i = 0; const auto [plane, sample] : level_.channels) {
    is_in_order &= plane == level_.channels.front().plane && sample == i++;
  }
  require_for_copy(is_in_order, "this format would group their channels in another way");
  std::int64_t first = 0;
  while (first < level_.grid.count() && plane().tiles->byte_count(first) == 0) ++first;
  require_for_copy(first < level_.grid.count(), "there are none");
  coding_ = coding_of(read_as_stored(first));
}

StoredTiles::Tile StoredTiles::read_as_stored(std::int64_t index) const {
  const std::uint64_t count = plane().tiles->byte_count(index);
  if (count > limits::tile_bytes()) throw ReadError("it exceeds the limit (CUCIM_MAX_TILE_BYTES)");
  Tile tile(count);
  if (count > 0) plane().tiles->read(index, tile);
  return tile;
}

StoredTiles::Coding StoredTiles::coding_of(Bytes tile) const {
  const Encoding& encoding = plane().encoding;
  return (encoding.is_jpeg2000() ? jpeg2000_coding : jpeg_coding)(encoding, level_.grid.tile, tile);
}

StoredTiles::Tile StoredTiles::complete(Tile tile) const {
  if (tile.empty()) return tile;
  require_for_copy(coding_of(tile) == coding_, "they are not all coded alike");
  if (plane().encoding.is_jpeg2000()) return tile;
  const jpeg::Header header = jpeg::read_header(plane().encoding, tile);
  const std::size_t end = header.scan_offset + jpeg::scan_of(tile, header.scan_offset).size() + 2;
  Tile standalone;
  jpeg::write_standalone(header, Bytes(tile).first(end), standalone);
  return standalone;
}

std::vector<StoredTiles::Tile> StoredTiles::read_row(std::int64_t row) const {
  const std::int64_t first = row * level_.grid.across();
  const std::int64_t end = first + divide_up(level_.size().width, level_.grid.tile.width);
  std::vector<Tile> tiles;
  for (std::int64_t index = first; index < end; ++index) {
    try {
      tiles.push_back(complete(read_as_stored(index)));
    } catch (const ReadError& error) {
      throw ReadError(concat(level_.name, ", tile ", index, ": ", error.what()));
    } catch (const std::invalid_argument& error) {
      throw ReadError(
          concat(level_.name, ", tile ", index, ": the tiles cannot be copied: ", error.what()));
    }
  }
  return tiles;
}

}  // namespace cucim
