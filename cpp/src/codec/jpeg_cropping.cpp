#include "codec/jpeg_cropping.h"

#include <bit>
#include <cstring>

#include "codec/jpeg_huffman.h"

namespace cucim::jpeg {
namespace {

using Stream = std::vector<std::uint8_t>;

// A scan's end is checked after each block, which has at most 64 codes and values of 31 bits.
constexpr std::size_t kBytesAfterScan = 64 * 4 + 16;

// The bytes up to and including the first 0xFF, or all of them.
Bytes through_next_ff(Bytes bytes) {
  const auto* found = static_cast<const std::uint8_t*>(std::memchr(&bytes[0], 0xFF, bytes.size()));
  return found ? Bytes(&bytes[0], found + 1) : bytes;
}

// Without the zero that follows each 0xFF. Empty if the scan holds a marker.
Stream unstuffed(Bytes scan) {
  Stream bytes;
  bytes.reserve(scan.size() + kBytesAfterScan);
  while (!scan.empty()) {
    const Bytes run = through_next_ff(scan);
    const bool is_stuffed = run.back() == 0xFF;
    if (is_stuffed && (run.size() == scan.size() || scan[run.size()] != 0)) return {};
    bytes.insert(bytes.end(), run.begin(), run.end());
    scan = scan.subspan(run.size() + is_stuffed);
  }
  return bytes;
}

// Reads ahead by up to 16 bytes.
class ScanReader {
 public:
  explicit ScanReader(const std::uint8_t* scan) : first_(scan), next_(scan) {}

  std::size_t position() const { return 8 * (next_ - first_) - count_; }

  // The next 56 bits at least, from the highest down.
  std::uint64_t peek() {
    std::uint64_t word;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= (std::endian::native == std::endian::big ? word : __builtin_bswap64(word)) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56;
    return bits_;
  }

  // What is left of those after a skip. A look-up by them need not wait for the next load.
  std::uint64_t peek_rest() const { return bits_; }

  // Only bits that were peeked at can be skipped.
  void skip(unsigned count) { bits_ <<= count, count_ -= count; }

 private:
  const std::uint8_t *first_, *next_;
  std::uint64_t bits_ = 0, count_ = 0;
};

class ScanWriter {
 public:
  // `count` is at most 32.
  void put(std::uint32_t bits, int count) {
    bits_ = bits_ << count | bits;
    if (count_ += count; count_ < 32) return;
    const auto word = std::uint32_t(bits_ >> (count_ -= 32));
    words_.push_back(std::endian::native == std::endian::big ? word : __builtin_bswap32(word));
  }

  void copy(ScanReader from, std::size_t end) {
    for (std::size_t left = end - from.position(), count; left > 0; left -= count) {
      count = std::min<std::size_t>(left, 32);
      put(std::uint32_t(from.peek() >> (64 - count)), int(count));
      from.skip(unsigned(count));
    }
  }

  // Pads the last byte with ones, and appends the bytes with their stuffing.
  void finish(Stream& out) {
    const std::size_t byte_count = 4 * words_.size() + divide_up(count_, 8);
    put(~0u, 32);
    Bytes rest(reinterpret_cast<const std::uint8_t*>(words_.data()), byte_count);
    while (!rest.empty()) {
      const Bytes run = through_next_ff(rest);
      out.insert(out.end(), run.begin(), run.end());
      if (run.back() == 0xFF) out.push_back(0);
      rest = rest.subspan(run.size());
    }
  }

 private:
  std::vector<std::uint32_t> words_;
  std::uint64_t bits_ = 0;
  int count_ = 0;
};

class CodeTable {
 public:
  // Some AC codes of one block with their values. kEndOfBlock is added to the others' advance.
  struct Run {
    unsigned bits = 0, advance = 0;
  };

  // Tiles mostly have the same tables, so each thread keeps its last. Null for an illegal one.
  static const CodeTable* of(const Header& header, int number, bool is_ac) {
    thread_local std::vector<CodeTable> tables(8);
    CodeTable& table = tables[4 * is_ac + number];
    const Bytes stored = (is_ac ? header.ac_tables : header.dc_tables)[number];
    if (!std::ranges::equal(stored, table.stored_)) table = CodeTable(stored, is_ac);
    return table.codes_.empty() ? nullptr : &table;
  }

  CodeTable() = default;

