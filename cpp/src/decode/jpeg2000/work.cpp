#include "decode/jpeg2000/work.h"

#include <utility>

namespace cucim::jpeg2000 {
namespace {

// With more, the 5/3 wavelet could overflow, and the 9/7's coefficients would not fit.
constexpr int kMostReversiblePlanes = 22, kMostIrreversiblePlanes = 30;
constexpr std::size_t kMostBlockBytes = 1 << 30;  // far above any real block, and within 32 bits

// As the pixels are placed: counted from the component's corner, with its last sample repeated.
Rect samples_under(Rect pixels, const Header& header, const Component& component) {
  const Exponents step = component.subsampling;
  const Rect whole = thinned(header.image, step);
  require(!whole.empty());
  const auto column = [&](std::int64_t x) { return std::min(x >> step.x, whole.width - 1); };
  const auto row = [&](std::int64_t y) { return std::min(y >> step.y, whole.height - 1); };
  return Rect::between(whole.x + column(pixels.x), whole.y + row(pixels.y),
                       whole.x + column(pixels.right() - 1) + 1,
                       whole.y + row(pixels.bottom() - 1) + 1);
}

// Each lifting step reaches one sample further. The kernel mirrors a window at its edges, which
// spoils only that margin.
std::vector<Rect> windows_for(Rect needed, Rect tile, const Coding& coding) {
  const int reach = coding.is_reversible ? 2 : 4;
  std::vector<Rect> windows(coding.levels + 1);
  if (needed = needed.overlap(tile); needed.empty()) return windows;
  for (int resolution = coding.levels; resolution > 0 && !needed.empty(); --resolution) {
    windows[resolution] = needed.grown(reach).overlap(tile);
    needed = thinned(windows[resolution], {1, 1});
    tile = thinned(tile, {1, 1});
  }
  if (!needed.empty()) windows[0] = needed;
  return windows;
}

int lowest_plane_of(const CodeBlock& block, const Component& component) {
  const abi::BitPlanes bits = bit_planes_of(block);
  require(bits.cell_count() <= abi::kMostCells);
  if (block.passes == 0) return 0;
  const auto& [guard_bits, steps] = component.quantisation;
  const int planes = guard_bits + steps[block.band.number()].exponent - 1 - block.zero_planes;
  require(block.passes <= 3 * planes - 2);
  require(planes <=
          (component.coding.is_reversible ? kMostReversiblePlanes : kMostIrreversiblePlanes));
  return planes - bits.planes();
}

}  // namespace

Outline read_outline(Header header, std::vector<std::uint8_t>& joined) {
  require(header.has_end_marker);
  std::vector<Outline::Block> outlines;
  joined.clear();
  for (TileData& tile : header.tiles) {
    const auto [blocks, pieces] = read_packets(header, tile);
    std::vector<std::size_t> ends;
    std::size_t end = joined.size();
    ends.reserve(blocks.size());
    for (const CodeBlock& block : blocks) {
      require(block.byte_count <= kMostBlockBytes);
      const int lowest_plane = lowest_plane_of(block, header.components[block.component]);
      outlines.push_back({std::uint32_t(block.byte_count), std::uint8_t(block.passes),
                          std::uint8_t(lowest_plane)});
      ends.push_back(std::exchange(end, end + block.byte_count));
    }
    joined.resize(end);
    for (const auto& [block, bytes] : pieces) {
      std::ranges::copy(bytes, joined.begin() + ends[block]);
      ends[block] += bytes.size();
    }
    tile.parts = {};
  }
  outlines.shrink_to_fit();
  return {std::move(header), std::move(outlines)};
}

Work find_work(const Outline& outline, Rect needed_pixels) {
  const Header& header = outline.header;
  Work work;
  work.blocks.reserve(outline.blocks.size());
  auto known = outline.blocks.begin();
  std::size_t first_byte = 0;
  for (const TileData& tile : header.tiles) {
    const std::size_t first_pyramid = work.pyramids.size();
    for (const Component& component : header.components) {
      work.pyramids.push_back(
          {int(work.pyramids.size() - first_pyramid),
           windows_for(samples_under(needed_pixels, header, component),
                       thinned(tile.area, component.subsampling), component.coding)});
    }
    for (CodeBlock& block : lay_out(header, tile).blocks) {
      const auto [byte_count, passes, lowest_plane] = *known++;
      block.byte_count = byte_count, block.passes = passes;
      const Pyramid& pyramid = work.pyramids[first_pyramid + block.component];
      const Rect needed = in_band(pyramid.windows[block.band.resolution], block.band);
      if (!needed.overlap(block.area).empty())
        work.blocks.push_back({block, first_byte, lowest_plane});
      first_byte += byte_count;
    }
  }
  return work;
}

}  // namespace cucim::jpeg2000
