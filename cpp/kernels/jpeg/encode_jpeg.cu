// First stage of JPEG encoding: one thread block writes a tile's scan, with a thread for each 8x8
// block at a time. A thread counts its block's bits, a prefix sum places them, and it writes them.

#include "jpeg/forward_dct.cuh"

constexpr int kMostBlocksInMcu = 6;
constexpr u32 kEndOfBlock = 0x00, kSixteenZeros = 0xF0;

// Where a block lies in its component.
struct BlockPlace {
  int component, left, top;
  int predecessor;  // how many blocks earlier the last of the same component is
  bool is_filler;   // it only completes an MCU, and repeats the mean of the block before

  __device__ BlockPlace(const JpegRecipe& recipe, int number) {
    const int mcu = number / recipe.blocks_in_mcu(), slot = number % recipe.blocks_in_mcu();
    component = max(0, slot + 1 - recipe.luma_side * recipe.luma_side);
    const int side = component == 0 ? recipe.luma_side : 1, in_mcu = component == 0 ? slot : 0;
    predecessor = in_mcu > 0 ? 1 : recipe.blocks_in_mcu() + 1 - side * side;
    left = 8 * (mcu % recipe.mcus_across() * side + in_mcu % 2);
    top = 8 * (mcu / recipe.mcus_across() * side + in_mcu / 2);
    is_filler = left >= recipe.width || top >= recipe.height;
    if (top >= recipe.height) top -= 8, left |= 8;
    if (left >= recipe.width) left -= 8;
  }
};

// Calls `put(bits, count)` for each code of a block, with the value after it (T.81, F.1.2).
template <class Put>
__device__ __forceinline__ void for_each_code(OwnBlock block, int dc_difference, int coefficients,
                                              const JpegComponentTables& tables, const u8* zigzag,
                                              Put put) {
  const auto put_value = [&](const JpegCode* codes, int value) {
    const u32 size = 32 - __clz(abs(value)), code = codes[size];
    put((code >> 16) << size | ((value - (value < 0)) & ((1u << size) - 1)), code % 32 + size);
  };
  put_value(tables.dc, dc_difference);
  int last = 0;
#pragma unroll 1
  for (int i = 1; i < coefficients; ++i) {
    const int value = block[zigzag[i]];
    if (value == 0) continue;
    for (; i - last > 16; last += 16) put_value(tables.ac + kSixteenZeros, 0);
    put_value(tables.ac + 16 * (i - last - 1), value);
    last = i;
  }
  if (last < 63) put_value(tables.ac + kEndOfBlock, 0);
}

// Threads share the words at the ends of their bits, so the words start as zero and are ORed.
class BitWriter {
 public:
  __device__ BitWriter(u32* words, u32 position)
      : word_(words + position / 32), count_(position % 32) {}

  __device__ void put(u32 bits, u32 count) {
    pending_ = pending_ << count | bits;
    count_ += count;
    if (count_ >= 32) atomicOr(word_++, u32(pending_ >> (count_ -= 32)));
  }

  __device__ void finish() {
    if (count_ > 0) atomicOr(word_, u32(pending_ << (32 - count_)));
  }

 private:
  u32* word_;
  u32 count_;
  u64 pending_ = 0;
};

// Returns the number of bits.
__device__ __forceinline__ u32 write_blocks(const JpegRecipe& recipe, const JpegScan& scan,
                                            const JpegTables& tables) {
  __shared__ int means[kMostBlocksInMcu + kEncodeJpegThreads];  // after those of the last round
  int* const own_mean = means + kMostBlocksInMcu + threadIdx.x;
  const OwnBlock block;
  *own_mean = 0;
  u32 position = 0;
  for (int first = 0; first < recipe.block_count(); first += kEncodeJpegThreads) {
    const int number = first + threadIdx.x;
    const bool is_used = number < recipe.block_count();
    const BlockPlace place(recipe, number);
    const JpegComponentTables& own = tables.components[place.component];
    if (is_used) {
      transform_block({recipe, scan, place.component}, place.left, place.top, own.quantisers,
                      block);
    }
    if (threadIdx.x >= kEncodeJpegThreads - kMostBlocksInMcu)
      own_mean[-kEncodeJpegThreads] = *own_mean;
    *own_mean = is_used ? block[0] : 0;
    __syncthreads();

    const int difference = *own_mean - own_mean[-place.predecessor];
    const int coefficients = place.is_filler ? 1 : 64;
    u32 own_bits = 0;
    if (is_used)
      for_each_code(block, difference, coefficients, own, tables.zigzag,
                    [&](u32, u32 count) { own_bits += count; });
    const PrefixSum<u32> bits = block_prefix_sum<kEncodeJpegThreads>(own_bits);
    for (u32 word = (position + 31) / 32 + threadIdx.x; 32 * word < position + bits.total;
         word += kEncodeJpegThreads) {
      scan.words[word] = 0;
    }
    __syncthreads();
    BitWriter writer(scan.words, position + bits.before);
    if (is_used)
      for_each_code(block, difference, coefficients, own, tables.zigzag,
                    [&](u32 code, u32 count) { writer.put(code, count); });
    writer.finish();
    position += bits.total;
  }
  return position;
}

extern "C" __global__ void __launch_bounds__(kEncodeJpegThreads)
    encode_jpeg(JpegScan* scans, JpegRecipe recipe) {
  __shared__ JpegTables tables;
  for (u32 i = threadIdx.x; i < sizeof tables / sizeof(u32); i += kEncodeJpegThreads) {
    reinterpret_cast<u32*>(&tables)[i] = reinterpret_cast<const u32*>(recipe.tables)[i];
  }
  __syncthreads();
  const JpegScan scan = scans[blockIdx.x];
  const u32 bits = write_blocks(recipe, scan, tables), bytes = (bits + 7) / 8;
  if (threadIdx.x == 0) {
    BitWriter padding(scan.words, bits);
    padding.put((1u << (8 * bytes - bits)) - 1, 8 * bytes - bits);
    padding.finish();
  }
  __syncthreads();

  // A zero will follow every byte of all ones, which would otherwise start a marker.
  u32 own_zeros = 0;
  for (u32 word = threadIdx.x; 4 * word < bytes; word += kEncodeJpegThreads) {
    own_zeros += count_full_bytes(scan.words[word]);
  }
  const u32 zeros = block_prefix_sum<kEncodeJpegThreads>(own_zeros).total;
  if (threadIdx.x > 0) return;
  scans[blockIdx.x].byte_count = bytes;
  *scan.host_stuffed_bytes = bytes + zeros;
}
