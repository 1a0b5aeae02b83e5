// First stage of JPEG decoding: finds where every 8x8 block of a tile starts, and its DC value.
//
// A scan is one serial stream, but Huffman codes resynchronise: a thread that starts at the wrong
// bit soon falls in step. So each thread walks a stretch of the scan from a guess, then again from
// where its neighbour really ended, until no thread's start changes. One block does one tile.
//
// Where luma and chroma have different tables, a guess must also hit the right block of the MCU,
// which costs rounds. If the GPU has room, a tile gets a thread block to try each of them at once.

#include "jpeg/scan.cuh"
#include "jpeg/unstuff.cuh"

// Only the lengths of AC codes matter here, so one look-up steps over all that begin in the next
// few bits. Such a run is a symbol with the sum of their bits and of their advances.
class Tables {
 public:
  // The whole block calls this.
  __device__ void load(const JpegFormat& format) {
    codes_.load(format);
    __syncthreads();
    for (int entry = threadIdx.x; entry < kEntries; entry += blockDim.x) {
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

using Cursor = JpegCursor;
using Stretch = JpegStretch;

__device__ bool operator==(const Cursor& one, const Cursor& other) {
  return one.bit == other.bit && one.slot == other.slot && one.zigzag == other.zigzag;
}
__device__ bool operator!=(const Cursor& one, const Cursor& other) { return !(one == other); }

struct Scan {
  const u32* words;
  const u32* interval_ends;
  const Tables* tables;
  u32 interval_count, dc_choice, ac_choice, choice_period;

  // Where a thread's stretch begins, and the one before it stops.
  __device__ u32 first_bit_of(u32 thread) const {
    const u32 bit_count = interval_ends[interval_count - 1];
    return min(bit_count, thread * max(kLeastJpegStretchBits, bit_count / blockDim.x + 1));
  }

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

__device__ Stretch measure(const Scan& scan, Cursor start, u32 stop) {
  BlockCounter counter;
  const Cursor end = scan.walk(start, stop, counter);
  return {start, end, counter.blocks};
}

// Each thread takes a run-up through the stretch before its own, from this thread block's slot.
// Returns whether the tile's other thread blocks have all finished, so that this one is to go on.
__device__ bool try_slot(const Scan& scan, Stretch* trials, u32* finished) {
  const u32 run_up = max(threadIdx.x, 1u) - 1;
  const u16 slot = run_up ? blockIdx.y % scan.choice_period : 0;
  Stretch trial = {{}, {scan.first_bit_of(run_up), slot, 0}, 0};
#pragma unroll 1
  for (u32 next = threadIdx.x; next <= threadIdx.x + 1; ++next) {
    trial = measure(scan, trial.end, scan.first_bit_of(next));
  }
  trials[blockIdx.y * blockDim.x + threadIdx.x] = trial;
  __threadfence();
  __syncthreads();
  const bool is_last =
      __syncthreads_or(threadIdx.x == 0 && atomicAdd(finished, 1u) == gridDim.y - 1);
  __threadfence();
  return is_last;
}

// The whole block calls this, and waits at a barrier before it calls it again.
__device__ Cursor from_thread_before(Cursor own) {
  __shared__ Cursor last_of_wave[kMostIndexJpegThreads / kWaveSize];
  const int lane = lane_in_wave(), wave = threadIdx.x / kWaveSize;
  if (lane == kWaveSize - 1) last_of_wave[wave] = own;
  const u64 below = wave_shift_up(u64(own.bit) << 32 | u32(own.slot) << 16 | own.zigzag, 1);
  __syncthreads();
  if (lane == 0 && wave > 0) return last_of_wave[wave - 1];
  return {u32(below >> 32), u16(below >> 16), u16(below)};
}

// This thread's stretch of the scan, from where the one before it really ends.
__device__ Stretch settle(const Scan& scan, const Stretch* trials, u32 stop) {
  Cursor start = {scan.first_bit_of(threadIdx.x), 0, 0};
  const bool follows_another = threadIdx.x > 0 && start.bit < stop;
  Stretch latest = {{~0u, 0, 0}, {}, 0}, earlier = latest;
  if (trials) latest = trials[threadIdx.x], start = latest.start;
  // After n rounds the first n threads are right, so these bounds are never the reason to stop.
  for (u32 round = 0; round < blockDim.x; ++round) {
    if (start != latest.start) {
      earlier = latest;
      latest = measure(scan, start, stop);
    }
    // A neighbour that was misled and is put right often brings back a start that is known.
    for (u32 hop = 0; hop < blockDim.x; ++hop) {
      const Cursor neighbours_end = from_thread_before(latest.end);
      if (follows_another) start = neighbours_end;
      for (u32 slot = 0; trials && start != latest.start && slot < gridDim.y; ++slot) {
        const Stretch trial = trials[slot * blockDim.x + threadIdx.x];
        if (start == trial.start) earlier = trial;
      }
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
__device__ bool find_blocks(const JpegTile& tile, const Scan& scan, const Stretch* trials) {
  const u32 stop = scan.first_bit_of(threadIdx.x + 1);
  const Stretch stretch = settle(scan, trials, stop);

  const JpegFormat& format = *tile.format;
  const u32 block_count = format.mcu_count * format.blocks_in_mcu;
  const auto blocks = sum_over_threads(stretch.blocks);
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
  const int mcus_each = (mcu_count + blockDim.x - 1) / blockDim.x;
  i16* const first = tile.dc_sums + min(mcu_count, int(threadIdx.x) * mcus_each) * blocks_in_mcu;
  i16* const end = tile.dc_sums + min(mcu_count, int(threadIdx.x + 1) * mcus_each) * blocks_in_mcu;
  for (int component = 0; component < tile.picture.component_count; ++component) {
    const McuSlots slots(tile.picture, component);
    u32 sum = 0;
    for (const i16* mcu = first; mcu < end; mcu += blocks_in_mcu) {
      for (int slot = slots.first; slot < slots.end(); ++slot) sum += mcu[slot];
    }
    sum = sum_over_threads(sum).before;
    for (i16* mcu = first; mcu < end; mcu += blocks_in_mcu) {
      for (int slot = slots.first; slot < slots.end(); ++slot) mcu[slot] = i16(sum += mcu[slot]);
    }
  }
}

// With `trials`, a tile has gridDim.y thread blocks. They all unstuff it, writing the same bytes.
extern "C" __global__ void __launch_bounds__(kMostIndexJpegThreads)
    index_jpeg(JpegTile* tiles, JpegStretch* trials) {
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
  if (is_unstuffed && trials) {
    trials += blockIdx.x * gridDim.y * blockDim.x;
    if (!try_slot(scan, trials, &tiles[blockIdx.x].slots_tried)) return;
  }
  const bool is_regular = is_unstuffed && find_blocks(tile, scan, trials);
  if (is_regular) sum_dc_differences(tile);
  if (threadIdx.x != 0) return;
  if (is_regular) tiles[blockIdx.x].progress = JpegProgress::indexed;
  if (!is_regular) *tile.host_refusal = 1;
}