  // Null if the bits begin with no code.
  const HuffmanCode* code_at(std::uint64_t bits) const {
    const HuffmanCode *code = codes_.data() + starts_[bits >> (64 - kStartBits)],
                      *const end = codes_.data() + codes_.size();
    while (code < end && code->end() <= int(bits >> (64 - kLongestCode))) ++code;
    return code < end ? code : nullptr;
  }

  // Where the first code is too long for a run, the advance is too far for any block.
  Run run_at(std::uint64_t bits) const {
    const unsigned packed = runs_[bits >> (64 - kRunBits)];
    return {packed % 64, packed >> 8};
  }

  const HuffmanCode* code_for(int value_bits) const {
    const auto found = std::ranges::find(codes_, value_bits, &HuffmanCode::value_bits);
    return found == codes_.end() ? nullptr : &*found;
  }

 private:
  static constexpr int kStartBits = 10, kRunBits = 12;

  CodeTable(Bytes stored, bool is_ac)
      : stored_(stored.begin(), stored.end()), codes_(huffman_codes(stored, is_ac)) {
    for (std::size_t code = 0; code <= codes_.size(); ++code) {
      const int end = code < codes_.size() ? codes_[code].end() : 1 << kLongestCode;
      starts_.resize(divide_up(end, 1 << (kLongestCode - kStartBits)), std::uint16_t(code));
    }
    runs_.resize(is_ac << kRunBits);
    for (std::uint64_t i = 0; i < runs_.size(); ++i) {
      const Run run = find_run(i << (64 - kRunBits));
      runs_[i] = std::uint16_t(run.advance << 8 | run.bits);
    }
  }

  Run find_run(std::uint64_t bits) const {
    Run run;
    while (run.bits < kRunBits && run.advance < kEndOfBlock / 2) {
      const HuffmanCode* const code = code_at(bits << run.bits);
      if (!code || run.bits + code->bits > kRunBits) break;
      run.bits += code->bits + code->value_bits;
      run.advance += code->advance;
    }
    return run.bits ? run : Run{0, kEndOfBlock - 1};
  }

  Stream stored_;
  std::vector<HuffmanCode> codes_;
  std::vector<std::uint16_t> starts_;  // by the highest bits: the first code that they may begin
  std::vector<std::uint16_t> runs_;
};

// The blocks of one component. Each holds its DC value as a difference from the one before. The
// methods return false for a code that is not in the table.
class Blocks {
 public:
  Blocks(const CodeTable& dc, const CodeTable& ac) : dc_(dc), ac_(ac) {}

  bool skip(ScanReader& reader) { return read_dc(reader) && skip_ac(reader); }

  bool copy(ScanReader& reader, ScanWriter& writer) {
    if (!read_dc(reader) || !write_dc(writer)) return false;
    const ScanReader start = reader;
    if (!skip_ac(reader)) return false;
    writer.copy(start, reader.position());
    return true;
  }

 private:
  // A difference that begins with a zero bit is negative (T.81, F.2.2.1).
  bool read_dc(ScanReader& reader) {
    const std::uint64_t bits = reader.peek();
    const HuffmanCode* const code = dc_.code_at(bits);
    if (!code) return false;
    const int count = code->bits + code->value_bits, all_ones = (1 << code->value_bits) - 1;
    const int field = int(bits >> (64 - count)) & all_ones;
    dc_read_ += field > all_ones / 2 ? field : field - all_ones;
    reader.skip(count);
    return true;
  }

  bool write_dc(ScanWriter& writer) {
    const std::int64_t difference = dc_read_ - dc_written_;
    const HuffmanCode* const code =
        dc_.code_for(std::bit_width(std::uint64_t(std::abs(difference))));
    if (!code) return false;
    writer.put(code->prefix >> (kLongestCode - code->bits), code->bits);
    writer.put((difference - (difference < 0)) & ((1 << code->value_bits) - 1), code->value_bits);
    dc_written_ = dc_read_;
    return true;
  }

  bool skip_ac(ScanReader& reader) const {
    for (unsigned zigzag = 1; zigzag < 64;) {
      const CodeTable::Run run = ac_.run_at(reader.peek_rest());
      const std::uint64_t bits = reader.peek();
      if (zigzag + run.advance % kEndOfBlock < 64) [[likely]] {
        reader.skip(run.bits);
        zigzag += run.advance;
      } else if (const HuffmanCode* const code = ac_.code_at(bits)) {
        reader.skip(code->bits + code->value_bits);
        zigzag += code->advance;
      } else {
        return false;
      }
    }
    return true;
  }

