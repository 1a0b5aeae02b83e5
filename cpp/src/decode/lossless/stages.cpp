// A batch of lossless tiles made ready for the kernels, and the launch of each stage: expand,
// check, unshuffle, restore the rows, place.

#include <array>

#include "decode/lossless/decoder.h"
#include "decode/lossless/stream_plan.h"
#include "decode/placing.h"

namespace cucim::lossless {
namespace {

struct ExpandingKernel {
  const char* name;
  unsigned threads;
};

// In the order of Method.
constexpr ExpandingKernel kExpandingKernels[kMethodCount] = {
    {"copy_pieces", abi::kCopyThreads},
    {"expand_lzw", abi::kLzwThreads},
    {"expand_deflate", abi::kDeflateThreads},
    {"expand_lz4", abi::kLz4Threads},
    {"expand_zstd", abi::kZstdThreads}};

class LosslessStages {
 public:
  explicit LosslessStages(TileBatch& batch)
      : batch_(batch),
        workspace_(batch.workspace),
        encoding_(batch.chunk.encoding()),
        tile_size_(batch.chunk.job().level().grid.tile),
        samples_(encoding_.samples_in_slice()) {
    for (EncodedTile& tile : batch.tiles) {
      try {
        add(tile);
      } catch (const ReadError&) {
        *tile.refusal = 1;
      }
    }
  }

  void launch() {
    workspace_.after_one_upload([&] {
      for (int method = 0; method < kMethodCount; ++method) expand(method);
      unshuffle(blosc_shuffles_);
      restore_rows();
      unshuffle(predictor_shuffles_);
      place_samples(workspace_, to_result_, batch_.layout);
      if (to_cache_.empty()) return;
      place_samples(workspace_, to_cache_, layout_as_decoded(workspace_, encoding_));
    });
  }

 private:
  void add(EncodedTile& tile) {
    const TileExtent extent = batch_.chunk.extent_of(*tile.use);
    const auto plan =
        tile.is_from_cache()
            ? tile.resident->stream_plan
            : std::make_shared<const StreamPlan>(plan_stream(encoding_, extent, tile.bytes.host));
    const std::uint8_t* const stream =
        tile.is_from_cache() ? tile.resident->memory.get() : tile.bytes.device;
    std::uint8_t* bytes = workspace_.scratch<std::uint8_t>(encoding_.stream_bytes(extent.stored));
    for (const PiecePlan& piece : plan->pieces) add(piece, stream, bytes, tile.refusal);
    if (plan->shuffling.kind != abi::Shuffle::none) {
      std::uint8_t* const spare = workspace_.scratch<std::uint8_t>(plan->shuffled_bytes);
      blosc_shuffles_.push_back(
          {std::exchange(bytes, spare), spare, abi::u32(plan->shuffled_bytes), plan->shuffling});
    }
    std::uint8_t* const cached = tile.is_from_cache() ? nullptr : keep(tile, plan, extent.valid);
    const Rect needed = cached ? Rect::of(extent.valid) : extent.needed;
    const abi::SampleSource rows = add_rows(bytes, extent.stored, needed);
    const Job& job = batch_.chunk.job();
    for (const Copy& copy : batch_.chunk.copies_of(*tile.use)) {
      abi::SampleSource part = rows;
      part.corner += (copy.tile_y - needed.y) * rows.row_bytes + copy.tile_x * rows.pixel_bytes;
      to_result_.push_back({job.target_of(copy), job.row_bytes(), part, copy.width, copy.height});
    }
    if (cached) {
      to_cache_.push_back({cached, needed.width * encoding_.decoded_pixel_bytes(), rows,
                           int(needed.width), int(needed.height)});
    }
  }

