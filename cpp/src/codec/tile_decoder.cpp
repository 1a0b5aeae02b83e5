#include "codec/tile_decoder.h"

#include "codec/jpeg2000_packets.h"
#include "codec/jpeg_header.h"
#include "codec/linked_codecs.h"
#include "codec/samples.h"
#include "cucim/error.h"
#include "support/text.h"

namespace cucim {

// The stream as codecs want it.
Bytes TileDecoder::prepare(const Encoding& encoding, const TileExtent& extent, Bytes stream) {
  if (encoding.compression == Compression::jpeg) {
    const jpeg::Header header = jpeg::read_header(encoding, stream);
    check_picture(encoding, extent, header.size, int(header.components.size()));
    if (divide_up(header.precision, 8) != encoding.sample_bytes()) {
      throw ReadError(
          concat("it holds samples of ", header.precision, " bits, not ", encoding.bits));
    }
    jpeg::write_standalone(header, stream, prepared_);
    return prepared_;
  }
  if (encoding.is_jpeg2000()) jpeg2000::check_packets(stream);
  if (!encoding.lowest_bit_first) return without_crc32c(encoding, stream);
  prepared_.resize(stream.size());
  reverse_bits(stream, prepared_);
  return prepared_;
}

Bytes TileDecoder::decode(const Encoding& encoding, const TileExtent& extent, Bytes stream) {
  const std::size_t stream_bytes = encoding.stream_bytes(extent.stored);
  const std::size_t decoded_bytes = extent.stored.area() * encoding.decoded_pixel_bytes();
  // Pages of the spare buffer that no step touches are never really allocated.
  MutableBytes tile = first_.take(std::max(stream_bytes, decoded_bytes));
  MutableBytes spare = second_.take(tile.size());

  const Decoded result =
      run_codec(encoding, extent, prepare(encoding, extent, stream), tile.first(stream_bytes));
  tile = tile.subspan(encoding.first_slice() * encoding.slice_bytes(extent.stored));
  if (encoding.samples_in_slice() < encoding.samples) {
    interleave_slices(encoding, extent, tile, spare);
    std::swap(tile, spare);
  }
  if (result == Decoded::stored_bytes &&
      unpack(encoding, extent, tile, spare).data() != tile.data()) {
    std::swap(tile, spare);
  }
  if (result == Decoded::ycbcr || (encoding.is_said_to_be_ycbcr() && result != Decoded::rgb)) {
    convert_ycbcr(extent, tile);
  }
  if (encoding.colour == Colour::inverted) invert(encoding, extent, tile);
  if (encoding.colour != Colour::palette) return tile;
  apply_palette(encoding, extent, tile, spare);
  return spare.first(decoded_bytes);
}

}  // namespace cucim
