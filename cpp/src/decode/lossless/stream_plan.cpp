#include "decode/lossless/stream_plan.h"

#include "codec/byte_reader.h"
#include "codec/tile_decoder.h"

namespace cucim::lossless {
namespace {

// RFC 1950: Deflate, with a window of at most 32 KiB and no preset dictionary.
PiecePlan plan_zlib(Bytes stream, SizeRange size) {
  ByteReader fields(stream);
  const std::uint64_t method = fields.number(1), flags = fields.number(1);
  require(method % 16 == 8 && method / 16 <= 7 && !(flags & 0x20) &&
          (method << 8 | flags) % 31 == 0);
  const std::uint32_t checksum = __builtin_bswap32(fields.number_from_end(4));
  return {Method::deflate, 2, fields.rest().size(), 0, size, abi::Checksum::adler32, checksum};
}

// RFC 1952, with no optional field but the file's name.
PiecePlan plan_gzip(Bytes stream, SizeRange size) {
  constexpr std::uint64_t kMagicAndMethod = 0x088B1F, kHasName = 8;
  ByteReader fields(stream);
  require(fields.number(3) == kMagicAndMethod);
  const std::uint64_t flags = fields.number(1);
  require((flags & ~kHasName) == 0);
  fields.take(6);
  for (bool is_in_name = flags; is_in_name;) is_in_name = fields.number(1) != 0;
  const std::size_t offset = stream.size() - fields.rest().size();
  size = size.narrowed_to(fields.number_from_end(4));
  const auto checksum = std::uint32_t(fields.number_from_end(4));
  return {Method::deflate, offset, fields.rest().size(), 0, size, abi::Checksum::crc32, checksum};
}

PiecePlan plan_lz4(Bytes stream, SizeRange size) {
  ByteReader fields(stream);
  size = size.narrowed_to(fields.number(4));
  return {Method::lz4, 4, fields.rest().size(), 0, size};
}

// Blosc's first format: a header, the offsets of its blocks, and the blocks. A block is one piece,
// or one for each byte of an element.
class BloscChunk {
 public:
  BloscChunk(Bytes stream, SizeRange size) : stream_(stream), fields_(stream) {
    require(fields_.number(1) == kFormatVersion && fields_.number(1) == kCodecVersion);
    flags_ = fields_.number(1);
    element_bytes_ = fields_.number(1);
    size_ = size.narrowed_to(fields_.number(4)).most;
    block_bytes_ = fields_.number(4);
    require(fields_.number(4) == stream.size() && !(flags_ & kReserved));
    require(element_bytes_ > 0 && block_bytes_ > 0 && block_bytes_ <= size_);
  }

  StreamPlan plan() {
    if (flags_ & kIsUncompressed) {
      require(fields_.rest().size() == size_);
      return {{piece_of(fields_.rest(), 0, size_)}};
    }
    require(size_ / block_bytes_ <= kMostBlocks);
    StreamPlan plan{{}, {shuffle(), abi::u32(block_bytes_), abi::u32(element_bytes_)}, size_};
    for (std::size_t at = 0; at < size_; at += block_bytes_) {
      ByteReader block(stream_);
      block.take(fields_.number(4));
      const std::size_t bytes = std::min(block_bytes_, size_ - at), count = pieces_in(bytes);
      require(bytes % count == 0);
      for (std::size_t i = 0; i < count; ++i) {
        const Bytes source = block.take(block.number(4));
        plan.pieces.push_back(piece_of(source, at + i * (bytes / count), bytes / count));
      }
    }
    return plan;
  }

 private:
  static constexpr std::uint64_t kFormatVersion = 2, kCodecVersion = 1;
  static constexpr std::uint64_t kShufflesBytes = 1, kIsUncompressed = 2, kShufflesBits = 4,
                                 kReserved = 8, kNeverSplits = 16, kCodecShift = 5;
  static constexpr std::uint64_t kLz4 = 1, kZlib = 3, kZstd = 4;
  static constexpr std::size_t kMostSplits = 16, kLeastBytesInSplit = 128, kMostBlocks = 1024;

  abi::Shuffle shuffle() const {
    if (flags_ & kShufflesBytes && element_bytes_ > 1) return abi::Shuffle::bytes;
    return flags_ & kShufflesBits ? abi::Shuffle::bits : abi::Shuffle::none;
  }

  std::size_t pieces_in(std::size_t bytes) const {
    const bool is_split = !(flags_ & kNeverSplits) && bytes == block_bytes_ &&
                          element_bytes_ <= kMostSplits &&
                          bytes / element_bytes_ >= kLeastBytesInSplit;
    return is_split ? element_bytes_ : 1;
  }

  PiecePlan piece_of(Bytes source, std::size_t target_offset, std::size_t bytes) const {
    const std::uint64_t codec = flags_ >> kCodecShift;
    require(flags_ & kIsUncompressed || codec == kLz4 || codec == kZlib || codec == kZstd);
    const SizeRange size{bytes, bytes};
    PiecePlan piece = source.size() == bytes ? PiecePlan{Method::copy, 0, bytes, 0, size}
                      : codec == kZlib       ? plan_zlib(source, size)
                      : codec == kZstd       ? plan_zstd(source, size)
                                             : PiecePlan{Method::lz4, 0, source.size(), 0, size};
    piece.source_offset += source.data() - stream_.data();
    piece.target_offset = target_offset;
    return piece;
  }

  Bytes stream_;
  ByteReader fields_;
  std::uint64_t flags_;
  std::size_t element_bytes_, size_, block_bytes_;
};

PiecePlan plan_single_piece(Compression compression, Bytes stream, SizeRange size) {
  switch (compression) {
    case Compression::lzw:
      return {Method::lzw, 0, stream.size(), 0, size};
    case Compression::gzip:
      return plan_gzip(stream, size);
    case Compression::lz4:
      return plan_lz4(stream, size);
    case Compression::zstd:
      return plan_zstd(stream, size);
    default:
      return plan_zlib(stream, size);
  }
}

}  // namespace

SizeRange SizeRange::narrowed_to(std::uint64_t size) const {
  require(size >= least && size <= most);
  return {size, size};
}

StreamPlan plan_stream(const Encoding& encoding, const TileExtent& extent, Bytes stream) {
  stream = without_crc32c(encoding, stream);
  const SizeRange size{least_stored_bytes(encoding, extent), encoding.stream_bytes(extent.stored)};
  require(std::max(stream.size(), size.most) <= abi::kMostStreamBytes);
  StreamPlan plan;
  if (encoding.compression == Compression::blosc) {
    plan = BloscChunk(stream, size).plan();
  } else {
    plan.pieces.push_back(plan_single_piece(encoding.compression, stream, size));
  }
  if (encoding.has_low_bytes_first) {
    plan.shuffling = {abi::Shuffle::bytes, abi::u32(size.most), 2};
    plan.shuffled_bytes = size.most;
  }
  for (const PiecePlan& piece : plan.pieces) require(piece.source_bytes > 0);
  return plan;
}

}  // namespace cucim::lossless