  void add(const PiecePlan& plan, const std::uint8_t* stream, std::uint8_t* bytes,
           std::uint8_t* refusal) {
    abi::Piece piece{};
    piece.source = stream + plan.source_offset;
    piece.target = bytes + plan.target_offset;
    piece.host_refusal = refusal;
    piece.source_bytes = abi::u32(plan.source_bytes);
    piece.least_bytes = abi::u32(plan.size.least);
    piece.most_bytes = abi::u32(plan.size.most);
    piece.checksum = plan.checksum;
    piece.expected_checksum = plan.expected_checksum;
    if (plan.method == Method::zstd) {
      piece.zstd = {workspace_.stage_copy(plan.zstd.blocks),
                    workspace_.scratch<abi::u8>(plan.zstd.literal_count),
                    workspace_.scratch<abi::u64>(plan.zstd.sequence_count),
                    abi::u32(plan.zstd.blocks.size()), abi::u32(plan.zstd.most_block_bytes)};
    }
    pieces_[int(plan.method)].push_back(piece);
  }

  // Sends the tile on its way to the device's cache. Returns where its pixels go, if they are kept.
  std::uint8_t* keep(EncodedTile& tile, std::shared_ptr<const StreamPlan> plan, Size valid) {
    DeviceCache* const cache = batch_.chunk.device_cache();
    const Bytes stream = tile.bytes.host;
    const std::size_t pixel_bytes = valid.area() * encoding_.decoded_pixel_bytes();
    const bool keeps_stream = stays_compressed(stream.size(), pixel_bytes);
    const std::size_t bytes = keeps_stream ? stream.size() : pixel_bytes;
    const std::shared_ptr<std::uint8_t> memory = cache ? cache->reserve(bytes) : nullptr;
    if (!memory) return nullptr;
    tile.resident = {memory, bytes};
    if (!keeps_stream) return memory.get();
    tile.resident->stream_plan = std::move(plan);
    workspace_.context().runtime().upload(memory.get(), stream.data(), bytes, workspace_.stream());
    return nullptr;
  }

  // Returns where the needed rows will be once they are pixels.
  abi::SampleSource add_rows(std::uint8_t* bytes, Size stored, Rect needed) {
    const std::int64_t row_bytes = stored.width * samples_ * encoding_.sample_bytes();
    const int sample_bytes = encoding_.sample_bytes(), slices = encoding_.samples / samples_;
    const int slice_bytes = int(encoding_.slice_bytes(stored));
    std::uint8_t* first = bytes + encoding_.first_slice() * slice_bytes + needed.y * row_bytes;
    for (int i = 0; i < slices; ++i)
      rows_.push_back({first + i * slice_bytes, abi::u32(needed.height)});
    if (encoding_.predictor == Predictor::floating_point) {
      const auto size = abi::u32(needed.height * row_bytes);
      std::uint8_t* const spare = workspace_.scratch<std::uint8_t>(size);
      predictor_shuffles_.push_back(
          {std::exchange(first, spare),
           spare,
           size,
           {abi::Shuffle::bytes_from_last, abi::u32(row_bytes), abi::u32(sample_bytes)}});
    }
    return {first, row_bytes, samples_ * sample_bytes, slices > 1 ? slice_bytes : sample_bytes};
  }

  void expand(int method) {
    const std::vector<abi::Piece>& pieces = pieces_[method];
    if (pieces.empty()) return;
    abi::Piece* const staged = workspace_.stage_copy(pieces);
    unsigned count = unsigned(pieces.size()), most_blocks = 0;
    bool has_checksums = false;
    for (const abi::Piece& piece : pieces) {
      most_blocks = std::max(most_blocks, piece.zstd.block_count);
      has_checksums |= piece.checksum != abi::Checksum::none;
    }
    if (most_blocks > 0) {
      workspace_.launch("decode_zstd_blocks", {count, most_blocks, abi::kZstdBlockThreads, 1},
                        staged);
    }
    const auto [name, threads] = kExpandingKernels[method];
    workspace_.launch(name, {count, 1, threads, 1}, staged);
    if (has_checksums) {
      workspace_.launch("verify_checksums", {count, 1, abi::kChecksumThreads, 1}, staged);
    }
  }

