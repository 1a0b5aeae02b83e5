// A batch of JPEG 2000 tiles made ready for the kernels, and the launch of each stage.

#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

#include "cucim/error.h"
#include "decode/jpeg2000/decoder.h"
#include "decode/jpeg2000/tables.h"
#include "decode/jpeg2000/work.h"
#include "decode/placing.h"

namespace cucim {
namespace {

using jpeg2000::Header, jpeg2000::NeededBlock, jpeg2000::Outline, jpeg2000::Work;

static_assert(jpeg2000::kMostComponents <= abi::kJpeg2000Components);

// The code blocks of all the tiles are decoded at once, to fill the GPU, and their bit planes are
// small. Their samples are not, so the later stages take a few tiles at a time, in the same memory.
constexpr std::size_t kSamplesInRound = 3 << 20;
constexpr std::int64_t kMostSamplesInTile = 1 << 23;

// Threads that share a wave wait for each other, so they do so only once the GPU has work enough.
constexpr std::size_t kWavesWorthHaving = 512;

// The tiles whose samples are in memory together.
struct Round {
  std::vector<abi::QuantisedBlock> blocks;
  std::vector<abi::WaveletWindow> windows;
  std::vector<abi::WaveletJob> jobs;
  std::vector<abi::Jpeg2000Placement> placements, for_cache;
};

Rect samples_of(const Header& header, int component) {
  return jpeg2000::thinned(header.image, header.components[component].subsampling);
}

// Equation E-3, without the bands' gains, which the wavelet kernel has.
float half_step_of(const Header& header, const jpeg2000::CodeBlock& block) {
  const jpeg2000::Component& component = header.components[block.component];
  if (component.coding.is_reversible) return 0;
  const auto [exponent, mantissa] = component.quantisation.steps[block.band.number()];
  return std::ldexp(1 + mantissa / 2048.0f, header.precision - exponent - 1);
}

// So the slowest start at once, beside others that are like them. There are many thousands, and
// sorting short keys takes a fraction of the time.
std::vector<abi::CodedBlock> longest_first(const std::vector<abi::CodedBlock>& blocks) {
  std::vector<std::pair<unsigned, unsigned>> order;
  order.reserve(blocks.size());
  for (const abi::CodedBlock& block : blocks) {
    const unsigned size = std::bit_width(unsigned(block.bits.cell_count() - 1));
    order.emplace_back(size << 24 | block.bits.passes << 16 | std::min(block.byte_count, 0xFFFFu),
                       order.size());
  }
  std::ranges::sort(order, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<abi::CodedBlock> sorted;
  sorted.reserve(blocks.size());
  for (const auto& [key, index] : order) sorted.push_back(blocks[index]);
  return sorted;
}

class Stages {
 public:
  explicit Stages(TileBatch& batch) : batch_(batch), workspace_(batch.workspace) {
    for (EncodedTile& tile : batch.tiles) {
      try {
        add(tile);
      } catch (const jpeg2000::Unsupported&) {
        *tile.refusal = 1;
      } catch (const ReadError&) {
        *tile.refusal = 1;
      }
    }
  }

  void launch() {
    workspace_.after_one_upload([&] {
      decode_blocks();
      for (const Round& round : rounds_) finish(round);
    });
  }

 private:
  void add(EncodedTile& tile) {
    const Encoding& encoding = batch_.chunk.encoding();
    const TileExtent extent = batch_.chunk.extent_of(*tile.use);
    const auto outline = tile.is_from_cache() ? tile.resident->outline : outline_of(tile, extent);
    const Header& header = outline->header;
    // Decoding is the whole cost of a read, so a cache that can evict gains only by keeping pixels.
    DeviceCache* const cache = batch_.chunk.device_cache();
    const bool keeps_pixels = cache && !cache->is_for_preloading();
    const Work work =
        jpeg2000::find_work(*outline, keeps_pixels ? Rect::of(extent.valid) : extent.needed);
    if (cache && !keeps_pixels && !tile.is_from_cache()) keep_compressed(tile, outline, *cache);
    const std::uint8_t* const joined =
        tile.is_from_cache() ? tile.resident->memory.get() : tile.bytes.device;

    make_room_for_samples(header);
    const auto picture = workspace_.stage<abi::Jpeg2000Picture>(1);
    picture.host[0] = allocate_picture(header);
    for (const NeededBlock& block : work.blocks) add_block(header, picture.host[0], joined, block);
    for (const auto& pyramid : work.pyramids) add_wavelet(header, picture.host[0], pyramid);

    const Job& job = batch_.chunk.job();
    for (const Copy& copy : batch_.chunk.copies_of(*tile.use)) {
      round().placements.push_back({job.target_of(copy), job.row_bytes(), picture.device,
                                    copy.tile_x, copy.tile_y, copy.width, copy.height});
    }
    const std::int64_t row_bytes = extent.valid.width * encoding.decoded_pixel_bytes();
    const std::size_t bytes = extent.valid.height * row_bytes;
    if (auto memory = keeps_pixels ? cache->reserve(bytes) : nullptr) {
      round().for_cache.push_back({memory.get(), row_bytes, picture.device, 0, 0,
                                   int(extent.valid.width), int(extent.valid.height)});
      tile.resident = {std::move(memory), bytes};
    }
  }

  // The joined code blocks take the stream's place. If it is needed again, the CPU reads it afresh.
  std::shared_ptr<const Outline> outline_of(const EncodedTile& tile, const TileExtent& extent) {
    const Encoding& encoding = batch_.chunk.encoding();
    Header header = jpeg2000::read_header(tile.bytes.host);
    const int components = int(header.components.size());
    check_picture(encoding, extent, header.image.size(), components);
    jpeg2000::require(header.precision <= 8 * encoding.sample_bytes() &&
                      header.image.size().area() * components <= kMostSamplesInTile);
    const auto outline =
        std::make_shared<Outline>(jpeg2000::read_outline(std::move(header), joined_));
    std::ranges::copy(joined_, tile.bytes.host.begin());
    return outline;
  }

  void keep_compressed(EncodedTile& tile, std::shared_ptr<const Outline> outline,
                       DeviceCache& cache) {
    const std::size_t bytes = std::max<std::size_t>(joined_.size(), 1);  // a flat tile has none
    std::shared_ptr<std::uint8_t> memory = cache.reserve(bytes);
    if (!memory) return;
    workspace_.context().runtime().upload(memory.get(), tile.bytes.host.data(), bytes,
                                          workspace_.stream());
    tile.resident = {.memory = std::move(memory), .bytes = bytes, .outline = std::move(outline)};
  }

  Round& round() { return rounds_.back(); }

  void make_room_for_samples(const Header& header) {
    std::size_t count = 0;
    for (int i = 0; i < int(header.components.size()); ++i) {
      count += samples_of(header, i).size().area();
    }
    if (count <= unused_samples_.size()) return;
    if (count > samples_.size()) {
      count = std::max(count, kSamplesInRound);
      samples_ = {workspace_.scratch<abi::i32>(count), count};
    }
    unused_samples_ = samples_;
    rounds_.emplace_back();
  }

  abi::Jpeg2000Picture allocate_picture(const Header& header) {
    abi::Jpeg2000Picture picture{};
    picture.component_count = int(header.components.size());
    for (int i = 0; i < picture.component_count; ++i) {
      const Size size = samples_of(header, i).size();
      const jpeg2000::Exponents step = header.components[i].subsampling;
      picture.components[i] = {unused_samples_.data(), int(size.width), int(size.height), step.x,
                               step.y};
      unused_samples_ = unused_samples_.subspan(size.area());
    }
    picture.precision = header.precision;
    picture.is_signed = header.is_signed;
    picture.is_reversible = header.components[0].coding.is_reversible;
    picture.has_colour_transform = header.has_colour_transform;
    const Encoding& encoding = batch_.chunk.encoding();
    const bool is_subsampled = picture.components[1].x_shift + picture.components[1].y_shift > 0;
    picture.is_ycbcr = encoding.has_three_bytes() && !header.has_colour_transform &&
                       (is_subsampled || header.is_called_ycbcr || encoding.is_said_to_be_ycbcr());
    return picture;
  }

  // Every 2^level-th sample of a component, from `corner` on.
  static abi::Lattice lattice(const Header& header, const abi::Jpeg2000Picture& picture,
                              int component, Point corner, int level) {
    const Rect whole = samples_of(header, component);
    return {picture.components[component].samples + (corner.y - whole.y) * whole.width +
                (corner.x - whole.x),
            std::int64_t{1} << level, whole.width << level};
  }

  void add_block(const Header& header, const abi::Jpeg2000Picture& picture,
                 const std::uint8_t* joined, const NeededBlock& needed) {
    const auto& [block, first_byte, lowest_plane] = needed;
    abi::BitPlanes bits = bit_planes_of(block);
    if (bits.passes > 0) {
      bits.cells = workspace_.scratch<abi::u16>((bits.planes() + 1) * bits.cell_count());
      blocks_.push_back(
          {bits, joined + first_byte, abi::u32(block.byte_count), orientation_of(block.band)});
    }
    const int level = block.band.level(header.components[block.component].coding);
    const Point corner{((2 * block.area.x + block.band.is_high_x) << level) / 2,
                       ((2 * block.area.y + block.band.is_high_y) << level) / 2};
    round().blocks.push_back({bits, lattice(header, picture, block.component, corner, level),
                              lowest_plane, half_step_of(header, block)});
  }

  void add_wavelet(const Header& header, const abi::Jpeg2000Picture& picture,
                   const jpeg2000::Pyramid& pyramid) {
    const int first = int(round().windows.size()), levels = int(pyramid.windows.size()) - 1;
    for (int level = levels - 1; level >= 0; --level) {
      const Rect window = pyramid.windows[levels - level];
      if (window.empty()) continue;
      const Point corner{window.x << level, window.y << level};
      round().windows.push_back({lattice(header, picture, pyramid.component, corner, level),
                                 int(window.x), int(window.y), int(window.width),
                                 int(window.height)});
    }
    round().jobs.push_back({first, int(round().windows.size()) - first, picture.is_reversible});
  }

  void decode_blocks() {
    if (blocks_.empty()) return;
    const unsigned side_by_side =
        std::clamp<std::size_t>(blocks_.size() / kWavesWorthHaving, 1, abi::kMostBlocksSideBySide);
    const auto tables = workspace_.stage<abi::BlockTables>(1);
    tables.host[0] = block_tables();
    const auto count = abi::u32(blocks_.size());
    workspace_.launch("decode_code_blocks", {divide_up(count, side_by_side), 1, side_by_side, 1},
                      workspace_.stage_copy(longest_first(blocks_)), count, tables.device);
  }

  void finish(const Round& round) {
    const auto* const blocks = workspace_.stage_copy(round.blocks);
    const auto* const jobs = workspace_.stage_copy(round.jobs);
    const auto* const windows = workspace_.stage_copy(round.windows);
    const auto* const placements = workspace_.stage_copy(round.placements);
    const std::int64_t tallest = batch_.chunk.job().level().grid.tile.height;
    workspace_.launch("dequantise", {unsigned(round.blocks.size()), 1, abi::kDequantiseThreads, 1},
                      blocks);
    workspace_.launch("invert_wavelet", {unsigned(round.jobs.size()), 1, abi::kWaveletThreads, 1},
                      jobs, windows);
    workspace_.launch("place_jpeg2000", placing_shape(round.placements.size(), tallest), placements,
                      batch_.layout);
    if (round.for_cache.empty()) return;
    workspace_.launch("place_jpeg2000", placing_shape(round.for_cache.size(), tallest),
                      workspace_.stage_copy(round.for_cache),
                      layout_as_decoded(workspace_, batch_.chunk.encoding()));
  }

  TileBatch& batch_;
  gpu::Workspace& workspace_;
  std::span<abi::i32> samples_, unused_samples_;  // in device memory
  std::vector<abi::CodedBlock> blocks_;
  std::vector<Round> rounds_;
  std::vector<std::uint8_t> joined_;  // of the last tile that was read
};

bool takes(const Encoding& encoding) {
  return encoding.is_jpeg2000() && encoding.bits <= 16 && !encoding.lowest_bit_first &&
         encoding.samples <= jpeg2000::kMostComponents &&
         (encoding.colour == Colour::as_stored ||
          (encoding.colour == Colour::ycbcr && encoding.has_three_bytes()));
}

// A chunk takes as long as its longest code block, and a GPU runs only about eight chunks at once.
// So they are as large as a workspace's memory allows.
Feeding jpeg2000_feeding(const Level&, bool /*is_preloaded*/) {
  return {.chunk_bytes = 40 << 20, .threads = 6};
}

}  // namespace

const BatchDecoder kJpeg2000Kernels{DecoderId::kernels, takes,
                                    [](TileBatch& batch) { Stages(batch).launch(); },
                                    /*reads_cache=*/true, jpeg2000_feeding};

}  // namespace cucim
