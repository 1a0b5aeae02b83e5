// The markers in front of a JPEG scan (ITU-T T.81, annex B), read once for every decoder.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "cucim/codec/encoding.h"
#include "cucim/io/source.h"

namespace cucim::jpeg {

// For each zigzag index, its place in the block: along each diagonal, in alternate directions.
inline constexpr auto kZigzag = [] {
  std::array<std::uint8_t, 64> places{};
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [](int place) {
    const int y = place / 8, x = place % 8;
    return std::pair(x + y, (x + y) % 2 ? y : x);
  });
  return places;
}();

struct Component {
  int id = 0;
  int blocks_across = 1, blocks_down = 1;  // in one MCU
  int quantisation_table = 0, dc_table = 0, ac_table = 0;
};

// Its spans point into the tile and into the encoding's shared tables.
struct Header {
  Size size;
  int precision = 0;
  bool is_sequential_huffman = false;
  bool is_lossless = false;
  bool has_one_scan = false;  // whole, with every component in the frame's order
  bool is_ycbcr = false;
  int restart_interval = 0;  // in MCUs
  std::vector<Component> components;
  std::array<Bytes, 4> quantisation_tables;      // 64 values of one or two bytes, in zigzag order
  std::array<Bytes, 4> dc_tables, ac_tables;     // 16 counts, then the symbols
  std::vector<Bytes> segments;                   // all that a decoder needs, up to the scan
  std::size_t size_offset = 0, scan_offset = 0;  // in the tile
};

// Throws ReadError for a header that is damaged.
Header read_header(const Encoding& encoding, Bytes tile);

// The entropy-coded bytes, up to the end-of-image marker. Empty if there is no such marker.
Bytes scan_of(Bytes tile, std::size_t scan_offset);

// Writes a stream that any decoder takes: tables spliced in, and the colour space stated.
// With no tile, it stops in front of the scan.
void write_standalone(const Header& header, Bytes tile, std::vector<std::uint8_t>& out);

}  // namespace cucim::jpeg
