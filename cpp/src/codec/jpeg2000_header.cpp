#include "codec/jpeg2000_header.h"

#include <bit>
#include <string_view>
#include <utility>

namespace cucim::jpeg2000 {
namespace {

enum Marker : unsigned {
  kStartOfCodestream = 0xFF4F,
  kSize = 0xFF51,
  kCoding = 0xFF52,
  kComponentCoding = 0xFF53,
  kTileLengths = 0xFF55,
  kPacketLengths = 0xFF58,
  kQuantisation = 0xFF5C,
  kComponentQuantisation = 0xFF5D,
  kRegistration = 0xFF63,
  kComment = 0xFF64,
  kStartOfTile = 0xFF90,
  kStartOfData = 0xFF93,
  kEndOfCodestream = 0xFFD9,
};

constexpr std::int64_t kLargestCoordinate = 1 << 30, kMostPixels = 1 << 26, kMostTiles = 4096;
constexpr int kMostBits = 16;

// Big-endian fields, one after another.
class Fields {
 public:
  explicit Fields(Bytes bytes) : rest_(bytes) {}

  std::size_t left() const { return rest_.size(); }

  Bytes take(std::size_t count) {
    require(count <= rest_.size());
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::uint32_t number(int bytes) {
    std::uint32_t value = 0;
    for (const std::uint8_t byte : take(bytes)) value = value << 8 | byte;
    return value;
  }

  int at_most(int bytes, std::uint32_t most) {
    const std::uint32_t value = number(bytes);
    require(value <= most);
    return int(value);
  }

  bool starts_with(Marker marker) const { return left() >= 2 && Fields(rest_).number(2) == marker; }

  // What follows a marker. Its length counts itself.
  Fields segment() { return Fields(take(number(2) - 2)); }

 private:
  Bytes rest_;
};

struct Box {
  std::string_view type;
  Fields content;
};

Box next_box(Fields& file) {
  const std::uint32_t length = file.number(4);
  const std::string_view type(reinterpret_cast<const char*>(file.take(4).data()), 4);
  return {type, Fields(file.take(length == 0 ? file.left() : length - 8))};
}

// What a JP2 file says of its codestream, which has to agree.
struct Wrapping {
  Size size;
  std::size_t components = 0, named_channels = 0;
  bool is_ycbcr = false;
};

// Returns their number. Channels that are named in another order than the stored one are rare.
std::size_t read_channel_names(Fields names) {
  const std::size_t count = names.number(2);
  for (std::size_t channel = 0; channel < count; ++channel) {
    require(names.number(2) == channel);
    const bool is_colour = names.number(2) == 0;
    require(names.number(2) == (is_colour ? channel + 1 : 0));
  }
  require(count > 0);
  return count;
}

Wrapping read_header_boxes(Fields boxes) {
  constexpr unsigned kEnumerated = 1, kYcbcr = 18;
  Wrapping wrapping;
  auto [first, image] = next_box(boxes);
  require(first == "ihdr" && image.left() == 14);
  wrapping.size.height = image.number(4);
  wrapping.size.width = image.number(4);
  wrapping.components = image.number(2);

  auto [second, colour] = next_box(boxes);
  require(second == "colr");
  const bool is_enumerated = colour.number(1) == kEnumerated;
  colour.take(2);
  wrapping.is_ycbcr = is_enumerated && colour.number(4) == kYcbcr;

  while (boxes.left() > 0) {
    const auto [type, content] = next_box(boxes);
    require(type == "res " || (type == "cdef" && !wrapping.named_channels));
    if (type == "cdef") wrapping.named_channels = read_channel_names(content);
  }
  return wrapping;
}

void read_size(Fields size, Header& header) {
  constexpr unsigned kProfilesOfPartOne = 0x3FFF;
  size.at_most(2, kProfilesOfPartOne);
  const auto point = [&] {
    return Point{size.at_most(4, kLargestCoordinate), size.at_most(4, kLargestCoordinate)};
  };
  const Point end = point(), start = point(), tile = point(), first = point();
  header.image = Rect::between(start.x, start.y, end.x, end.y);
  require(!header.image.empty() && header.image.size().area() <= kMostPixels);
  require(!Rect{first.x, first.y, tile.x, tile.y}.overlap({start.x, start.y, 1, 1}).empty());
  for (std::int64_t y = first.y; y < end.y; y += tile.y) {
    for (std::int64_t x = first.x; x < end.x; x += tile.x) {
      require(header.tiles.size() < kMostTiles);
      header.tiles.push_back({header.image.overlap({x, y, tile.x, tile.y}), {}});
    }
  }

  header.components.resize(size.at_most(2, kMostComponents));
  const unsigned depth = Fields(size).number(1);
  header.precision = depth % 128 + 1;
  header.is_signed = depth >= 128;
  for (Component& component : header.components) {
    require(size.number(1) == depth);
    const unsigned across = size.number(1), down = size.number(1);
    require(std::has_single_bit(across) && std::has_single_bit(down));
    component.subsampling = {std::countr_zero(across), std::countr_zero(down)};
  }
  require(header.precision <= kMostBits && size.left() == 0);
}

Coding read_coding(Fields& fields, bool has_precincts) {
  Coding coding;
  coding.levels = fields.at_most(1, kMostLevels);
  coding.block = {fields.at_most(1, 8) + 2, fields.at_most(1, 8) + 2};
  const bool has_default_block_style = fields.number(1) == 0;
  coding.is_reversible = fields.at_most(1, 1);
  for (int resolution = 0; resolution <= coding.levels; ++resolution) {
    const int both = has_precincts ? fields.number(1) : 0xFF;
    coding.precincts[resolution] = {both % 16, both / 16};
    require(resolution == 0 || (both % 16 && both / 16));
  }
  require(has_default_block_style && coding.block.x + coding.block.y <= 12 && fields.left() == 0);
  return coding;
}

void read_default_coding(Fields fields, Header& header) {
  const int style = fields.at_most(1, 7);
  header.may_mark_packets = style & 2;
  header.marks_packet_headers = style & 4;
  header.progression = Progression(fields.at_most(1, int(Progression::cprl)));
  header.layers = fields.number(2);
  header.has_colour_transform = fields.at_most(1, 1);
  const Coding coding = read_coding(fields, style & 1);
  for (Component& component : header.components) component.coding = coding;
}

Quantisation read_quantisation(Fields fields) {
  enum { kNone, kDerived, kListed };
  const int both = fields.number(1), style = both % 32;
  require(style <= kListed);
  Quantisation quantisation{both / 32, {}};
  auto& steps = quantisation.steps;
  do {
    const int step = style == kNone ? fields.number(1) / 8 * 2048 : fields.number(2);
    steps.push_back({step / 2048, step % 2048});
  } while (fields.left() > 0);
  require(steps.size() <= (style == kDerived ? 1 : 3 * kMostLevels + 1));
  for (int band = 0; style == kDerived && band < 3 * kMostLevels; ++band) {
    steps.push_back({std::max(0, steps[0].exponent - band / 3), steps[0].mantissa});
  }
  return quantisation;
}

bool holds_whole_tile_lengths(Fields lengths) {
  const unsigned widths = lengths.number(2) % 256, index_bytes = widths / 16 % 4;
  return index_bytes < 3 && lengths.left() % (index_bytes + (widths & 64 ? 4 : 2)) == 0;
}

// The defaults must come once, and before the segments that replace them for one component.
void read_main_header(Fields& stream, Header& header) {
  bool has_coding = false, has_quantisation = false;
  while (!stream.starts_with(kStartOfTile)) {
    const unsigned marker = stream.number(2);
    Fields segment = stream.segment();
    const auto component = [&]() -> Component& {
      return header.components[segment.at_most(1, header.components.size() - 1)];
    };
    if (marker == kCoding && !std::exchange(has_coding, true)) {
      read_default_coding(segment, header);
    } else if (marker == kComponentCoding && has_coding) {
      Coding& coding = component().coding;
      coding = read_coding(segment, segment.at_most(1, 1));
    } else if (marker == kQuantisation && !std::exchange(has_quantisation, true)) {
      const Quantisation quantisation = read_quantisation(segment);
      for (Component& each : header.components) each.quantisation = quantisation;
    } else if (marker == kComponentQuantisation && has_quantisation) {
      Quantisation& quantisation = component().quantisation;
      quantisation = read_quantisation(segment);
    } else {
      require(marker == kComment || (marker == kTileLengths && holds_whole_tile_lengths(segment)) ||
              (marker == kRegistration && segment.left() == 4 * header.components.size()));
    }
  }
}

void check_components(const Header& header) {
  require(header.layers > 0 && header.components.size() >= (header.has_colour_transform ? 3 : 1));
  for (const auto& [subsampling, coding, quantisation] : header.components) {
    require(coding.is_reversible == header.components[0].coding.is_reversible);
    require(int(quantisation.steps.size()) > 3 * coding.levels);
    require(!header.has_colour_transform || subsampling.x + subsampling.y == 0);
  }
}

Bytes packets_in(Fields part) {
  for (unsigned marker; (marker = part.number(2)) != kStartOfData;) {
    Fields segment = part.segment();
    const Bytes content = segment.take(segment.left());
    require(marker == kComment ||
            (marker == kPacketLengths && content.size() > 1 && content.back() < 128));
  }
  require(part.left() > 0);
  return part.take(part.left());
}

void read_tile_parts(Fields& stream, Header& header) {
  constexpr int kIntroductionBytes = 12;
  std::vector<std::size_t> promised(header.tiles.size());
  while (stream.starts_with(kStartOfTile)) {
    require(stream.number(4) % 65536 == kIntroductionBytes - 2);
    const int tile = stream.at_most(2, header.tiles.size() - 1);
    std::vector<Bytes>& parts = header.tiles[tile].parts;
    const std::size_t length = stream.number(4), index = stream.number(1), count = stream.number(1);
    require(index == parts.size() && (count == 0 || count > index));
    require(promised[tile] == 0 || promised[tile] == count);
    promised[tile] = count;
    // With no length, it runs up to the end marker.
    parts.push_back(
        packets_in(Fields(stream.take(length ? length - kIntroductionBytes : stream.left() - 2))));
  }
  for (std::size_t tile = 0; tile < promised.size(); ++tile) {
    require(header.tiles[tile].parts.size() >= std::max<std::size_t>(1, promised[tile]));
  }
  header.has_end_marker = stream.starts_with(kEndOfCodestream);
}

Header read_codestream(Fields stream) {
  Header header;
  require(stream.number(2) == kStartOfCodestream && stream.number(2) == kSize);
  read_size(stream.segment(), header);
  require(!header.components.empty());
  read_main_header(stream, header);
  check_components(header);
  read_tile_parts(stream, header);
  return header;
}

Header read_file(Fields file) {
  auto [first, signature] = next_box(file);
  require(first == "jP  " && signature.left() == 4 && signature.number(4) == 0x0D0A870A);
  const auto [second, brands] = next_box(file);
  require(second == "ftyp" && brands.left() >= 8 && brands.left() % 4 == 0);
  const auto [third, boxes] = next_box(file);
  require(third == "jp2h");
  const Wrapping wrapping = read_header_boxes(boxes);

  Box box = next_box(file);
  while (box.type == "xml " || box.type == "uuid") box = next_box(file);
  require(box.type == "jp2c" && file.left() <= 1);  // DICOM pads to an even length
  Header header = read_codestream(box.content);
  require(wrapping.size == header.image.size() && wrapping.components == header.components.size());
  require(wrapping.named_channels == 0 || wrapping.named_channels == wrapping.components);
  header.is_called_ycbcr = wrapping.is_ycbcr;
  return header;
}

}  // namespace

Header read_header(Bytes stream) {
  const Fields fields(stream);
  return fields.starts_with(kStartOfCodestream) ? read_codestream(fields) : read_file(fields);
}

}  // namespace cucim::jpeg2000
