// Second stage of JPEG decoding: one thread decodes one needed 8x8 block into its plane.

#include "jpeg/scan.cuh"

// Samples of 8 bits give coefficients whose squares sum to at most 1024^2. Far beyond that, the
// CPU's 16-bit arithmetic overflows, and only the CPU can say what it would give.
constexpr float kMostEnergy = 2000.0f * 2000.0f;

constexpr int kFractionBits = 13, kCarriedBits = 2;

// The inverse DCT of Loeffler, Ligtenberg and Moschytz on eight values `Stride` apart, with the
// fixed-point constants and rounding that make the result equal libjpeg's.
template <int Stride, int Shift>
__device__ __forceinline__ void inverse_dct(int* values) {
  const auto at = [values](int frequency) { return values[frequency * Stride]; };

  const int rounding = 1 << (Shift - 1);
  const int sum = (at(0) + at(4)) * (1 << kFractionBits) + rounding;
  const int difference = (at(0) - at(4)) * (1 << kFractionBits) + rounding;
  const int rotated = (at(2) + at(6)) * 4433;
  const int outer = rotated + at(2) * 6270, inner = rotated - at(6) * 15137;
  const int even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

  const int all_odd = (at(1) + at(3) + at(5) + at(7)) * 9633;
  const int from_1_7 = (at(1) + at(7)) * -7373, from_3_5 = (at(3) + at(5)) * -20995;
  const int from_3_7 = all_odd - (at(3) + at(7)) * 16069;
  const int from_1_5 = all_odd - (at(1) + at(5)) * 3196;
  const int odd[4] = {at(1) * 12299 + from_1_7 + from_1_5, at(3) * 25172 + from_3_5 + from_3_7,
                      at(5) * 16819 + from_3_5 + from_1_5, at(7) * 2446 + from_1_7 + from_3_7};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    values[i * Stride] = (even[i] + odd[i]) >> Shift;
    values[(7 - i) * Stride] = (even[i] - odd[i]) >> Shift;
  }
}

// Each thread's coefficients. They are in shared memory because registers cannot be indexed, and
// interleaved by row so that neighbouring threads load from neighbouring banks.
class Coefficients {
 public:
  __device__ void clear() {
    for (int y = 0; y < 8; ++y) rows_[y][threadIdx.x] = {};
  }
  __device__ void set(u32 place, int value) {
    rows_[place / 8][threadIdx.x].values[place % 8] = i16(value);
  }
  __device__ void copy_to(int* block) const {
#pragma unroll
    for (int y = 0; y < 8; ++y) {
      const Row row = rows_[y][threadIdx.x];
#pragma unroll
      for (int x = 0; x < 8; ++x) block[8 * y + x] = row.values[x];
    }
  }

 private:
  struct alignas(16) Row {
    i16 values[8];
  };
  Row rows_[8][kDecodeJpegThreads];
};

struct SharedState {
  HuffmanTables<kJpegFirstAcTable, 2> ac_tables;
  u32 meanings[3][64];
  Coefficients coefficients;
};

// Returns whether the block is one that a real picture could give.
__device__ bool read_coefficients(SharedState& shared, int component, u32 table, int dc,
                                  BitReader reader) {
  shared.coefficients.clear();
  float energy = 0;
  const auto store = [&](u32 zigzag, int quantised) {
    const u32 meaning = shared.meanings[component][zigzag];
    const int value = quantised * int(meaning >> 8);
    energy += float(value) * float(value);
    shared.coefficients.set(meaning & 0xFF, value);
  };
  store(0, dc);
  for (u32 zigzag = 0; zigzag < 63;) {
    const u32 next_bits = reader.peek();
    const Symbol symbol = shared.ac_tables.symbol(table, next_bits);
    if (symbol.advance() == kJpegEndOfBlock) break;
    zigzag += symbol.advance();
    if (zigzag > 63) return false;
    store(zigzag, symbol.value(next_bits));
    reader.skip(symbol.bits());
  }
  return energy <= kMostEnergy;
}

__device__ void write_samples(const Coefficients& coefficients, u8* target, int pitch) {
  int block[64];
  coefficients.copy_to(block);
#pragma unroll
  for (int x = 0; x < 8; ++x) inverse_dct<8, kFractionBits - kCarriedBits>(block + x);
#pragma unroll
  for (int y = 0; y < 8; ++y) {
    int* const row = block + 8 * y;
    inverse_dct<1, kFractionBits + kCarriedBits + 3>(row);
    u32 packed[2] = {0, 0};
#pragma unroll
    for (int x = 0; x < 8; ++x) packed[x / 4] |= u32(min(255, max(0, row[x] + 128))) << x % 4 * 8;
    *reinterpret_cast<uint2*>(target + i64(y) * pitch) = make_uint2(packed[0], packed[1]);
  }
}

// `needed` counts through the tile's windows, one component after another.
__device__ void decode_block(SharedState& shared, const JpegTile& tile, int needed) {
  int component = 0;
  for (; component < 2 && needed >= tile.windows[component].block_count; ++component) {
    needed -= tile.windows[component].block_count;
  }
  const JpegFormat& format = *tile.format;
  const JpegPlane plane = tile.picture.planes[component];
  const McuSlots slots(tile.picture, component);
  const int column = needed % tile.windows[component].across;
  const int row = needed / tile.windows[component].across;
  const int x = plane.left / 8 + column, y = plane.top / 8 + row;
  const int mcu = y / slots.down * format.mcus_across + x / slots.across;
  const int slot = slots.first + y % slots.down * slots.across + x % slots.across;
  const int block = mcu * format.blocks_in_mcu + slot;

  const int mcu_before_interval = mcu - mcu % format.mcus_in_interval - 1;
  int dc = tile.dc_sums[block];
  if (mcu_before_interval >= 0) {
    dc = i16(dc - tile.dc_sums[mcu_before_interval * format.blocks_in_mcu + slots.end() - 1]);
  }
  if (!read_coefficients(shared, component, format.ac_choice >> slot & 1, dc,
                         BitReader(tile.words, tile.ac_starts[block]))) {
    *tile.host_refusal = 1;
    return;
  }
  write_samples(shared.coefficients, plane.samples + 8 * (i64(row) * plane.pitch + column),
                plane.pitch);
}

extern "C" __global__ void __launch_bounds__(kDecodeJpegThreads)
    decode_jpeg(const JpegTile* tiles) {
  __shared__ SharedState shared;
  const JpegTile& tile = tiles[blockIdx.x];
  const int needed_count =
      tile.windows[0].block_count + tile.windows[1].block_count + tile.windows[2].block_count;
  const int first = blockIdx.y * kDecodeJpegThreads;
  if (first >= needed_count || tile.progress != JpegProgress::indexed) return;

  shared.ac_tables.load(*tile.format);
  for (int i = threadIdx.x; i < 3 * 64; i += kDecodeJpegThreads) {
    shared.meanings[i / 64][i % 64] = tile.format->coefficients[i / 64][i % 64];
  }
  __syncthreads();
  for (int needed = first + threadIdx.x; needed < needed_count;
       needed += gridDim.y * kDecodeJpegThreads) {
    decode_block(shared, tile, needed);
  }
}
