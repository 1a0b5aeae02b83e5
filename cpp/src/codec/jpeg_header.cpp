#include "codec/jpeg_header.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

#include "cucim/error.h"

namespace cucim::jpeg {
namespace {

enum Marker : std::uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kHuffmanTables = 0xC4,
  kArithmeticTables = 0xCC,
  kLastFrame = 0xCF,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kAdobe = 0xEE,
};

[[noreturn]] void fail(const std::string& why) { throw ReadError("damaged JPEG header: " + why); }

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }
  bool at_end() const { return rest_.empty(); }

  Bytes take(std::size_t count) {
    if (count > rest_.size()) fail("it ends early");
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  int byte() { return take(1)[0]; }
  int word() {
    const Bytes pair = take(2);
    return pair[0] << 8 | pair[1];
  }
  std::pair<int, int> nibbles() {
    const int both = byte();
    return {both >> 4, both & 15};
  }

 private:
  Bytes rest_;
};

bool starts_with(Bytes bytes, std::string_view text) {
  return bytes.size() >= text.size() && std::ranges::equal(bytes.first(text.size()), text);
}

int table_number(int number) {
  if (number > 3) fail("a table number is above 3");
  return number;
}

// For three components.
bool is_named_rgb(const Header& header) {
  const auto& parts = header.components;
  return parts[0].id == 'R' && parts[1].id == 'G' && parts[2].id == 'B';
}

class Parser {
 public:
  Header parse(const Encoding& encoding, Bytes tile) {
    if (!encoding.jpeg_tables.empty()) read_segments(encoding.jpeg_tables, /*tables_only=*/true);
    header_.scan_offset = tile.size() - read_segments(tile, /*tables_only=*/false).size();
    header_.size_offset = size_field_ - tile.data();
    header_.is_ycbcr = header_.components.size() == 3 && holds_ycbcr(encoding.colour);
    return std::move(header_);
  }

 private:
  // Returns what follows the scan's header.
  Bytes read_segments(Bytes stream, bool tables_only) {
    Cursor cursor(stream);
    if (cursor.word() != (0xFF00 | kStartOfImage)) fail("the start-of-image marker is missing");
    while (!(tables_only && cursor.at_end())) {
      int marker = cursor.byte();
      if (marker != 0xFF) fail("a marker is missing");
      while (marker == 0xFF) marker = cursor.byte();
      if (marker == kEndOfImage) break;
      const std::uint8_t* start = cursor.rest().data() - 2;
      const int length = cursor.word();
      if (length < 2) fail("a segment is shorter than its length field");
      const Bytes body = cursor.take(length - 2);
      if (tables_only && marker != kQuantisationTables && marker != kHuffmanTables) continue;
      if (read_segment(marker, Cursor(body))) header_.segments.emplace_back(start, length + 2);
      if (marker == kStartOfScan) return cursor.rest();
    }
    if (!tables_only) fail("there is no scan");
    return {};
  }

  // Returns whether a decoder needs the segment.
  bool read_segment(int marker, Cursor body) {
    if (marker == kQuantisationTables) {
      while (!body.at_end()) read_quantisation_table(body);
    } else if (marker == kHuffmanTables) {
      while (!body.at_end()) read_huffman_table(body);
    } else if (marker == kRestartInterval) {
      header_.restart_interval = body.word();
    } else if (marker == kStartOfScan) {
      read_scan(body);
    } else if (marker >= kBaselineFrame && marker <= kLastFrame) {
      if (marker != kArithmeticTables) read_frame(marker, body);
    } else {
      if (marker < kJfif) fail("an unexpected marker");
      if (marker == kJfif && starts_with(body.rest(), "JFIF")) is_jfif_ = true;
      if (marker == kAdobe && starts_with(body.rest(), "Adobe"))
        adobe_says_ycbcr_ = body.take(12)[11];
      return false;
    }
    if (!body.at_end() && marker != kArithmeticTables) fail("a segment is too long");
    return true;
  }

  void read_quantisation_table(Cursor& body) {
    const auto [is_wide, number] = body.nibbles();
    header_.quantisation_tables[table_number(number)] = body.take(is_wide ? 128 : 64);
  }

