#include "codec/jpeg2000_packets.h"

#include <bit>
#include <utility>

#include "cucim/error.h"
#include "support/text.h"

namespace cucim::jpeg2000 {
namespace {

constexpr std::uint8_t kStartOfPacket = 0x91, kEndOfPacketHeader = 0x92;
constexpr int kStartOfPacketBytes = 6;
constexpr int kMostZeroPlanes = 64, kMostLengthBits = 28;
constexpr std::size_t kMostBlockVisits = 1 << 24;
constexpr std::size_t kMostPadding = 16;  // the standard allows none, but it does no harm

// The highest bit of each byte comes first. After 0xFF it is stuffing.
class HeaderBits {
 public:
  explicit HeaderBits(Bytes& rest) : rest_(rest) {}

  bool flag() {
    if (left_ == 0) next_byte();
    return byte_ >> --left_ & 1;
  }

  int number(int bits) {
    int value = 0;
    while (bits-- > 0) value = 2 * value + flag();
    return value;
  }

  void finish() {
    if (byte_ == 0xFF) next_byte();
  }

 private:
  void next_byte() {
    require(!rest_.empty());
    left_ = byte_ == 0xFF ? 7 : 8;
    byte_ = rest_.front();
    rest_ = rest_.subspan(1);
  }

  Bytes& rest_;
  int byte_ = 0, left_ = 0;
};

// A number for each block of a grid, coded in a pyramid of minima (B.10.2).
class TagTree {
 public:
  struct Node {
    int least = 0;
    bool is_known = false;
  };

  // A tile has about a hundred tiny trees, so they share one list of nodes.
  TagTree(const BlockGrid& grid, std::vector<Node>& nodes)
      : across_(grid.across),
        down_(grid.down),
        depth_(std::bit_width(unsigned(std::max(across_, down_) - 1))),
        nodes_(nodes),
        first_node_(nodes.size()) {
    std::size_t count = first_node_;
    for (int level = 0; level <= depth_; ++level) count += across(level) * down(level);
    nodes_.resize(count);
  }

  // The number of the block, or `limit` if it is that or more.
  int read(HeaderBits& bits, int block, int limit) {
    const int x = block % across_, y = block / across_;
    int least = 0;
    Node* nodes = &nodes_[first_node_];
    for (int level = depth_; level >= 0; nodes += across(level) * down(level), --level) {
      Node& node = nodes[(y >> level) * across(level) + (x >> level)];
      node.least = std::max(node.least, least);
      while (!node.is_known && node.least < limit) {
        node.is_known = bits.flag();
        node.least += !node.is_known;
      }
      least = node.least;
    }
    return least;
  }

 private:
  int across(int level) const { return ((across_ - 1) >> level) + 1; }
  int down(int level) const { return ((down_ - 1) >> level) + 1; }

  int across_, down_, depth_;
  std::vector<Node>& nodes_;
  std::size_t first_node_;
};

// Table B.4: fields of growing width, in which all ones means that the next one follows.
int read_pass_count(HeaderBits& bits) {
  int count = 1;
  for (const int width : {1, 1, 2, 5, 7}) {
    const int field = bits.number(width);
    count += field;
    if (field != (1 << width) - 1) break;
  }
  return count;
}

class PacketReader {
 public:
  PacketReader(const Header& header, const TileData& tile)
      : header_(header), layout_(lay_out(header, tile)), later_parts_(tile.parts) {
    require(header.layers * layout_.blocks.size() <= kMostBlockVisits);
    trees_.reserve(layout_.grids.size());
    nodes_.reserve(3 * layout_.blocks.size());
    pieces_.reserve(layout_.blocks.size());
    for (const BlockGrid& grid : layout_.grids) trees_.push_back({{grid, nodes_}, {grid, nodes_}});
  }

  Contents read() && {
    for (std::span<const Precinct> rest = layout_.precincts; !rest.empty();) {
      const auto group = rest.first(count_within_layer_loop(rest));
      for (int layer = 0; layer < header_.layers; ++layer) {
        for (const Precinct& precinct : group) read_packet(precinct, layer);
      }
      rest = rest.subspan(group.size());
    }
    std::size_t left = rest_.size();
    for (const Bytes part : later_parts_) left += part.size();
    if (left > kMostPadding) {
      throw ReadError(concat("damaged JPEG 2000 stream: ", left, " bytes are in no packet"));
    }
    require(left == 0);
    return {std::move(layout_.blocks), std::move(pieces_)};
  }

 private:
  struct Trees {
    TagTree first_layers, zero_planes;
  };
  struct Promise {
    std::size_t block, byte_count;
  };

  std::size_t count_within_layer_loop(std::span<const Precinct> precincts) const {
    if (header_.progression == Progression::lrcp) return precincts.size();
    if (header_.progression != Progression::rlcp) return 1;
    return std::ranges::count(precincts, precincts[0].resolution, &Precinct::resolution);
  }

  Bytes take(std::size_t count) {
    require(count <= rest_.size());
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  bool is_at_marker(std::uint8_t marker) const {
    return rest_.size() >= 2 && rest_[0] == 0xFF && rest_[1] == marker;
  }

  void read_packet(const Precinct& precinct, int layer) {
    if (rest_.empty()) {
      require(!later_parts_.empty());
      rest_ = later_parts_.front();
      later_parts_ = later_parts_.subspan(1);
    }
    if (header_.may_mark_packets && is_at_marker(kStartOfPacket)) take(kStartOfPacketBytes);

    promises_.clear();
    HeaderBits bits(rest_);
    if (bits.flag()) {
      for (std::size_t i = 0; i < precinct.grid_count; ++i) {
        read_grid(bits, precinct.first_grid + i, layer);
      }
    }
    bits.finish();
    if (header_.marks_packet_headers) {
      require(is_at_marker(kEndOfPacketHeader));
      take(2);
    }
    for (const auto [block, byte_count] : promises_) pieces_.push_back({block, take(byte_count)});
  }

  void read_grid(HeaderBits& bits, std::size_t number, int layer) {
    const BlockGrid& grid = layout_.grids[number];
    Trees& trees = trees_[number];
    for (int i = 0; i < grid.across * grid.down; ++i) {
      CodeBlock& block = layout_.blocks[grid.first + i];
      const bool is_new = block.passes == 0;
      if (is_new ? trees.first_layers.read(bits, i, layer + 1) > layer : !bits.flag()) continue;
      if (is_new) block.zero_planes = trees.zero_planes.read(bits, i, kMostZeroPlanes);
      const int passes = read_pass_count(bits);
      while (bits.flag()) require(++block.length_bits <= kMostLengthBits);
      const int length_bits = block.length_bits + std::bit_width(unsigned(passes)) - 1;
      require(block.zero_planes < kMostZeroPlanes && length_bits <= kMostLengthBits);
      promises_.push_back({grid.first + i, std::size_t(bits.number(length_bits))});
      block.passes += passes;
      block.byte_count += promises_.back().byte_count;
    }
  }

  const Header& header_;
  Layout layout_;
  std::vector<TagTree::Node> nodes_;
  std::vector<Trees> trees_;  // by grid
  Bytes rest_;
  std::span<const Bytes> later_parts_;
  std::vector<Promise> promises_;  // of the packet at hand
  std::vector<Piece> pieces_;
};

}  // namespace

Contents read_packets(const Header& header, const TileData& tile) {
  return PacketReader(header, tile).read();
}

void check_packets(Bytes stream) try {
  const Header header = read_header(stream);
  for (const TileData& tile : header.tiles) read_packets(header, tile);
} catch (const Unsupported&) {
}

}  // namespace cucim::jpeg2000
