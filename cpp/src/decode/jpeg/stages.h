#pragma once

#include <deque>

#include "decode/jpeg/decoders.h"
#include "decode/jpeg/format.h"

namespace cucim {

// A batch of JPEG tiles made ready for the kernels, and the launch of each stage.
class JpegStages {
 public:
  // The hardware decodes whole pictures into padded planes, and knows nothing of the cache.
  enum class Planes { needed_blocks, for_hardware };

  struct Tile {
    const EncodedTile* encoded;
    const StagedFormat* format;
    const abi::JpegPicture* picture;
  };

  static bool takes(const Encoding& encoding);

  // Refuses the tiles whose headers are damaged or are not for the kernels.
  JpegStages(TileBatch& batch, Planes planes);

  // Those that were not refused. The stages need at least one.
  const std::vector<Tile>& tiles() const { return tiles_; }

  void index() const;   // finds every block, and refuses scans that are irregular
  void decode() const;  // fills the planes
  void place() const;   // from the planes to the result

 private:
  const StagedFormat* format_of(const EncodedTile& tile);
  std::size_t scan_bytes_of(const EncodedTile& tile, const StagedFormat& format) const;
  void allocate_scan(abi::JpegTile& record, EncodedTile& tile, const StagedFormat& format,
                     DeviceCache* cache) const;
  void allocate_planes(abi::JpegTile& record, Rect needed, Planes planes) const;

  const TileBatch& batch_;
  std::deque<StagedFormat> formats_;
  std::shared_ptr<const std::vector<std::uint8_t>> last_header_;
  std::vector<Tile> tiles_;
  abi::JpegTile* records_;
  const abi::JpegPlacement* placements_;
  std::size_t placement_count_ = 0, longest_scan_ = 0;
  bool needs_index_ = false;
  int most_blocks_ = 0, tallest_ = 0;
};

}  // namespace cucim
