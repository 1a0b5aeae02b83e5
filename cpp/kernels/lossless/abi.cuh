// What the host hands to the lossless kernels. Both compile this file.
#pragma once

#include "lossless/zstd_abi.cuh"

// Positions in a stream, coded or expanded, must leave room for a tag in the same word.
constexpr u32 kMostStreamBytes = 1 << 25;

enum class Checksum : u32 { none, adler32, crc32, xxh64 };

// Bytes that can be expanded by themselves: a tile's whole stream, or a part of one in Blosc.
struct Piece {
  const u8* source;
  u8* target;
  u8* host_refusal;  // in pinned memory; a kernel sets it to leave the tile to the CPU
  u32 source_bytes, least_bytes, most_bytes;
  u32 size;  // of what was expanded; zero until then, and if it was refused
  Checksum checksum;
  u32 expected_checksum;
  ZstdFrame zstd;
};

enum class Shuffle : u32 {
  none,
  bytes,  // the first byte of every element, then the second of each, and so on
  bits,   // the same for single bits
  bytes_from_last,
};

// Elements that were shuffled block by block.
struct Shuffling {
  Shuffle kind;
  u32 block_bytes, element_bytes;
};

struct ShuffledBytes {
  const u8* source;
  u8* target;
  u32 size;
  Shuffling shuffling;
};

struct StoredRows {
  u8* first;
  u32 count;
};

// How the samples of a row are stored. It is the same for every row of a launch.
struct RowFormat {
  u32 pixels, samples, sample_bytes;
  u32 is_big_endian, holds_differences;
};

// A tile waits for its slowest stream, so long streams get many threads. LZ4's are short, and
// spend most of their time in one thread.
constexpr int kLzwThreads = 1024;
constexpr int kDeflateThreads = 1024;
constexpr int kZstdThreads = 1024;
constexpr int kLz4Threads = 256;
constexpr int kCopyThreads = 512, kChecksumThreads = 1024, kRearrangeThreads = 256;
