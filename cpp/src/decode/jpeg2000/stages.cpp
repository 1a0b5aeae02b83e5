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

using jpeg2000::Header, jpeg2000::NeededBlock, jpeg2000::Work;

static_assert(jpeg2000::kMostComponents <= abi::kJpeg2000Components);

// The code blocks of many tiles must be decoded at once to fill a GPU, and their bit planes are
// small. Their samples are not, so the later stages take a few tiles at a time.
constexpr std::size_t kBitPlaneBytes = 16 << 20, kSampleBytes = 8 << 20;
constexpr std::int64_t kMostSamplesInTile = 1 << 23;

// Threads that share a wave wait for each other, so they do so only once the GPU has work enough.
constexpr std::size_t kWavesWorthHaving = 512;

// Scratch memory that is handed out again, for work that is queued later.
template <class T>
class Recycled {
 public:
  Recycled(gpu::Workspace& workspace, std::size_t usual_bytes)
      : workspace_(workspace), usual_count_(usual_bytes / sizeof(T)) {}

  bool has_room_for(std::size_t count) const { return memory_ && used_ + count <= capacity_; }
  T* take(std::size_t count) { return memory_ + std::exchange(used_, used_ + count); }

  void start_again_with_room_for(std::size_t count) {
    used_ = 0;
    if (has_room_for(count)) return;
    capacity_ = std::max(count, usual_count_);
    memory_ = workspace_.scratch<T>(capacity_);
  }

 private:
  gpu::Workspace& workspace_;
  T* memory_ = nullptr;
  std::size_t usual_count_, capacity_ = 0, used_ = 0;
};

// The tiles whose samples are in memory together.
struct Round {
  std::vector<abi::QuantisedBlock> blocks;
  std::vector<abi::WaveletWindow> windows;
  std::vector<abi::WaveletJob> jobs;
  std::vector<abi::Jpeg2000Placement> placements, for_cache;
};

// The tiles whose bit planes are.
struct Group {
  std::vector<abi::CodedBlock> blocks;
  std::vector<Round> rounds;
};

Rect samples_of(const Header& header, int component) {
  return jpeg2000::thinned(header.image, header.components[component].subsampling);
}

std::size_t cells_in(const abi::BitPlanes& bits) {
  return bits.passes ? (bits.planes() + 1) * bits.cell_count() : 0;
}

// Equation E-3, without the bands' gains, which the wavelet kernel has.
float half_step_of(const Header& header, const jpeg2000::CodeBlock& block) {
  const jpeg2000::Component& component = header.components[block.component];
  if (component.coding.is_reversible) return 0;
  const auto [exponent, mantissa] = component.quantisation.steps[block.band.number()];
  return std::ldexp(1 + mantissa / 2048.0f, header.precision - exponent - 1);
}

class Stages {
 public:
  explicit Stages(TileBatch& batch)
      : batch_(batch),
        workspace_(batch.workspace),
        bit_planes_(workspace_, kBitPlaneBytes),
        samples_(workspace_, kSampleBytes) {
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
    for (Group& group : groups_) {
      decode_blocks(group.blocks);
      for (const Round& round : group.rounds) finish(round);
    }
  }

 private:
  void add(EncodedTile& tile) {
    const Encoding& encoding = batch_.chunk.encoding();
    const TileExtent extent = batch_.chunk.extent_of(*tile.use);
    const Header header = jpeg2000::read_header(tile.bytes.host);
    const std::size_t components = header.components.size();
    check_picture(encoding, extent, header.image.size(), int(components));
    jpeg2000::require(header.precision <= 8 * encoding.sample_bytes() &&
                      header.image.size().area() * int(components) <= kMostSamplesInTile);
    DeviceCache* const cache = batch_.chunk.device_cache();
    const Work work = jpeg2000::find_work(header, cache ? Rect::of(extent.valid) : extent.needed);

    // The stream is not needed again: the CPU would read it afresh.
    std::ranges::copy(work.bytes, tile.bytes.host.begin());
    make_room(header, work);
    const auto picture = workspace_.stage<abi::Jpeg2000Picture>(1);
    picture.host[0] = allocate_picture(header);
    for (const NeededBlock& block : work.blocks) add_block(header, picture.host[0], tile, block);
    for (const auto& pyramid : work.pyramids) add_wavelet(header, picture.host[0], pyramid);

    const Job& job = batch_.chunk.job();
    for (const Copy& copy : batch_.chunk.copies_of(*tile.use)) {
      round().placements.push_back({job.target_of(copy), job.row_bytes(), picture.device,
                                    copy.tile_x, copy.tile_y, copy.width, copy.height});
    }
    const std::int64_t row_bytes = extent.valid.width * encoding.decoded_pixel_bytes();
    const std::size_t bytes = extent.valid.height * row_bytes;
    if (auto memory = cache ? cache->reserve(bytes) : nullptr) {
      round().for_cache.push_back({memory.get(), row_bytes, picture.device, 0, 0,
                                   int(extent.valid.width), int(extent.valid.height)});
      tile.resident = {std::move(memory), bytes, nullptr, 0};
    }
  }

