// The descriptions of Zstandard's entropy codes (RFC 8878, section 4). Each function takes one from
// the front of `fields`, and throws ReadError if it is irregular.
#pragma once

#include "codec/byte_reader.h"
#include "gpu/kernel_abi.h"

namespace cucim::lossless {

abi::FseCounts read_fse_counts(ByteReader& fields, int most_bits, int symbol_count);

// Sets the block's `huffman_weights` and `huffman_bits`.
void read_huffman_weights(ByteReader& fields, abi::ZstdBlock& block);

}  // namespace cucim::lossless
