// Lists the blocks of a Zstandard frame (RFC 8878, section 3), and gives each the codes that it
// takes over from earlier ones, so that all can be decoded at once.

#include "decode/lossless/stream_plan.h"
#include "decode/lossless/zstd_codes.h"

namespace cucim::lossless {
namespace {

constexpr std::uint64_t kZstdMagic = 0xFD2FB528;
constexpr std::size_t kMostZstdBlockBytes = 128 << 10, kLeastMatchBytes = 3;
constexpr std::size_t kLeastBytesForZstdBlock = 2048;  // on average; the CPU takes smaller ones
constexpr int kMostWindowExponent = 17;

struct FieldCode {
  int most_bits, symbol_count;
  abi::FseCounts predefined;
};

constexpr FieldCode kFieldCodes[abi::kZstdFields] = {
    {9,
     36,
     {{4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1,  1,  2,  2,
       2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1},
      6}},
    {8,
     32,
     {{1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
      5}},
    {9,
     53,
     {{1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1,  1,  1,  1,  1,  1, 1,
       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1},
      6}},
};

class ZstdFrameReader {
 public:
  ZstdFrameReader(Bytes stream, SizeRange size)
      : stream_(stream), fields_(stream), piece_{Method::zstd, 0, stream.size(), 0, size} {}

  PiecePlan read() && {
    read_header();
    for (bool is_last = false; !is_last;) is_last = read_block();
    if (piece_.checksum != abi::Checksum::none) {
      piece_.expected_checksum = std::uint32_t(fields_.number(4));
    }
    require(fields_.rest().empty());
    return std::move(piece_);
  }

 private:
  void read_header() {
    constexpr std::uint64_t kDictionaryAndReserved = 0x0B, kHasChecksum = 4, kIsOneSegment = 0x20;
    require(fields_.number(4) == kZstdMagic);
    const std::uint64_t flags = fields_.number(1);
    require(!(flags & kDictionaryAndReserved));
    if (flags & kHasChecksum) piece_.checksum = abi::Checksum::xxh64;
    std::size_t window = 0;
    if (!(flags & kIsOneSegment)) {
      const std::uint64_t descriptor = fields_.number(1);
      require(descriptor / 8 <= kMostWindowExponent);
      window = (8 + descriptor % 8) << (7 + descriptor / 8);
    }
    if (const std::size_t bytes = 1 << (flags >> 6); bytes > 1 || flags & kIsOneSegment) {
      piece_.size = piece_.size.narrowed_to(fields_.number(bytes) + (bytes == 2 ? 256 : 0));
    }
    plan().most_block_bytes = std::min(kMostZstdBlockBytes, window ? window : piece_.size.most);
  }

  // Returns whether it was the last.
  bool read_block() {
    enum BlockType { raw, run, compressed };
    const std::uint64_t header = fields_.number(3), type = header >> 1 & 3, bytes = header >> 3;
    require(type <= compressed && bytes <= plan().most_block_bytes);
    block_.sequence_count = 0;
    if (type == compressed) {
      require(bytes >= 3 && bytes < kMostZstdBlockBytes);
      ByteReader content(fields_.take(bytes));
      read_literals(content);
      read_sequences(content);
    } else {
      take_uncoded_literals(fields_, bytes, type == run);
    }
    block_.first_literal = plan().literal_count;
    block_.first_sequence = plan().sequence_count;
    plan().literal_count += block_.literal_count;
    plan().sequence_count += block_.sequence_count + 1;
    plan().blocks.push_back(block_);

    // This bounds the scratch memory by the size of the tile.
    const std::size_t matches = plan().sequence_count - plan().blocks.size();
    require(plan().literal_count + kLeastMatchBytes * matches <= piece_.size.most);
    require(plan().blocks.size() <= 16 + piece_.size.most / kLeastBytesForZstdBlock);
    return header & 1;
  }

  void take_uncoded_literals(ByteReader& fields, std::size_t count, bool is_run) {
    block_.literal_coding = is_run ? abi::ZstdLiterals::one_byte_repeated : abi::ZstdLiterals::raw;
    block_.literal_count = abi::u32(count);
    block_.literal_streams[0] = range_of(fields.take(is_run ? 1 : count));
  }

  void read_literals(ByteReader& content) {
    enum LiteralsType { raw, run, with_new_code, with_last_code };
    const std::uint64_t first = content.number(1), type = first & 3, format = first >> 2 & 3;
    if (type == raw || type == run) {
      const std::size_t count =
          format % 2 == 0 ? first >> 3 : first >> 4 | content.number(format == 1 ? 1 : 2) << 4;
      return take_uncoded_literals(content, count, type == run);
    }
    const std::size_t more_bytes = std::max<std::size_t>(2, format + 1), bits = 4 * more_bytes + 2;
    const std::uint64_t sizes = first >> 4 | content.number(more_bytes) << 4;
    block_.literal_count = sizes % (1 << bits);
    ByteReader coded(content.take(sizes >> bits));
    if (type == with_new_code) read_huffman_weights(coded, block_);
    require(block_.huffman_bits > 0 && block_.literal_count >= (format == 0 ? 1 : 6));

    const int last = format == 0 ? 0 : 3;
    block_.literal_coding = last ? abi::ZstdLiterals::four_streams : abi::ZstdLiterals::one_stream;
    ByteReader lengths(coded.take(2 * last));
    for (int i = 0; i < last; ++i) {
      block_.literal_streams[i] = bit_stream(coded.take(lengths.number(2)));
    }
    block_.literal_streams[last] = bit_stream(coded.rest());
  }

  void read_sequences(ByteReader& content) {
    enum CodeType { predefined, one_symbol, described, same_as_last };
    const std::uint64_t first = content.number(1);
    if (first == 0) return require(content.rest().empty());
    block_.sequence_count = first < 128   ? first
                            : first < 255 ? ((first - 128) << 8) + content.number(1)
                                          : 0x7F00 + content.number(2);
    const std::uint64_t types = content.number(1);
    require(block_.sequence_count > 0 && types % 4 == 0);
    for (int field = 0; field < abi::kZstdFields; ++field) {
      const auto& [most_bits, symbol_count, predefined_counts] = kFieldCodes[field];
      abi::FseCounts& code = block_.field_codes[field];
      const std::uint64_t type = types >> (6 - 2 * field) & 3;
      if (type == predefined) code = predefined_counts;
      if (type == described) code = read_fse_counts(content, most_bits, symbol_count);
      if (type == same_as_last) require(has_field_codes_);
      if (type == one_symbol) {
        const int symbol = int(content.number(1));
        require(symbol < symbol_count);
        code = {};
        code.counts[symbol] = 1;
      }
    }
    has_field_codes_ = true;
    block_.sequence_stream = bit_stream(content.rest());
  }

  abi::ZstdRange range_of(Bytes part) const {
    return {abi::u32(part.data() - stream_.data()), abi::u32(part.size())};
  }

  // Its last byte marks where the bits start.
  abi::ZstdRange bit_stream(Bytes part) const {
    require(!part.empty() && part.back() != 0);
    return range_of(part);
  }

  ZstdPlan& plan() { return piece_.zstd; }

  Bytes stream_;
  ByteReader fields_;
  PiecePlan piece_;
  abi::ZstdBlock block_{};  // keeps the codes from one block to the next
  bool has_field_codes_ = false;
};

}  // namespace

PiecePlan plan_zstd(Bytes stream, SizeRange size) { return ZstdFrameReader(stream, size).read(); }

}  // namespace cucim::lossless