  Round& round() { return groups_.back().rounds.back(); }

  void make_room(const Header& header, const Work& work) {
    std::size_t cells = 0, samples = 0;
    for (const NeededBlock& needed : work.blocks) cells += cells_in(bit_planes_of(needed.block));
    for (int i = 0; i < int(header.components.size()); ++i) {
      samples += samples_of(header, i).size().area();
    }
    if (!bit_planes_.has_room_for(cells)) {
      bit_planes_.start_again_with_room_for(cells);
      groups_.emplace_back();
    }
    if (groups_.back().rounds.empty() || !samples_.has_room_for(samples)) {
      samples_.start_again_with_room_for(samples);
      groups_.back().rounds.emplace_back();
    }
  }

  abi::Jpeg2000Picture allocate_picture(const Header& header) {
    abi::Jpeg2000Picture picture{};
    picture.component_count = int(header.components.size());
    for (int i = 0; i < picture.component_count; ++i) {
      const Size size = samples_of(header, i).size();
      const jpeg2000::Exponents step = header.components[i].subsampling;
      picture.components[i] = {samples_.take(size.area()), int(size.width), int(size.height),
                               step.x, step.y};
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

  void add_block(const Header& header, const abi::Jpeg2000Picture& picture, const EncodedTile& tile,
                 const NeededBlock& needed) {
    const auto& [block, first_byte, lowest_plane] = needed;
    abi::BitPlanes bits = bit_planes_of(block);
    bits.cells = bit_planes_.take(cells_in(bits));
    if (bits.passes > 0) {
      groups_.back().blocks.push_back({bits, tile.bytes.device + first_byte,
                                       abi::u32(block.byte_count), orientation_of(block.band)});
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

  // The longest start first, beside others that are like them.
  void decode_blocks(std::vector<abi::CodedBlock>& blocks) {
    if (blocks.empty()) return;
    std::ranges::sort(blocks, std::greater(), [](const abi::CodedBlock& block) {
      return std::tuple(std::bit_width(unsigned(block.bits.cell_count() - 1)), block.bits.passes,
                        block.byte_count);
    });
    const unsigned side_by_side =
        std::clamp<std::size_t>(blocks.size() / kWavesWorthHaving, 1, abi::kMostBlocksSideBySide);
    const auto tables = workspace_.stage<abi::BlockTables>(1);
    tables.host[0] = block_tables();
    const auto count = abi::u32(blocks.size());
    workspace_.launch("decode_code_blocks", {divide_up(count, side_by_side), 1, side_by_side, 1},
                      workspace_.stage_copy(blocks), count, tables.device);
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
  Recycled<abi::u16> bit_planes_;
  Recycled<abi::i32> samples_;
  std::vector<Group> groups_;
};

bool takes(const Encoding& encoding) {
  return encoding.is_jpeg2000() && encoding.bits <= 16 && !encoding.lowest_bit_first &&
         encoding.samples <= jpeg2000::kMostComponents &&
         (encoding.colour == Colour::as_stored ||
          (encoding.colour == Colour::ycbcr && encoding.has_three_bytes()));
}

}  // namespace

const BatchDecoder kJpeg2000Kernels{DecoderId::kernels, takes,
                                    [](TileBatch& batch) { Stages(batch).launch(); }};

}  // namespace cucim
