#include <gtest/gtest.h>

#include "codec/jpeg_cropping.h"
#include "codec/tile_decoder.h"
#include "cucim/error.h"
#include "decode/jpeg/known_tiles.h"

namespace cucim {
namespace {

using Stream = std::vector<std::uint8_t>;

Stream known_stream(Colour colour) {
  const auto tiles = KnownTiles{colour, 64, 1}.level().planes.front().tiles;
  Stream stream(tiles->byte_count(0));
  tiles->read(0, stream);
  return stream;
}

Stream decode(const Encoding& encoding, Size size, const Stream& stored) {
  TileDecoder decoder;
  const Bytes pixels = decoder.decode(encoding, {size, size, Rect::of(size)}, stored);
  return {pixels.begin(), pixels.end()};
}

TEST(JpegHeader, TheTagDecidesOnlyWhereTheStreamGivesNoSign) {
  Encoding rgb, ycbcr;
  ycbcr.colour = Colour::ycbcr;
  EXPECT_FALSE(jpeg::read_header(rgb, known_stream(Colour::as_stored)).is_ycbcr);
  EXPECT_TRUE(jpeg::read_header(ycbcr, known_stream(Colour::as_stored)).is_ycbcr);
  EXPECT_TRUE(jpeg::read_header(rgb, known_stream(Colour::ycbcr)).is_ycbcr);
}

TEST(JpegHeader, AStandaloneStreamKeepsItsColourAndItsScan) {
  const Stream tile = known_stream(Colour::as_stored);
  const jpeg::Header header = jpeg::read_header({}, tile);
  Stream standalone;
  jpeg::write_standalone(header, tile, standalone);
  Encoding ycbcr;
  ycbcr.colour = Colour::ycbcr;
  const jpeg::Header again = jpeg::read_header(ycbcr, standalone);
  EXPECT_FALSE(again.is_ycbcr);
  EXPECT_TRUE(std::ranges::equal(jpeg::scan_of(tile, header.scan_offset),
                                 jpeg::scan_of(standalone, again.scan_offset)));
}

TEST(JpegHeader, YCbCrWhoseComponentsAreNamedRgbStaysYCbCr) {
  Stream tile = known_stream(Colour::ycbcr);
  jpeg::Header header = jpeg::read_header({}, tile);
  for (int i = 0; i < 3; ++i)
    tile[header.size_offset + 5 + 3 * i] = header.components[i].id = "RGB"[i];
  Stream standalone;
  jpeg::write_standalone(header, tile, standalone);
  const jpeg::Header again = jpeg::read_header({}, standalone);
  EXPECT_EQ(again.components[2].id, 'B');
  EXPECT_TRUE(again.is_ycbcr);
}

TEST(JpegHeader, EveryTruncationIsRefused) {
  const Stream tile = known_stream(Colour::ycbcr);
  for (std::size_t length = jpeg::read_header({}, tile).scan_offset; length-- > 0;) {
    EXPECT_THROW(jpeg::read_header({}, Bytes(tile).first(length)), ReadError) << length;
  }
}

TEST(Samples, SignedSamplesOfOddWidthKeepTheirSign) {
  Encoding encoding;
  encoding.samples = 1;
  encoding.bits = 4;
  encoding.kind = SampleType::Kind::signed_integer;
  EXPECT_EQ(decode(encoding, {3, 1}, {0x7F, 0x80}), (Stream{7, 0xFF, 0xF8}));
}

TEST(Samples, SubsampledYCbCrIsExpanded) {
  Encoding encoding;
  encoding.colour = Colour::ycbcr;
  encoding.chroma_block = {2, 1};
  EXPECT_EQ(decode(encoding, {2, 1}, {100, 50, 128, 138}), (Stream{114, 93, 100, 64, 43, 50}));
}

TEST(Samples, AShortTileIsRefused) { EXPECT_THROW(decode({}, {2, 1}, Stream(5)), ReadError); }

std::optional<jpeg::Cropped> crop(const Stream& stream, Rect needed, bool is_known_sound = false) {
  return jpeg::crop(jpeg::read_header({}, stream), stream,
                    {{64, 64}, {64, 64}, needed, is_known_sound});
}

TEST(JpegCropping, KeepsTheMcusThatUpsamplingReaches) {
  const Stream whole = known_stream(Colour::ycbcr);
  const auto cropped = crop(whole, {32, 33, 10, 14});
  ASSERT_TRUE(cropped);
  EXPECT_EQ(cropped->corner, (Point{16, 32}));
  EXPECT_EQ(jpeg::read_header({}, cropped->stream).size, (Size{32, 16}));
  EXPECT_FALSE(crop(whole, {0, 0, 60, 60}));
}

TEST(JpegCropping, LooksForDamageBelowTheRegionUnlessTheTileIsKnownToBeSound) {
  Stream damaged = known_stream(Colour::ycbcr);
  damaged.insert(damaged.end() - 2, 5, 0x55);
  EXPECT_FALSE(crop(damaged, {20, 20, 4, 4}));
  EXPECT_TRUE(crop(damaged, {20, 20, 4, 4}, /*is_known_sound=*/true));
}

}  // namespace
}  // namespace cucim
