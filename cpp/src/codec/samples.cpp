#include "codec/samples.h"

#include <algorithm>
#include <cstring>

#include "cucim/error.h"

namespace cucim {
namespace {

template <class Word, class Action>
void for_needed_rows(const TileExtent& extent, int samples, MutableBytes tile, Action action) {
  const std::size_t row_length = extent.stored.width * samples;
  for (std::int64_t y = extent.needed.y; y < extent.needed.bottom(); ++y) {
    action(std::span(reinterpret_cast<Word*>(tile.data()) + y * row_length, row_length), y);
  }
}

template <class Word>
void add_left_neighbours(std::span<Word> row, std::size_t samples) {
  for (std::size_t i = samples; i < row.size(); ++i) row[i] += row[i - samples];
}

template <class Word>
void swap_bytes(std::span<Word> row) {
  for (Word& word : row) word = Word(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
}

// Samples of odd widths are packed highest bit first, and each row starts on a byte.
template <class Word>
void widen_row(const Encoding& encoding, const std::uint8_t* packed, std::span<Word> row) {
  const int bits = encoding.bits;
  const bool is_signed = encoding.kind == SampleType::Kind::signed_integer;
  std::size_t position = 0;
  for (Word& sample : row) {
    std::uint64_t value = 0;
    if (bits % 8 == 0 && !encoding.big_endian) {
      std::memcpy(&value, packed + position / 8, bits / 8);
      position += bits;
    } else {
      for (const std::size_t end = position + bits; position < end; ++position) {
        value = value << 1 | (packed[position / 8] >> (7 - position % 8) & 1);
      }
    }
    sample = Word(is_signed ? std::int64_t(value << (64 - bits)) >> (64 - bits) : value);
  }
}

// The floating-point predictor stores a row's highest bytes first, then the next highest.
template <class Word>
void gather_bytes(const std::uint8_t* planes, std::span<Word> row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    std::uint64_t value = 0;
    for (std::size_t byte = 0; byte < sizeof(Word); ++byte) {
      value = value << 8 | planes[byte * row.size() + i];
    }
    row[i] = Word(value);
  }
}

// Each block of pixels is stored as its luma samples, then one Cb and one Cr.
void expand_chroma(Size block, const TileExtent& extent, Bytes stored, MutableBytes out) {
  const std::int64_t blocks_across = divide_up(extent.stored.width, block.width);
  for_needed_rows<std::uint8_t>(extent, 3, out, [&](MutableBytes row, std::int64_t y) {
    for (std::int64_t x = 0; x < extent.stored.width; ++x) {
      const Bytes unit =
          stored.subspan((y / block.height * blocks_across + x / block.width) * (block.area() + 2));
      row[3 * x] = unit[y % block.height * block.width + x % block.width];
      row[3 * x + 1] = unit[block.area()];
      row[3 * x + 2] = unit[block.area() + 1];
    }
  });
}

}  // namespace

void reverse_bits(Bytes stream, MutableBytes out) {
  std::ranges::transform(stream, out.begin(), [](std::uint8_t byte) {
    std::uint8_t reversed = 0;
    for (int bit = 0; bit < 8; ++bit) reversed |= (byte >> bit & 1) << (7 - bit);
    return reversed;
  });
}

void interleave_slices(const Encoding& encoding, const TileExtent& extent, Bytes slices,
                       MutableBytes tile) {
  const std::int64_t samples = encoding.samples, left = extent.needed.x,
                     right = extent.needed.right();
  with_word(encoding.sample_bytes(), [&]<class Word>(Word) {
    for_needed_rows<Word>(extent, samples, tile, [&](std::span<Word> row, std::int64_t y) {
      for (std::int64_t sample = 0; sample < samples; ++sample) {
        const Word* const stored = reinterpret_cast<const Word*>(slices.data()) +
                                   (sample * extent.stored.height + y) * extent.stored.width;
        for (std::int64_t x = left; x < right; ++x) row[x * samples + sample] = stored[x];
      }
    });
  });
}

MutableBytes unpack(const Encoding& encoding, const TileExtent& extent, MutableBytes tile,
                    MutableBytes spare) {
  if (encoding.chroma_block.area() > 1) {
    if (least_stored_bytes(encoding, extent) > tile.size()) {
      throw ReadError("the tile is smaller than its chroma subsampling allows");
    }
    expand_chroma(encoding.chroma_block, extent, tile, spare);
    return spare;
  }
  if (encoding.has_low_bytes_first) {
    const std::size_t count = extent.stored.area() * encoding.samples;
    for_needed_rows<std::uint16_t>(extent, encoding.samples, spare, [&](auto row, std::int64_t y) {
      const std::uint8_t* const low = &tile[y * row.size()];
      for (std::size_t i = 0; i < row.size(); ++i)
        row[i] = std::uint16_t(low[i] | low[count + i] << 8);
    });
    return spare;
  }
  const bool is_packed = encoding.bits != 8 * encoding.sample_bytes();
  const bool is_regrouped = encoding.predictor == Predictor::floating_point;
  const MutableBytes out = is_packed || is_regrouped ? spare : tile;
  const std::size_t row_bytes =
      divide_up(extent.stored.width * encoding.samples * encoding.bits, 8);
  with_word(encoding.sample_bytes(), [&]<class Word>(Word) {
    for_needed_rows<Word>(extent, encoding.samples, out, [&](std::span<Word> row, std::int64_t y) {
      const MutableBytes stored = tile.subspan(y * row_bytes, row_bytes);
      if (is_packed) return widen_row(encoding, stored.data(), row);
      if (is_regrouped) {
        add_left_neighbours(stored, encoding.samples);
        return gather_bytes(stored.data(), row);
      }
      if (encoding.big_endian && sizeof(Word) > 1) swap_bytes(row);
      if (encoding.predictor == Predictor::horizontal) add_left_neighbours(row, encoding.samples);
    });
  });
  return out;
}

// Full-range BT.601, as JFIF defines it, in 16 fractional bits.
void convert_ycbcr(const TileExtent& extent, MutableBytes tile) {
  for_needed_rows<std::uint8_t>(extent, 3, tile, [&](MutableBytes row, std::int64_t) {
    for (std::int64_t x = extent.needed.x; x < extent.needed.right(); ++x) {
      const int luma = row[3 * x], cb = row[3 * x + 1] - 128, cr = row[3 * x + 2] - 128;
      const auto with = [luma](int chroma) {
        return std::uint8_t(std::clamp(luma + ((chroma + 32768) >> 16), 0, 255));
      };
      row[3 * x] = with(91881 * cr);
      row[3 * x + 1] = with(-22554 * cb - 46802 * cr);
      row[3 * x + 2] = with(116130 * cb);
    }
  });
}

// Only unsigned samples have a white to count down from, and alpha is never inverted.
void invert(const Encoding& encoding, const TileExtent& extent, MutableBytes tile) {
  if (encoding.kind != SampleType::Kind::unsigned_integer) return;
  with_word(encoding.sample_bytes(), [&]<class Word>(Word) {
    const Word white = Word(~std::uint64_t{0} >> (64 - encoding.bits));
    for_needed_rows<Word>(extent, encoding.samples, tile, [&](std::span<Word> row, std::int64_t) {
      for (std::size_t i = 0; i < row.size(); i += encoding.samples) row[i] ^= white;
    });
  });
}

void apply_palette(const Encoding& encoding, const TileExtent& extent, Bytes indices,
                   MutableBytes rgb) {
  const std::size_t index_bytes = encoding.sample_bytes(), last = encoding.palette.size() / 3 - 1;
  for_needed_rows<std::uint8_t>(extent, 3, rgb, [&](MutableBytes row, std::int64_t y) {
    for (std::int64_t x = extent.needed.x; x < extent.needed.right(); ++x) {
      std::size_t index = 0;
      std::memcpy(&index, &indices[(y * extent.stored.width + x) * index_bytes], index_bytes);
      if (index > last) throw ReadError("a pixel lies outside the palette");
      std::copy_n(&encoding.palette[3 * index], 3, &row[3 * x]);
    }
  });
}

}  // namespace cucim
