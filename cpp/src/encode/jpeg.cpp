#include <algorithm>
#include <bit>
#include <numeric>

#include "codec/jpeg_header.h"
#include "encode/encode.h"
#include "gpu/kernel_abi.h"
#include "gpu/workspace_pool.h"
#include "read/thread_pool.h"
#include "support/trace.h"

namespace cucim {
namespace {

// Scratch memory is for the longest scans possible. The threads mostly copy the finished bytes.
constexpr std::size_t kScratchBytesInBatch = 24 << 20;
constexpr int kEncodingThreads = 8;

void require_of_model(bool condition) {
  if (!condition) throw std::invalid_argument("the GPU cannot encode JPEG like this model");
}

// Codes are handed out in order of length (T.81, annex C).
void set_codes(Bytes stored, std::size_t symbol_count, std::span<abi::JpegCode> codes) {
  constexpr int kLengths = 16;
  require_of_model(stored.size() == kLengths + symbol_count);
  const std::uint8_t* symbol = &stored[kLengths];
  for (abi::u32 length = 1, code = 0; length <= kLengths; ++length, code *= 2) {
    for (int i = 0; i < stored[length - 1]; ++i) {
      require_of_model(*symbol < codes.size());
      codes[*symbol++] = code++ << 16 | length;
    }
  }
}

abi::JpegTables tables_of(const jpeg::Header& header) {
  constexpr std::size_t kDcSymbols = 12, kAcSymbols = 162;
  abi::JpegTables tables{};
  std::ranges::copy(jpeg::kZigzag, tables.zigzag);
  for (abi::JpegComponentTables* own = tables.components; const auto& part : header.components) {
    set_codes(header.dc_tables[part.dc_table], kDcSymbols, own->dc);
    set_codes(header.ac_tables[part.ac_table], kAcSymbols, own->ac);
    const Bytes quantisers = header.quantisation_tables[part.quantisation_table];
    require_of_model(quantisers.size() == 64 && !std::ranges::count(quantisers, 0));
    for (int i = 0; i < 64; ++i) own->quantisers[jpeg::kZigzag[i]] = quantisers[i];
    ++own;
  }
  return tables;
}

abi::JpegRecipe recipe_of(const jpeg::Header& header, const Pixels& pixels) {
  const int count = int(header.components.size());
  require_of_model(header.is_sequential_huffman && header.has_one_scan && header.precision == 8 &&
                   header.restart_interval == 0 && header.size.area() > 0 &&
                   header.size.area() <= kMostEncodedPixels &&
                   (count == 1 || (count == 3 && header.is_ycbcr)));
  const int luma_side = count == 1 ? 1 : header.components[0].blocks_across;
  for (int i = 0; count == 3 && i < count; ++i) {
    const jpeg::Component& part = header.components[i];
    require_of_model(luma_side <= 2 && part.blocks_across == (i == 0 ? luma_side : 1) &&
                     part.blocks_down == part.blocks_across);
  }
  if (!pixels.device.is_gpu() || pixels.type != SampleType{} || pixels.channels < count) {
    throw std::invalid_argument(
        "only 8-bit pixels on a GPU, with the model's channels, are encoded");
  }
  return {nullptr,
          abi::i64(pixels.row_bytes()),
          pixels.channels,
          int(header.size.width),
          int(header.size.height),
          count,
          luma_side};
}

class JpegEncoder {
 public:
  JpegEncoder(const Pixels& pixels, Bytes model, const jpeg::Header& header)
      : pixels_(pixels),
        head_(model.first(header.scan_offset)),
        recipe_(recipe_of(header, pixels)),
        tables_{tables_of(header)},
        grid_{pixels.size, header.size},
        words_in_tile_(std::size_t(recipe_.block_count()) * abi::kMostJpegWordsInBlock) {}

  void run(const RoomForTiles& room_for) const {
    const std::size_t count = pixels_.count * grid_.count();
    const std::size_t batch_size =
        std::clamp<std::size_t>(kScratchBytesInBatch / sizeof(abi::u32) / words_in_tile_, 1, 1024);
    for_each_in_parallel(divide_up(count, batch_size), kEncodingThreads, [&](std::size_t batch) {
      const std::size_t first = batch * batch_size;
      encode_batch(first, std::min(batch_size, count - first), room_for);
    });
  }

