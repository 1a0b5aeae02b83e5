// The codes of a JPEG Huffman table (T.81, annex C), and what each means in a scan.
#pragma once

#include <vector>

#include "cucim/io/source.h"

namespace cucim::jpeg {

constexpr int kLongestCode = 16, kEndOfBlock = 64;

struct HuffmanCode {
  int prefix, bits;  // the code is the highest `bits` of these 16
  int value_bits;    // which follow the code
  int advance;       // in zigzag order, or kEndOfBlock

  // After the last 16-bit prefix that begins with this code.
  int end() const { return prefix + (1 << (kLongestCode - bits)); }
};

// In the order of their prefixes, which is also by length. Empty if the table is not legal.
std::vector<HuffmanCode> huffman_codes(Bytes stored, bool is_ac);

}  // namespace cucim::jpeg
