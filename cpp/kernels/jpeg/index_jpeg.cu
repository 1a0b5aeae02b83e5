// First stage of JPEG decoding: finds where every 8x8 block of a tile starts, and its DC value.
//
// A scan is one serial stream, but Huffman codes resynchronise: a thread that starts at the wrong
// bit soon falls in step. So each thread walks a stretch of the scan from a guess, then again from
// where its neighbour really ended, until no thread's start changes. One block does one tile.

#include "jpeg/scan.cuh"

constexpr u32 kLeastBitsEach = 512;  // shorter stretches would seldom fall in step

// Only the lengths of AC codes matter here, so one look-up steps over all that begin in the next
// few bits. Such a run is a symbol with the sum of their bits and of their advances.
class Tables {
 public:
  // The whole block calls this.
  __device__ void load(const JpegFormat& format) {
    codes_.load(format);
    __syncthreads();
    for (int entry = threadIdx.x; entry < kEntries; entry += kIndexJpegThreads) {
      const u32 prefix = min(entry << kShift, entry - (kJpegTailStart >> kShift) + kJpegTailStart);
#pragma unroll
      for (int table = 0; table < kJpegTables; ++table) {
        const bool has_runs = table >= kJpegFirstAcTable && prefix < kJpegTailStart;
        const JpegSymbol step = has_runs ? run_at(table, prefix << 16)
                                         : codes_.short_symbol(table, prefix << 16).packed;
        steps_[table][entry] = step ? step : kTooFar;
      }
    }
    __syncthreads();
  }

  // The next code, or the next few of the same block.
  __device__ Symbol step(u32 table, u32 zigzag, u32 next_bits) const {
    const Symbol step = {steps_[table][jpeg_table_entry<kRunBits>(next_bits >> 16)]};
    if (__builtin_expect(zigzag + step.advance() % kJpegEndOfBlock < 63, 1)) return step;
    return codes_.symbol(table, next_bits);
  }

 private:
  static constexpr int kRunBits = 11, kShift = 16 - kRunBits;
  static constexpr int kEntries = (kJpegTailStart >> kShift) + kJpegTailPrefixes;
  static constexpr JpegSymbol kTooFar = jpeg_symbol(0, 0, 63);

  // Zero if not even the first code is known from these bits.
  __device__ JpegSymbol run_at(u32 table, u32 next_bits) const {
    u32 bits = 0, advance = 0;
    for (u32 i = 0; i < kRunBits && bits < kRunBits && advance < kJpegEndOfBlock / 2; ++i) {
      const Symbol code = codes_.short_symbol(table, next_bits << bits);
      const bool is_valid = code.packed != 0 && code.value_bits() != kJpegInvalidValueBits;
      if (!is_valid || bits + code.bits() - code.value_bits() > kRunBits) break;
      bits += code.bits();
      advance += code.advance();
    }
    return jpeg_symbol(bits, 0, advance);
  }

  HuffmanTables<0, kJpegTables> codes_;
  JpegSymbol steps_[kJpegTables][kEntries];
};

// Sixteen bytes of the stored scan, sorted by what they are. Bit n of a mask is for byte n.
struct Piece {
  u32 words[4];
  u32 data = 0, markers = 0;

  __device__ u32 byte(int index) const { return words[index / 4] >> index % 4 * 8 & 0xFF; }

  // `start` is where the piece lies in the scan, chosen to make the load aligned.
  __device__ Piece(const u8* scan, int start, int scan_bytes) : words{0, 0, 0, 0} {
    if (start >= scan_bytes) return;
    const uint4 loaded = *reinterpret_cast<const uint4*>(scan + start);
    words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
    u32 escapes = 0, zeros = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      escapes |= u32(byte(i) == 0xFF) << i;
      zeros |= u32(byte(i) == 0) << i;
    }
    const u32 inside = (0xFFFFu >> max(0, start + 16 - scan_bytes)) & (0xFFFFu << max(0, -start));
    escapes &= inside;
    const u32 escaped = escapes << 1 | u32(start > 0 && scan[start - 1] == 0xFF);
    const u32 before_zero = zeros >> 1 | u32(start + 16 < scan_bytes && scan[start + 16] == 0)
                                             << 15;
    data = inside & ((~escapes & ~escaped) | (escapes & before_zero));
    markers = inside & escaped & ~escapes & ~zeros;
  }
};

