#include "codec/jpeg_huffman.h"

namespace cucim::jpeg {

std::vector<HuffmanCode> huffman_codes(Bytes stored, bool is_ac) {
  if (stored.empty()) return {};
  std::vector<HuffmanCode> codes;
  codes.reserve(stored.size());
  for (int bits = 1, prefix = 0; bits <= kLongestCode; ++bits) {
    for (int i = 0; i < stored[bits - 1]; ++i) {
      const int symbol = stored[kLongestCode + codes.size()];
      const int zeros = symbol >> 4, value_bits = symbol & 15;
      const bool ends_block = is_ac && value_bits == 0 && zeros != 15;
      codes.push_back({prefix, bits, value_bits, ends_block ? kEndOfBlock : zeros + 1});
      prefix = codes.back().end();
      const bool is_all_ones = prefix >= 1 << kLongestCode;
      if (is_all_ones || (!is_ac && zeros > 0)) return {};
    }
  }
  return codes;
}

}  // namespace cucim::jpeg
