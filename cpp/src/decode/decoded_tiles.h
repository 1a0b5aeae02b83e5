// The last step on the GPU: tiles that no GPU decoder took, those cached as pixels, and fill.
#pragma once

#include "decode/cpu_tiles.h"
#include "gpu/workspace.h"

namespace cucim {

struct DecodedTile {
  const TileUse* use;
  std::optional<ResidentTile> resident;  // without it, the CPU decodes the tile
};

// Returns once their rectangles are in the result.
void place_decoded_tiles(const Chunk& chunk, std::span<DecodedTile> tiles, CpuTiles& cpu,
                         gpu::Workspace& workspace, const abi::Layout& layout);

}  // namespace cucim
