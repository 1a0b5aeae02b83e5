#include "decode/jpeg2000/tables.h"

#include <bit>

namespace cucim {
namespace {

struct Estimate {
  abi::u32 share, after_more_probable, after_less_probable;
  bool swaps_symbols = false;
};

// Table C.2.
constexpr Estimate kEstimates[abi::kMqStates / 2] = {
    {0x5601, 1, 1, true}, {0x3401, 2, 6},   {0x1801, 3, 9},         {0x0AC1, 4, 12},
    {0x0521, 5, 29},      {0x0221, 38, 33}, {0x5601, 7, 6, true},   {0x5401, 8, 14},
    {0x4801, 9, 14},      {0x3801, 10, 14}, {0x3001, 11, 17},       {0x2401, 12, 18},
    {0x1C01, 13, 20},     {0x1601, 29, 21}, {0x5601, 15, 14, true}, {0x5401, 16, 14},
    {0x5101, 17, 15},     {0x4801, 18, 16}, {0x3801, 19, 17},       {0x3401, 20, 18},
    {0x3001, 21, 19},     {0x2801, 22, 19}, {0x2401, 23, 20},       {0x2201, 24, 21},
    {0x1C01, 25, 22},     {0x1801, 26, 23}, {0x1601, 27, 24},       {0x1401, 28, 25},
    {0x1201, 29, 26},     {0x1101, 30, 27}, {0x0AC1, 31, 28},       {0x09C1, 32, 29},
    {0x08A1, 33, 30},     {0x0521, 34, 31}, {0x0441, 35, 32},       {0x02A1, 36, 33},
    {0x0221, 37, 34},     {0x0141, 38, 35}, {0x0111, 39, 36},       {0x0085, 40, 37},
    {0x0049, 41, 38},     {0x0025, 42, 39}, {0x0015, 43, 40},       {0x0009, 44, 41},
    {0x0005, 45, 42},     {0x0001, 45, 43}, {0x5601, 46, 46}};

// A state is twice the number of its estimate, plus its more probable symbol.
abi::MqState packed_state(abi::u32 state) {
  const Estimate& estimate = kEstimates[state / 2];
  const abi::u32 symbol = state % 2;
  return estimate.share << 16 | symbol << abi::kMqSymbolShift |
         (2 * estimate.after_less_probable + (symbol ^ estimate.swaps_symbols))
             << abi::kMqAfterLessShift |
         (2 * estimate.after_more_probable + symbol);
}

// Table D.1, for a band whose edges run one way: the neighbours along them count most.
int directed_context(int along, int across, int diagonal) {
  if (along == 2) return 8;
  if (along == 1) return across ? 7 : diagonal ? 6 : 5;
  return across ? 2 + across : std::min(diagonal, 2);
}

int diagonal_context(int straight, int diagonal) {
  if (diagonal > 2) return 8;
  return 3 * diagonal + std::min(straight, diagonal == 2 ? 1 : 2);
}

// Tables D.2 and D.3. Turning every sign round gives the same context and the opposite symbol.
int sign_rule(abi::u32 neighbours) {
  const auto sign = [&](abi::u32 which) {
    return neighbours & which ? -1 : neighbours & which >> 1 ? 1 : 0;
  };
  const auto leaning = [&](abi::u32 one, abi::u32 other) {
    return std::clamp(sign(one) + sign(other), -1, 1);
  };
  const int pattern = 3 * leaning(abi::kLeftNeighbour, abi::kRightNeighbour) +
                      leaning(abi::kUpperNeighbour, abi::kLowerNeighbour);
  return 2 * (abi::kFirstSignContext + std::abs(pattern)) + (pattern < 0);
}

abi::BlockTables make_tables() {
  abi::BlockTables tables{};
  for (int state = 0; state < abi::kMqStates; ++state) tables.states[state] = packed_state(state);
  // Table D.7.
  tables.first_states[0] = 2 * 4;
  tables.first_states[abi::kRunContext] = 2 * 3;
  tables.first_states[abi::kUniformContext] = 2 * 46;

  constexpr abi::u32 kCorners = 0b101'000'101;
  for (abi::u32 near = 0; near < 512; ++near) {
    const int horizontal = std::popcount(near & (abi::kLeftNeighbour | abi::kRightNeighbour));
    const int vertical = std::popcount(near & (abi::kUpperNeighbour | abi::kLowerNeighbour));
    const int diagonal = std::popcount(near & kCorners);
    tables.significance[0][near] = directed_context(horizontal, vertical, diagonal);
    tables.significance[1][near] = directed_context(vertical, horizontal, diagonal);
    tables.significance[2][near] = diagonal_context(horizontal + vertical, diagonal);
  }
  for (abi::u32 near = 0; near < 256; ++near) tables.signs[near] = sign_rule(near);
  return tables;
}

}  // namespace

const abi::BlockTables& block_tables() {
  static const abi::BlockTables tables = make_tables();
  return tables;
}

}  // namespace cucim