 private:
  abi::JpegScan scan_of_tile(std::int64_t tile, gpu::Workspace& workspace, abi::u32* size) const {
    const std::int64_t index = tile % grid_.count();
    const Size valid = grid_.valid_part(index);
    const std::uint8_t* const corner =
        pixels_.data.get() + tile / grid_.count() * pixels_.image_bytes() +
        index / grid_.across() * grid_.tile.height * pixels_.row_bytes() +
        index % grid_.across() * grid_.tile.width * pixels_.channels;
    return {
        corner, int(valid.width), int(valid.height), workspace.scratch<abi::u32>(words_in_tile_), 0,
        size};
  }

  void encode_batch(std::size_t first, std::size_t count, const RoomForTiles& room_for) const {
    const TraceRange range("cucim: encode tiles");
    gpu::Context& context = gpu::Context::of(pixels_.device);
    const gpu::DeviceScope scope = context.enter();
    const gpu::WorkspaceLoan workspace = gpu::borrow_workspace(context);
    const std::span<abi::u32> scan_sizes = workspace->stage<abi::u32>(count).host;
    const auto scans = workspace->stage<abi::JpegScan>(count);
    for (std::size_t i = 0; i < count; ++i) {
      scans.host[i] = scan_of_tile(first + i, *workspace, &scan_sizes[i]);
    }
    abi::JpegRecipe recipe = recipe_;
    recipe.tables = workspace->stage_copy(tables_);
    workspace->launch("encode_jpeg", {unsigned(count), 1, abi::kEncodeJpegThreads, 1}, scans.device,
                      recipe);
    workspace->wait();
    const std::vector<Bytes> stuffed = fetch_scans(*workspace, scans.device, scan_sizes);

    std::vector<std::size_t> sizes;
    for (const Bytes scan : stuffed)
      sizes.push_back(head_.size() + scan.size() + sizeof kEndOfImage);
    const std::vector<MutableBytes> tiles = room_for(first, sizes);
    workspace->wait();
    for (std::size_t i = 0; i < count; ++i) {
      std::uint8_t* end = tiles[i].data();
      for (const Bytes part : {head_, stuffed[i], Bytes(kEndOfImage)}) {
        end = std::ranges::copy(part, end).out;
      }
    }
  }

  // Queues the stuffing, and the copy to the host. Returns where the scans will be.
  static std::vector<Bytes> fetch_scans(gpu::Workspace& workspace, const abi::JpegScan* scans,
                                        std::span<const abi::u32> sizes) {
    const std::size_t total = std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
    // In few sizes, so that the workspace's memory serves again.
    const std::size_t capacity = std::bit_ceil(total);
    std::vector<std::uint8_t*> targets{workspace.scratch<std::uint8_t>(capacity)};
    for (const abi::u32 size : sizes) targets.push_back(targets.back() + size);
    workspace.launch("stuff_jpeg", {unsigned(sizes.size()), 1, abi::kStuffJpegThreads, 1}, scans,
                     workspace.stage_copy(targets));
    const MutableBytes on_host = workspace.stage<std::uint8_t>(capacity).host;
    workspace.context().runtime().download(on_host.data(), targets[0], total, workspace.stream());
    std::vector<Bytes> stuffed;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      stuffed.push_back(on_host.subspan(targets[i] - targets[0], sizes[i]));
    }
    return stuffed;
  }

  static constexpr std::uint8_t kEndOfImage[] = {0xFF, 0xD9};

  const Pixels& pixels_;
  const Bytes head_;
  const abi::JpegRecipe recipe_;
  const std::vector<abi::JpegTables> tables_;
  const Grid grid_;
  const std::size_t words_in_tile_;
};

}  // namespace

void encode_jpeg(const Pixels& pixels, Bytes model, const RoomForTiles& room_for) {
  Encoding encoding;
  encoding.colour = Colour::ycbcr;
  JpegEncoder(pixels, model, jpeg::read_header(encoding, model)).run(room_for);
}

}  // namespace cucim
