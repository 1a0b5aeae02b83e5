#include "decode/jpeg/format.h"

#include <algorithm>

#include "codec/jpeg_huffman.h"

namespace cucim {
namespace {

using abi::JpegSymbol;

static_assert(jpeg::kEndOfBlock == abi::kJpegEndOfBlock);

constexpr JpegSymbol kInvalid =
    abi::jpeg_symbol(jpeg::kLongestCode, abi::kJpegInvalidValueBits, abi::kJpegEndOfBlock);

// Returns false for a table that is not legal.
bool stage_huffman_table(Bytes stored, int table, abi::JpegFormat& format,
                         gpu::Workspace& workspace) {
  const auto codes = jpeg::huffman_codes(stored, /*is_ac=*/table >= abi::kJpegFirstAcTable);
  if (codes.empty()) return false;
  std::vector<JpegSymbol> long_codes;
  JpegSymbol* const symbols = format.symbols[table];
  std::ranges::fill(format.symbols[table], JpegSymbol{});
  for (const jpeg::HuffmanCode& code : codes) {
    const JpegSymbol meaning =
        abi::jpeg_symbol(code.bits + code.value_bits, code.value_bits, code.advance);
    const bool is_long = code.bits > abi::kJpegShortCodeBits;
    if (is_long) long_codes.insert(long_codes.end(), code.end() - code.prefix, meaning);
    if (is_long && code.prefix < abi::kJpegTailStart) continue;
    std::fill(symbols + abi::jpeg_table_entry(code.prefix),
              symbols + abi::jpeg_table_entry(code.end()), meaning);
  }
  const auto long_prefixes = abi::u32(long_codes.size());
  long_codes.push_back(kInvalid);
  format.long_codes[table] = {workspace.stage_copy(long_codes), codes.back().end() - long_prefixes,
                              long_prefixes};
  return true;
}

bool stage_huffman_tables(const jpeg::Header& header, abi::JpegFormat& format,
                          gpu::Workspace& workspace) {
  bool is_staged[abi::kJpegTables] = {};
  const auto stage = [&](Bytes stored, int table) {
    return is_staged[table] ||
           (is_staged[table] = stage_huffman_table(stored, table, format, workspace));
  };
  return std::ranges::all_of(header.components, [&](const jpeg::Component& part) {
    return part.dc_table < 2 && part.ac_table < 2 &&
           stage(header.dc_tables[part.dc_table], part.dc_table) &&
           stage(header.ac_tables[part.ac_table], abi::kJpegFirstAcTable + part.ac_table);
  });
}

bool set_coefficients(const jpeg::Header& header, abi::JpegFormat& format) {
  for (std::size_t component = 0; component < header.components.size(); ++component) {
    const Bytes table = header.quantisation_tables[header.components[component].quantisation_table];
    if (table.empty()) return false;
    for (int i = 0; i < 64; ++i) {
      const abi::u32 quantiser =
          table.size() == 64 ? table[i] : table[2 * i] << 8 | table[2 * i + 1];
      format.coefficients[component][i] = quantiser << 8 | jpeg::kZigzag[i];
    }
  }
  return true;
}

void set_mcus(const jpeg::Header& header, const abi::JpegPicture& picture,
              abi::JpegFormat& format) {
  format.mcus_across = divide_up(picture.width, 8 * picture.luma_across);
  format.mcu_count = format.mcus_across * divide_up(picture.height, 8 * picture.luma_down);
  format.mcus_in_interval = header.restart_interval ? header.restart_interval : format.mcu_count;
  format.interval_count = divide_up(format.mcu_count, format.mcus_in_interval);

  const int luma_blocks = picture.luma_across * picture.luma_down;
  format.blocks_in_mcu = luma_blocks + picture.component_count - 1;
  format.dc_choice = format.ac_choice = 0;
  for (int slot = 0; slot < format.blocks_in_mcu; ++slot) {
    const jpeg::Component& part = header.components[std::max(0, slot + 1 - luma_blocks)];
    format.dc_choice |= part.dc_table << slot;
    format.ac_choice |= part.ac_table << slot;
  }
  // If the tables do not tell blocks apart, a thread that starts mid-scan can never learn its slot.
  const auto is_uniform = [&](abi::u32 choice) {
    return choice == 0 || choice + 1 == 1u << format.blocks_in_mcu;
  };
  format.choice_period =
      is_uniform(format.dc_choice) && is_uniform(format.ac_choice) ? 1 : format.blocks_in_mcu;
}

std::optional<abi::JpegPicture> picture_of(const jpeg::Header& header) {
  if (!header.is_sequential_huffman || !header.has_one_scan || header.precision != 8)
    return std::nullopt;
  if (header.size.area() == 0) return std::nullopt;
  const auto& parts = header.components;
  abi::JpegPicture picture{
      {}, int(header.size.width), int(header.size.height), int(parts.size()), 1,
      1,  header.is_ycbcr};
  if (parts.size() == 1) return picture;  // a lone component's sampling factors mean nothing
  const auto is_one_block = [](const jpeg::Component& part) {
    return part.blocks_across * part.blocks_down == 1;
  };
  picture.luma_across = parts[0].blocks_across;
  picture.luma_down = parts[0].blocks_down;
  const bool is_supported = parts.size() == 3 && is_one_block(parts[1]) && is_one_block(parts[2]) &&
                            picture.luma_across <= 2 && picture.luma_down <= 2;
  return is_supported ? std::optional(picture) : std::nullopt;
}

}  // namespace

std::optional<StagedFormat> stage_format(jpeg::Header header, gpu::Workspace& workspace) {
  const std::optional<abi::JpegPicture> picture = picture_of(header);
  if (!picture) return std::nullopt;
  const auto staged = workspace.stage<abi::JpegFormat>(1);
  abi::JpegFormat& format = staged.host[0];
  if (!stage_huffman_tables(header, format, workspace) || !set_coefficients(header, format)) {
    return std::nullopt;
  }
  set_mcus(header, *picture, format);
  return StagedFormat{std::move(header), *picture, &format, staged.device};
}

}  // namespace cucim
