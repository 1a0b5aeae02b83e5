#include "cucim/slide/level.h"

#include "cucim/error.h"
#include "cucim/limits.h"
#include "support/text.h"

namespace cucim {
namespace {

bool is_usable(Size size) {
  return std::min(size.width, size.height) > 0 &&
         std::max(size.width, size.height) <= limits::kSide;
}

// What is wrong with an encoding, or nothing.
std::string fault_of(const Encoding& encoding) {
  const int bits = encoding.bits;
  if (encoding.samples < 1 || encoding.samples > limits::kChannels) {
    return concat(encoding.samples, " samples a pixel; the limit is ", limits::kChannels);
  }
  const bool is_whole = bits == 8 * encoding.sample_bytes();
  const bool is_real = encoding.kind == SampleType::Kind::real;
  if (bits < 1 || bits > 64 || (is_real && (bits == 8 || !is_whole))) {
    return concat(is_real ? "floating-point " : "", "samples of ", bits, " bits are not supported");
  }
  if (encoding.predictor != Predictor::none && !is_whole) {
    return concat("a predictor on samples of ", bits, " bits is not supported");
  }
  if (encoding.colour == Colour::palette &&
      (encoding.samples != 1 || bits > 16 || encoding.palette.size() != std::size_t{3} << bits)) {
    return "the palette does not match the samples";
  }
  if (encoding.has_low_bytes_first && bits != 16) return "only 16 bits can be parted into bytes";
  const bool is_converted_by_codec = encoding.compression == Compression::jpeg && bits == 12;
  if (encoding.colour == Colour::ycbcr &&
      (encoding.samples != 3 || (bits != 8 && !is_converted_by_codec))) {
    return "YCbCr is supported only as three interleaved samples of 8 bits, or of 12 in JPEG";
  }
  for (const std::int64_t side : {encoding.chroma_block.width, encoding.chroma_block.height}) {
    if (side != 1 && side != 2 && side != 4) return concat("chroma subsampling of ", side);
  }
  return {};
}

}  // namespace

std::vector<Channel> Level::stored_channels() const {
  std::vector<Channel> stored;
  for (int plane = 0; plane < int(planes.size()) && stored.size() <= limits::kChannels; ++plane) {
    const int samples = std::min(planes[plane].encoding.decoded_samples(), limits::kChannels);
    for (int sample = 0; sample < samples; ++sample)
      stored.push_back({plane, planes[plane].encoding.is_bgr && sample < 3 ? 2 - sample : sample});
  }
  return stored;
}

std::vector<Channel> Level::default_channels() const {
  const std::vector<Channel> stored = stored_channels();
  if (stored.size() != 1 || sample_type() != SampleType{}) return stored;
  return {stored[0], stored[0], stored[0], {0, Channel::kOpaque}};
}

void Level::check() const {
  const auto fail = [&](const auto&... why) { return FormatError(concat(name, ": ", why...)); };
  if (!is_usable(grid.image)) throw fail("an image cannot be ", grid.image, " pixels");
  const Size shown = grid.shown();
  const bool fits = shown.width <= grid.image.width && shown.height <= grid.image.height;
  if (!is_usable(size()) || (!fits && !grid.placement)) {
    throw fail(size(), " pixels are said to lie in an image of ", grid.image);
  }
  if (!is_usable(grid.tile)) throw fail("a tile cannot be ", grid.tile, " pixels");
  if (std::uint64_t(grid.count()) > limits::kTilesInLevel) {
    throw fail(grid.count(), " tiles; the limit is ", limits::kTilesInLevel);
  }
  if (grid.tile_sizes && std::int64_t(grid.tile_sizes->size()) != grid.count())
    throw fail("not every tile has a size");
  for (const Plane& plane : planes) {
    if (const std::string fault = fault_of(plane.encoding); !fault.empty()) throw fail(fault);
    if (plane.encoding.decoded_type() != sample_type()) throw fail("the channels differ in type");
    if (std::uint64_t(grid.tile.area()) >
        limits::tile_bytes() / plane.encoding.decoded_pixel_bytes() /
            plane.encoding.array_chunk.value_or(ArrayChunk{}).slice_count) {
      throw fail("a tile of ", grid.tile, " pixels exceeds the limit of ", limits::tile_bytes(),
                 " bytes (CUCIM_MAX_TILE_BYTES)");
    }
  }
  if (channels.empty() || channels.size() > limits::kChannels) {
    throw fail(channels.size(), " channels; there must be 1 to ", limits::kChannels);
  }
  for (const auto [plane, sample] : channels) {
    if (plane < 0 || plane >= int(planes.size()) || sample < Channel::kOpaque ||
        sample >= planes[plane].encoding.decoded_samples()) {
      throw fail("there is no sample ", sample, " in plane ", plane);
    }
  }
}

}  // namespace cucim
