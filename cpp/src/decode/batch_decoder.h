// A decoder that works on the GPU, on many tiles at once.
#pragma once

#include "decode/counters.h"
#include "gpu/workspace.h"
#include "plan/job.h"

namespace cucim {

struct EncodedTile {
  const TileUse* use;
  gpu::Staged<std::uint8_t> bytes;
  std::uint8_t* refusal;  // in pinned memory, so that kernels can set it too
  // From the device's cache, with no `bytes`; or, with them, on its way there.
  std::optional<ResidentTile> resident;

  bool is_from_cache() const { return bytes.host.empty(); }
};

struct TileBatch {
  const Chunk& chunk;
  gpu::Workspace& workspace;
  abi::Layout layout;
  std::vector<EncodedTile> tiles;
};

// How a decoder is best kept busy.
struct Feeding {
  std::size_t chunk_bytes = 18 << 20;  // of decoded tiles; enough to pay for the launches
  int threads = 8;                     // more only contend for the driver and its hardware queues
};

struct BatchDecoder {
  DecoderId id;
  bool (*takes)(const Encoding&);
  // Queues the work that puts the tiles' rectangles into the result. A tile that it cannot do, or
  // that seems damaged, has its refusal set by the time the stream is idle, and goes to the next.
  void (*enqueue)(TileBatch&);
  // Whether it reads the tiles that the device's cache keeps compressed.
  bool reads_cache = false;
  Feeding (*feeding)(const Level&, bool is_preloaded) = [](const Level&, bool) {
    return Feeding{};
  };
};

}  // namespace cucim
