#include "decode/jpeg_stages.h"

#include "cucim/error.h"

namespace cucim {
namespace {

constexpr std::size_t kMostScanBytes = 1 << 28;  // positions in a scan are bit counts of 31 bits

// rocJPEG writes whole groups of pixels past the edges of a picture.
constexpr int kPaddedPitch = 256, kPaddedRows = 32;

// The samples of a component that `needed` pixels depend on, in whole blocks.
Rect blocks_under(Rect needed, const abi::JpegPicture& picture, int component) {
  const int across = component ? picture.luma_across : 1, down = component ? picture.luma_down : 1;
  const Rect reach = Rect::between(needed.x - (across - 1), needed.y - (down - 1),
                                   needed.right() + (across - 1), needed.bottom() + (down - 1))
                         .overlap({0, 0, picture.width, picture.height});
  return Rect::between(reach.x / (8 * across) * 8, reach.y / (8 * down) * 8,
                       divide_up(reach.right(), 8 * across) * 8,
                       divide_up(reach.bottom(), 8 * down) * 8);
}

void decode_with_kernels(const TileBatch& batch) {
  const JpegStages stages(batch, JpegStages::Planes::needed_blocks);
  if (stages.tiles().empty()) return;
  stages.index();
  stages.decode();
  stages.place();
}

}  // namespace

const BatchDecoder kJpegKernels{DecoderId::kernels, JpegStages::takes, decode_with_kernels};

bool JpegStages::takes(const Encoding& encoding) {
  return encoding.compression == Compression::jpeg && encoding.bits == 8 &&
         (encoding.colour == Colour::plain || encoding.colour == Colour::ycbcr);
}

JpegStages::JpegStages(const TileBatch& batch, Planes planes) : batch_(batch) {
  const auto records = batch.workspace.stage<abi::JpegTile>(batch.tiles.size());
  records_ = records.device;
  std::vector<abi::JpegPlacement> placements;
  for (const EncodedTile& tile : batch.tiles) {
    const StagedFormat* format = format_of(tile);
    const Bytes scan =
        format ? jpeg::scan_of(tile.bytes.host, format->header.scan_offset) : Bytes{};
    // Every block takes two bits at least, so a header cannot make us allocate for nothing.
    if (scan.empty() || scan.size() >= kMostScanBytes ||
        scan.size() * 4 < std::size_t(format->host->mcu_count) * format->host->blocks_in_mcu) {
      *tile.refusal = 1;
      continue;
    }
    abi::JpegTile& record = records.host[tiles_.size()];
    record = describe(tile, *format, scan);
    allocate_planes(record, tile.use->needed, planes);
    most_blocks_ =
        std::max(most_blocks_, record.windows[0].block_count + record.windows[1].block_count +
                                   record.windows[2].block_count);
    for (const Copy& copy : batch.chunk.copies_of(*tile.use)) {
      placements.push_back({batch.chunk.job().target_of(copy), &records_[tiles_.size()].picture,
                            copy.tile_x, copy.tile_y, copy.width, copy.height});
      tallest_ = std::max(tallest_, copy.height);
    }
    tiles_.push_back({&tile, format, &record.picture});
  }
  placements_ = batch.workspace.stage_copy(placements);
  placement_count_ = placements.size();
}

// Most slides give every tile the same header, which is then parsed and staged once.
const StagedFormat* JpegStages::format_of(const EncodedTile& tile) {
  const Bytes bytes = tile.bytes.host;
  const Encoding& encoding = batch_.chunk.encoding();
  try {
    if (last_header_.empty() || bytes.size() < last_header_.size() ||
        !std::ranges::equal(last_header_, bytes.first(last_header_.size()))) {
      auto format = stage_format(jpeg::read_header(encoding, bytes), batch_.workspace);
      if (!format) return nullptr;
      last_header_ = bytes.first(format->header.scan_offset);
      formats_.push_back(std::move(*format));
    }
    const StagedFormat& format = formats_.back();
    check_picture(encoding, batch_.chunk.extent_of(*tile.use), format.header.size,
                  format.picture.component_count);
    return &format;
  } catch (const ReadError&) {
    return nullptr;
  }
}

abi::JpegTile JpegStages::describe(const EncodedTile& tile, const StagedFormat& format,
                                   Bytes scan) const {
  gpu::Workspace& workspace = batch_.workspace;
  const std::size_t blocks = std::size_t(format.host->mcu_count) * format.host->blocks_in_mcu;
  return {.format = format.device,
          .scan = tile.bytes.device + format.header.scan_offset,
          .scan_bytes = abi::u32(scan.size()),
          .is_regular = false,
          .host_refusal = tile.refusal,
          .words = workspace.scratch<abi::u32>(scan.size() / 4 + abi::kJpegSpareWords),
          .interval_ends = workspace.scratch<abi::u32>(format.host->interval_count),
          .ac_starts = workspace.scratch<abi::u32>(blocks),
          .dc_sums = workspace.scratch<abi::i16>(blocks),
          .windows = {},
          .picture = format.picture};
}

void JpegStages::allocate_planes(abi::JpegTile& record, Rect needed, Planes planes) const {
  abi::JpegPicture& picture = record.picture;
  for (int component = 0; component < picture.component_count; ++component) {
    const Rect window = planes == Planes::needed_blocks
                            ? blocks_under(needed, picture, component)
                            : Rect{0, 0, round_up(picture.width, kPaddedPitch),
                                   round_up(picture.height, kPaddedRows)};
    picture.planes[component] = {batch_.workspace.scratch<abi::u8>(window.size().area()),
                                 int(window.width), int(window.x), int(window.y)};
    record.windows[component] = {int(window.width / 8), int(window.size().area() / 64)};
  }
}

void JpegStages::index() const {
  batch_.workspace.launch("index_jpeg", {unsigned(tiles_.size()), 1, abi::kIndexJpegThreads, 1},
                          records_);
}

void JpegStages::decode() const {
  const unsigned slices = std::min(divide_up(most_blocks_, abi::kDecodeJpegThreads), 1024);
  batch_.workspace.launch("decode_jpeg",
                          {unsigned(tiles_.size()), slices, abi::kDecodeJpegThreads, 1}, records_);
}

void JpegStages::place() const {
  batch_.workspace.launch("place_jpeg", placing_shape(placement_count_, tallest_), placements_,
                          batch_.layout);
}

}  // namespace cucim