  void read_huffman_table(Cursor& body) {
    const auto [is_ac, number] = body.nibbles();
    const Bytes counts = Cursor(body).take(16);
    const int symbols = std::accumulate(counts.begin(), counts.end(), 0);
    if (is_ac > 1 || symbols > 256) fail("a Huffman table is impossible");
    (is_ac ? header_.ac_tables : header_.dc_tables)[table_number(number)] = body.take(16 + symbols);
  }

  void read_frame(int marker, Cursor& body) {
    if (!header_.components.empty()) fail("there are two frames");
    header_.is_sequential_huffman = marker == kBaselineFrame || marker == kExtendedFrame;
    header_.is_lossless = marker % 4 == 3;
    header_.precision = body.byte();
    size_field_ = body.rest().data();
    header_.size.height = body.word();
    header_.size.width = body.word();
    header_.components.resize(body.byte());
    for (Component& component : header_.components) {
      component.id = body.byte();
      std::tie(component.blocks_across, component.blocks_down) = body.nibbles();
      component.quantisation_table = table_number(body.byte());
      for (const int blocks : {component.blocks_across, component.blocks_down}) {
        if (blocks < 1 || blocks > 4) fail("a sampling factor is impossible");
      }
    }
  }

  void read_scan(Cursor& body) {
    if (header_.components.empty()) fail("the scan comes before the frame");
    const std::size_t count = body.byte();
    bool is_whole = count == header_.components.size();
    for (std::size_t i = 0; i < count; ++i) {
      const int id = body.byte();
      const auto [dc, ac] = body.nibbles();
      is_whole = is_whole && id == header_.components[i].id;
      if (!is_whole) continue;
      header_.components[i].dc_table = table_number(dc);
      header_.components[i].ac_table = table_number(ac);
    }
    constexpr std::uint8_t kEveryCoefficient[] = {0, 63, 0};
    header_.has_one_scan = std::ranges::equal(body.take(3), kEveryCoefficient) && is_whole;
  }

  // The stream's own signs outweigh the container's tag, which several writers get wrong.
  bool holds_ycbcr(Colour tagged) const {
    const auto& parts = header_.components;
    if (adobe_says_ycbcr_) return *adobe_says_ycbcr_;
    if (is_named_rgb(header_)) return false;
    const bool is_subsampled = parts[0].blocks_across != parts[1].blocks_across ||
                               parts[0].blocks_down != parts[1].blocks_down;
    return is_jfif_ || is_subsampled || tagged == Colour::ycbcr;
  }

  Header header_;
  const std::uint8_t* size_field_ = nullptr;
  bool is_jfif_ = false;
  std::optional<bool> adobe_says_ycbcr_;
};

}  // namespace

Header read_header(const Encoding& encoding, Bytes tile) { return Parser().parse(encoding, tile); }

Bytes scan_of(Bytes tile, std::size_t scan_offset) {
  for (std::size_t end = tile.size(); end >= scan_offset + 2; --end) {
    if (tile[end - 2] == 0xFF && tile[end - 1] == kEndOfImage) {
      return tile.subspan(scan_offset, end - 2 - scan_offset);
    }
  }
  return {};
}

void write_standalone(const Header& header, Bytes tile, std::vector<std::uint8_t>& out) {
  // Pillow converts YCbCr that has Adobe's marker even when it is told not to, so that gets JFIF's.
  // Only Adobe's outweighs the names R, G and B, though.
  if (header.is_ycbcr && !is_named_rgb(header)) {
    out = {0xFF, kStartOfImage, 0xFF, kJfif, 0, 16, 'J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1, 0,
           0};
  } else {
    out = {0xFF, kStartOfImage, 0xFF, kAdobe, 0, 14, 'A', 'd', 'o',
           'b',  'e',           0,    100,    0, 0,  0,   0,   header.is_ycbcr};
  }
  for (const Bytes segment : header.segments) out.insert(out.end(), segment.begin(), segment.end());
  if (!tile.empty()) out.insert(out.end(), tile.begin() + header.scan_offset, tile.end());
}

}  // namespace cucim::jpeg
