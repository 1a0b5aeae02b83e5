#include "decode/jpeg2000/work.h"

namespace cucim::jpeg2000 {
namespace {

// With more, the 5/3 wavelet could overflow, and the 9/7's coefficients would not fit.
constexpr int kMostReversiblePlanes = 22, kMostIrreversiblePlanes = 30;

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

void add_tile(Work& work, const Header& header, const TileData& tile, Rect needed_pixels) {
  const std::size_t first_pyramid = work.pyramids.size();
  for (const Component& component : header.components) {
    work.pyramids.push_back(
        {int(work.pyramids.size() - first_pyramid),
         windows_for(samples_under(needed_pixels, header, component),
                     thinned(tile.area, component.subsampling), component.coding)});
  }

  constexpr std::size_t kSkipped = -1;
  const auto [blocks, pieces] = read_packets(header, tile);
  std::vector<std::size_t> ends;
  std::size_t end = work.bytes.size();
  for (const CodeBlock& block : blocks) {
    const int lowest_plane = lowest_plane_of(block, header.components[block.component]);
    const Pyramid& pyramid = work.pyramids[first_pyramid + block.component];
    const Rect needed = in_band(pyramid.windows[block.band.resolution], block.band);
    const bool is_needed = !needed.overlap(block.area).empty();
    ends.push_back(is_needed ? end : kSkipped);
    if (!is_needed) continue;
    work.blocks.push_back({block, end, lowest_plane});
    end += block.byte_count;
  }
  work.bytes.resize(end);
  for (const auto& [block, bytes] : pieces) {
    if (ends[block] == kSkipped) continue;
    std::ranges::copy(bytes, work.bytes.begin() + ends[block]);
    ends[block] += bytes.size();
  }
}

}  // namespace

Work find_work(const Header& header, Rect needed_pixels) {
  require(header.has_end_marker);
  Work work;
  for (const TileData& tile : header.tiles) add_tile(work, header, tile, needed_pixels);
  return work;
}

}  // namespace cucim::jpeg2000