// Fills tile.words and tile.interval_ends. Returns whether the markers are the expected ones.
__device__ bool unstuff(const JpegTile& tile, u32 interval_count) {
  u8* const clean = reinterpret_cast<u8*>(tile.words);
  constexpr u32 kHighestByteFirst = 3;
  u32 bytes_done = 0, markers_done = 0;
  bool is_odd = false;
  const int scan_bytes = tile.scan_bytes;
  for (int first = -int(u64(tile.scan) % 16); first < scan_bytes; first += 16 * kIndexJpegThreads) {
    const Piece piece(tile.scan, first + 16 * threadIdx.x, scan_bytes);
    const auto sums =
        block_prefix_sum<kIndexJpegThreads>(u32(__popc(piece.markers) << 16 | __popc(piece.data)));
    u32 at = bytes_done + (sums.before & 0xFFFF), marker = markers_done + (sums.before >> 16);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (piece.data >> i & 1) clean[at++ ^ kHighestByteFirst] = u8(piece.byte(i));
      if (piece.markers >> i & 1) {
        is_odd |= piece.byte(i) != 0xD0 + marker % 8;
        if (marker < interval_count - 1) tile.interval_ends[marker] = 8 * at;
        ++marker;
      }
    }
    bytes_done += sums.total & 0xFFFF;
    markers_done += sums.total >> 16;
  }
  const u32 spare = bytes_done + threadIdx.x;
  if (spare < (bytes_done / 4 + kJpegSpareWords) * 4) clean[spare ^ kHighestByteFirst] = 0;
  if (threadIdx.x == 0) tile.interval_ends[interval_count - 1] = 8 * bytes_done;
  if (__syncthreads_or(is_odd || markers_done != interval_count - 1)) return false;

  for (u32 i = threadIdx.x; i < interval_count; i += kIndexJpegThreads) {
    is_odd |= tile.interval_ends[i] == (i ? tile.interval_ends[i - 1] : 0);
  }
  return !__syncthreads_or(is_odd);
}

// A place between two codes.
struct Cursor {
  u32 bit;
  u16 slot, zigzag;  // which block of the MCU, and which of its coefficients

  __device__ bool operator==(const Cursor& other) const {
    return bit == other.bit && slot == other.slot && zigzag == other.zigzag;
  }
  __device__ bool operator!=(const Cursor& other) const { return !(*this == other); }
};

struct Scan {
  const u32* words;
  const u32* interval_ends;
  const Tables* tables;
  u32 interval_count, dc_choice, ac_choice, choice_period;

