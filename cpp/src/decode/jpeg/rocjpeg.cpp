// JPEG on AMD's video engines. They fill the planes; our kernels check the scans before, because
// the hardware reports no damage, and convert the colour after, because rocJPEG's is not JPEG's.

#include "cucim/error.h"
#include "decode/jpeg/decoders.h"
#include "decode/jpeg/rocjpeg_engines.h"

namespace cucim {
namespace {

constexpr int kLeastHardwareSide = 64;

PictureKind kind_of(const abi::JpegPicture& picture) {
  return {picture.width, picture.height, picture.component_count, picture.luma_across,
          picture.luma_down};
}

bool suits_hardware(const PictureKind& kind, const jpeg::Header& header) {
  const bool fits = std::min(kind.width, kind.height) >= kLeastHardwareSide &&
                    kind.width <= kRocJpegSurface.width && kind.height <= kRocJpegSurface.height;
  // Of subsampled chroma, rocJPEG leaves out the row or column that an odd side needs.
  const bool keeps_all_chroma =
      kind.luma_across * kind.luma_down == 1 || (kind.width % 2 == 0 && kind.height % 2 == 0);
  return fits && keeps_all_chroma &&
         std::ranges::all_of(header.quantisation_tables,
                             [](Bytes table) { return table.size() <= 64; });
}

void decode_with_rocjpeg(TileBatch& batch) {
  const JpegStages stages(batch, JpegStages::Planes::for_hardware);
  if (stages.tiles().empty()) return;
  stages.index();
  batch.workspace.wait();
  std::map<PictureKind, std::vector<JpegStages::Tile>> alike;
  for (const JpegStages::Tile& tile : stages.tiles()) {
    const PictureKind kind = kind_of(*tile.picture);
    if (!suits_hardware(kind, tile.format->header)) *tile.encoded->refusal = 1;
    if (!*tile.encoded->refusal) alike[kind].push_back(tile);
  }
  for (const auto& [kind, tiles] : alike) {
    try {
      gpu::per_device<RocJpegEngines>(batch.workspace.context()).decode(kind, tiles);
    } catch (const GpuError&) {  // it started for the self-test, but has no handle now
      for (const JpegStages::Tile& tile : tiles) *tile.encoded->refusal = 1;
    }
  }
  stages.place();
}

}  // namespace

const BatchDecoder kRocJpeg{DecoderId::rocjpeg, JpegStages::takes, decode_with_rocjpeg};

}  // namespace cucim