  const CodeTable &dc_, &ac_;
  std::int64_t dc_read_ = 0, dc_written_ = 0;
};

struct McuGrid {
  Size mcu{8, 8}, count;
  std::vector<int> components;  // of each block in an MCU

  explicit McuGrid(const Header& header) {
    for (int i = 0; const Component& part : header.components) {
      // A lone component's sampling factors mean nothing.
      const Size blocks =
          header.components.size() > 1 ? Size{part.blocks_across, part.blocks_down} : Size{1, 1};
      components.insert(components.end(), blocks.area(), i++);
      mcu = {std::max(mcu.width, 8 * blocks.width), std::max(mcu.height, 8 * blocks.height)};
    }
    count = {divide_up(header.size.width, mcu.width), divide_up(header.size.height, mcu.height)};
  }

  Rect mcus_over(Rect pixels) const {
    return Rect::between(pixels.x / mcu.width, pixels.y / mcu.height,
                         divide_up(pixels.right(), mcu.width),
                         divide_up(pixels.bottom(), mcu.height));
  }
};

// Walks the first `rows` of MCUs, and copies those in `kept`. Returns whether all was regular.
bool copy_mcus(const Header& header, Stream scan, const McuGrid& grid, std::int64_t rows, Rect kept,
               ScanWriter& writer) {
  std::vector<Blocks> components;
  for (const Component& part : header.components) {
    const CodeTable* const dc = CodeTable::of(header, part.dc_table, /*is_ac=*/false);
    const CodeTable* const ac = CodeTable::of(header, part.ac_table, /*is_ac=*/true);
    if (!dc || !ac) return false;
    components.emplace_back(*dc, *ac);
  }
  const std::size_t bit_count = 8 * scan.size();
  scan.resize(scan.size() + kBytesAfterScan);
  ScanReader reader(scan.data());
  for (std::int64_t y = 0; y < rows; ++y) {
    for (std::int64_t x = 0; x < grid.count.width; ++x) {
      const bool is_kept = !kept.overlap({x, y, 1, 1}).empty();
      for (const int component : grid.components) {
        Blocks& blocks = components[component];
        const bool is_regular = is_kept ? blocks.copy(reader, writer) : blocks.skip(reader);
        if (!is_regular || reader.position() > bit_count) return false;
      }
    }
  }
  return rows < grid.count.height || bit_count - reader.position() < 8;
}

}  // namespace

std::optional<Cropped> crop(const Header& header, Bytes stream, const TileExtent& extent) {
  if (!header.is_sequential_huffman || !header.has_one_scan) return {};
  const McuGrid grid(header);
  // A tile of NDPI is often one interval, and so holds no marker.
  if (header.restart_interval && header.restart_interval < grid.count.area()) return {};
  // Upsampling takes in the neighbouring pixels' chroma, but not in very narrow pictures.
  const Rect whole = Rect::of(header.size);
  const Rect kept = grid.mcus_over(extent.needed.grown(grid.mcu.area() > 64).overlap(whole));
  const Rect area = whole.overlap({kept.x * grid.mcu.width, kept.y * grid.mcu.height,
                                   kept.width * grid.mcu.width, kept.height * grid.mcu.height});
  // Damage anywhere in a scan may show only at its end.
  const std::int64_t rows = extent.is_known_sound ? kept.bottom() : grid.count.height;
  if (area.width < 8 || 4 * kept.size().area() > 3 * rows * grid.count.width) return {};

  ScanWriter writer;
  if (!copy_mcus(header, unstuffed(scan_of(stream, header.scan_offset)), grid, rows, kept, writer))
    return {};
  Stream out(stream.begin(), stream.begin() + header.scan_offset);
  for (std::size_t at = header.size_offset; const std::int64_t side : {area.height, area.width}) {
    out[at++] = std::uint8_t(side >> 8);
    out[at++] = std::uint8_t(side);
  }
  writer.finish(out);
  out.insert(out.end(), {0xFF, 0xD9});
  return Cropped{std::move(out), {area.x, area.y}};
}

}  // namespace cucim::jpeg