  __device__ u32 interval_at(u32 bit) const {
    u32 low = 0;
    for (u32 high = interval_count - 1; low < high;) {
      const u32 middle = (low + high) / 2;
      if (interval_ends[middle] > bit) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  // Tells `visitor` of each code that starts before bit `stop`. Every step moves on by a bit or by
  // an interval, whatever the bytes are.
  template <class Visitor>
  __device__ Cursor walk(Cursor at, u32 stop, Visitor& visitor) const {
    for (u32 interval = interval_at(at.bit); at.bit < stop; ++interval) {
      const u32 end = interval_ends[interval], limit = min(stop, end);
      // The ones that pad an interval's last byte are no code. No code is all ones.
      const u32 last_byte = words[(end - 8) / 32] >> (24 - (end - 8) % 32) & 0xFF;
      const u32 padding_start = end - min(7, __ffs(~last_byte) - 1);
      const u32 codes_end = min(limit, padding_start);

      BitReader reader(words, at.bit);
      u32 slot = at.slot, zigzag = at.zigzag;
      const auto read_code = [&] {
        const u32 table =
            zigzag ? kJpegFirstAcTable + (ac_choice >> slot & 1) : dc_choice >> slot & 1;
        const u32 next_bits = reader.peek();
        const Symbol symbol = tables->step(table, zigzag, next_bits);
        reader.skip(symbol.bits());
        visitor.code(symbol, zigzag == 0, next_bits, reader.position());
        zigzag += symbol.advance();
        if (zigzag >= 64) {
          zigzag = 0;
          slot = slot + 1 == choice_period ? 0 : slot + 1;
        }
      };
      while (reader.position() < codes_end) read_code();
      while (zigzag != 0 && reader.position() < limit) read_code();
      at = {reader.position(), u16(slot), u16(zigzag)};
      if (at.bit < (zigzag ? end : padding_start)) break;
      visitor.interval_end(interval, zigzag == 0 && at.bit <= end);
      at = {end, 0, 0};
    }
    return at;
  }
};

struct BlockCounter {
  u32 blocks = 0;

  __device__ void code(Symbol, bool is_dc, u32, u32) { blocks += is_dc; }
  __device__ void interval_end(u32, bool) {}
};

struct BlockRecorder {
  u32* ac_starts;
  i16* dc_differences;
  u32 block, block_count, blocks_in_interval;
  bool is_odd;

  __device__ void code(Symbol symbol, bool is_dc, u32 next_bits, u32 bit_after) {
    is_odd |= symbol.value_bits() == kJpegInvalidValueBits;
    if (!is_dc) return;
    ac_starts[block] = bit_after;
    dc_differences[block++] = i16(symbol.value(next_bits));
  }

  __device__ void interval_end(u32 interval, bool is_between_blocks) {
    is_odd |= !is_between_blocks || block != min(block_count, (interval + 1) * blocks_in_interval);
  }
};

struct Stretch {
  Cursor start, end;
  u32 blocks;
};

// This thread's stretch of the scan, from where the one before it really ends.
__device__ Stretch settle(const Scan& scan, Cursor start, u32 stop) {
  __shared__ Cursor ends[kIndexJpegThreads];
  const bool follows_another = threadIdx.x > 0 && start.bit < stop;
  Stretch latest = {{~0u, 0, 0}, {}, 0}, earlier = latest;
  // After n rounds the first n threads are right, so these bounds are never the reason to stop.
  for (int round = 0; round < kIndexJpegThreads; ++round) {
    if (start != latest.start) {
      BlockCounter counter;
      const Cursor end = scan.walk(start, stop, counter);
      earlier = latest;
      latest = {start, end, counter.blocks};
    }
    // A neighbour that was misled and is put right often brings back a start that is known.
    for (int hop = 0; hop < kIndexJpegThreads; ++hop) {
      ends[threadIdx.x] = latest.end;
      __syncthreads();
      if (follows_another) start = ends[threadIdx.x - 1];
      const bool is_known = start == earlier.start;
      if (is_known) {
        const Stretch recalled = earlier;
        earlier = latest;
        latest = recalled;
      }
      if (!__syncthreads_or(is_known)) break;
    }
    if (!__syncthreads_or(start != latest.start)) break;
  }
  return latest;
}

// Fills tile.ac_starts, and tile.dc_sums with the differences. Returns whether the scan is regular.
__device__ bool find_blocks(const JpegTile& tile, const Scan& scan) {
  const u32 bit_count = scan.interval_ends[scan.interval_count - 1];
  const u32 bits_each = max(kLeastBitsEach, bit_count / kIndexJpegThreads + 1);
  const u32 stop = min(bit_count, (threadIdx.x + 1) * bits_each);
  const Stretch stretch = settle(scan, {min(bit_count, threadIdx.x * bits_each), 0, 0}, stop);

  const JpegFormat& format = *tile.format;
  const u32 block_count = format.mcu_count * format.blocks_in_mcu;
  const auto blocks = block_prefix_sum<kIndexJpegThreads>(stretch.blocks);
  if (blocks.total != block_count) return false;
  BlockRecorder recorder = {tile.ac_starts,
                            tile.dc_sums,
                            blocks.before,
                            block_count,
                            u32(format.mcus_in_interval * format.blocks_in_mcu),
                            false};
  scan.walk(stretch.start, stop, recorder);
  return !__syncthreads_or(recorder.is_odd);
}

// The sums run on over restart markers, and wrap: decode_jpeg subtracts what came before.
__device__ void sum_dc_differences(const JpegTile& tile) {
  const int mcu_count = tile.format->mcu_count, blocks_in_mcu = tile.format->blocks_in_mcu;
  const int mcus_each = (mcu_count + kIndexJpegThreads - 1) / kIndexJpegThreads;
  i16* const first = tile.dc_sums + min(mcu_count, int(threadIdx.x) * mcus_each) * blocks_in_mcu;
  i16* const end = tile.dc_sums + min(mcu_count, int(threadIdx.x + 1) * mcus_each) * blocks_in_mcu;
  for (int component = 0; component < tile.picture.component_count; ++component) {
    const McuSlots slots(tile.picture, component);
    u32 sum = 0;
    for (const i16* mcu = first; mcu < end; mcu += blocks_in_mcu) {
      for (int slot = slots.first; slot < slots.end(); ++slot) sum += mcu[slot];
    }
    sum = block_prefix_sum<kIndexJpegThreads>(sum).before;
    for (i16* mcu = first; mcu < end; mcu += blocks_in_mcu) {
      for (int slot = slots.first; slot < slots.end(); ++slot) mcu[slot] = i16(sum += mcu[slot]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kIndexJpegThreads) index_jpeg(JpegTile* tiles) {
  __shared__ Tables tables;
  const JpegTile tile = tiles[blockIdx.x];
  if (tile.progress == JpegProgress::indexed) return;
  const JpegFormat& format = *tile.format;
  tables.load(format);
  const Scan scan = {tile.words,
                     tile.interval_ends,
                     &tables,
                     u32(format.interval_count),
                     format.dc_choice,
                     format.ac_choice,
                     u32(format.choice_period)};
  const bool is_unstuffed =
      tile.progress == JpegProgress::unstuffed || unstuff(tile, scan.interval_count);
  const bool is_regular = is_unstuffed && find_blocks(tile, scan);
  if (is_regular) sum_dc_differences(tile);
  if (threadIdx.x != 0) return;
  if (is_regular) tiles[blockIdx.x].progress = JpegProgress::indexed;
  if (!is_regular) *tile.host_refusal = 1;
}
