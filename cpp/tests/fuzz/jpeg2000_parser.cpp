// Any bytes as a JPEG 2000 stream: the work found in them fits in them and in the picture.

#include "cucim/error.h"
#include "decode/jpeg2000/work.h"

using namespace cucim;
using namespace cucim::jpeg2000;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const Header header = read_header({data, size});
  std::vector<std::uint8_t> joined;
  const Work work =
      find_work(read_outline(header, joined), {header.image.width / 2, 0, 1, header.image.height});
  if (joined.size() > size) std::abort();
  for (const auto& [block, first_byte, lowest_plane] : work.blocks) {
    const Component& component = header.components[block.component];
    const int halvings = component.coding.levels - block.band.resolution;
    const Rect resolution =
        thinned(thinned(header.image, component.subsampling), {halvings, halvings});
    if (block.area.overlap(in_band(resolution, block.band)) != block.area) std::abort();
    if (first_byte + block.byte_count > joined.size() || lowest_plane < 0) std::abort();
  }
  return 0;
} catch (const Unsupported&) {
  return 0;
} catch (const ReadError&) {
  return 0;
}