  void unshuffle(const std::vector<abi::ShuffledBytes>& tiles) {
    constexpr unsigned kBytesInBlock = 16 * abi::kRearrangeThreads;
    if (tiles.empty()) return;
    const unsigned most = std::ranges::max(tiles, {}, &abi::ShuffledBytes::size).size;
    workspace_.launch(
        "unshuffle",
        {unsigned(tiles.size()), divide_up(most, kBytesInBlock), abi::kRearrangeThreads, 1},
        workspace_.stage_copy(tiles));
  }

  void restore_rows() {
    constexpr unsigned kRowsInBlock = 8, kMostBlocks = 1024;
    abi::RowFormat format{abi::u32(tile_size_.width), abi::u32(samples_),
                          abi::u32(encoding_.sample_bytes()), encoding_.big_endian,
                          encoding_.predictor != Predictor::none};
    // That predictor takes its differences between bytes, whatever the samples are.
    if (encoding_.predictor == Predictor::floating_point) {
      format.pixels *= std::exchange(format.sample_bytes, 1);
    }
    format.is_big_endian &= format.sample_bytes > 1;
    if (rows_.empty() || !(format.is_big_endian || format.holds_differences)) return;
    const unsigned most = std::ranges::max(rows_, {}, &abi::StoredRows::count).count;
    const unsigned blocks = std::min(divide_up(most, kRowsInBlock), kMostBlocks);
    workspace_.launch("restore_rows", {unsigned(rows_.size()), blocks, abi::kRearrangeThreads, 1},
                      workspace_.stage_copy(rows_), format);
  }

  TileBatch& batch_;
  gpu::Workspace& workspace_;
  const Encoding& encoding_;
  const Size tile_size_;
  const int samples_;  // in a stored row, for each pixel

  std::array<std::vector<abi::Piece>, kMethodCount> pieces_;
  std::vector<abi::ShuffledBytes> blosc_shuffles_, predictor_shuffles_;
  std::vector<abi::StoredRows> rows_;
  std::vector<abi::SamplePlacement> to_result_, to_cache_;
};

bool takes_lossless(const Encoding& encoding) {
  constexpr std::array kCodecs = {Compression::lzw,  Compression::deflate, Compression::old_deflate,
                                  Compression::gzip, Compression::lz4,     Compression::blosc,
                                  Compression::zstd};
  return std::ranges::count(kCodecs, encoding.compression) &&
         encoding.colour == Colour::as_stored && encoding.bits == 8 * encoding.sample_bytes() &&
         !encoding.lowest_bit_first &&
         !(encoding.array_chunk && encoding.predictor != Predictor::none);
}

// Reading the file is the host's whole work, and takes more threads than JPEG's few bytes do. A GPU
// runs about eight chunks at once, so they are as large as a workspace's memory allows.
Feeding lossless_feeding(const Level& level, bool /*is_preloaded*/) {
  constexpr int kThreads = 12;
  const Encoding& encoding = level.planes.front().encoding;
  const bool needs_more_buffers = encoding.compression == Compression::zstd ||
                                  encoding.compression == Compression::blosc ||
                                  encoding.predictor == Predictor::floating_point;
  if (needs_more_buffers) return {16 << 20, kThreads};
  // LZW can be longer than its pixels, and large tiles leave gaps in a workspace's blocks.
  const bool packs_well =
      encoding.compression != Compression::lzw && encoding.stream_bytes(level.grid.tile) <= 2 << 20;
  return {std::size_t(packs_well ? 36 : 24) << 20, kThreads};
}

}  // namespace
}  // namespace cucim::lossless

namespace cucim {

const BatchDecoder kLosslessKernels{
    DecoderId::kernels, lossless::takes_lossless,
    [](TileBatch& batch) { lossless::LosslessStages(batch).launch(); },
    /*reads_cache=*/true, lossless::lossless_feeding};

}  // namespace cucim
