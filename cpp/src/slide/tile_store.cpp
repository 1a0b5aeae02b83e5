#include "cucim/slide/tile_store.h"

#include <atomic>

#include "cucim/error.h"
#include "support/text.h"

namespace cucim {
namespace {

std::size_t hash_of_numbers(const std::vector<std::uint64_t>& numbers) {
  const std::span bytes = std::as_bytes(std::span(numbers));
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

struct Listing : ByteRanges {
  explicit Listing(ByteRanges ranges)
      : ByteRanges(std::move(ranges)),
        digest(concat(hash_of_numbers(offsets), '+', hash_of_numbers(counts))),
        is_sound(offsets.size()) {}

  std::string digest;
  mutable std::vector<std::atomic<bool>> is_sound;
};

class RangedTiles final : public TileStore {
 public:
  RangedTiles(std::shared_ptr<const Source> source, std::string part,
              std::function<ByteRanges()> list)
      : source_(std::move(source)), part_(std::move(part)), list_(std::move(list)) {}
  ~RangedTiles() override { delete ranges_.load(); }

  std::string identity() const override {
    return source_->identity() + '/' + (part_.empty() ? ranges().digest : part_);
  }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const std::vector<std::uint64_t>&offsets = ranges().offsets, &counts = ranges().counts;
    if (std::size_t(tile) >= std::min(offsets.size(), counts.size())) {
      throw ReadError("the file does not list this tile");
    }
    if (counts[tile] != 0 && !source_->holds(offsets[tile], counts[tile])) {
      throw ReadError("the tile lies beyond the end; is the file cut short?");
    }
    return counts[tile];
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    source_->read(ranges().offsets[tile], out);
  }

  void read_many(std::span<const std::int64_t> tiles,
                 std::span<const MutableBytes> outs) const override {
    // Writers align tiles, and DICOM puts a tag between them.
    constexpr std::uint64_t kMostGapBytes = 256;
    std::uint8_t discarded[kMostGapBytes];
    std::vector<MutableBytes> run;
    for (std::size_t i = 0; i < tiles.size();) {
      const std::uint64_t start = ranges().offsets[tiles[i]];
      run.clear();
      for (std::uint64_t end = start; i < tiles.size(); end += outs[i++].size()) {
        const std::uint64_t gap = ranges().offsets[tiles[i]] - end;
        if (gap > kMostGapBytes) break;
        if (gap > 0) run.emplace_back(discarded, gap);
        run.push_back(outs[i]);
        end += gap;
      }
      source_->read_scattered(start, run);
    }
  }

  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    std::vector<Extent> extents;
    for (const std::int64_t tile : tiles) {
      const std::uint64_t count = byte_count(tile);
      extents.push_back(count ? Extent{source_, ranges().offsets[tile], count} : Extent{});
    }
    return extents;
  }

  std::unique_ptr<Fetcher> make_fetcher() const override { return source_->make_fetcher(); }

  bool is_known_sound(std::int64_t tile) const override { return ranges().is_sound[tile]; }
  void note_sound(std::int64_t tile) const override { ranges().is_sound[tile] = true; }

 private:
  // No lock, which a fork could leave held: threads that race both list, and one list is kept.
  const Listing& ranges() const {
    const Listing* known = ranges_.load();
    if (known) return *known;
    auto listed = std::make_unique<Listing>(list_());
    return ranges_.compare_exchange_strong(known, listed.get()) ? *listed.release() : *known;
  }

  std::shared_ptr<const Source> source_;
  std::string part_;
  std::function<ByteRanges()> list_;
  mutable std::atomic<const Listing*> ranges_{nullptr};
};

}  // namespace

std::shared_ptr<TileStore> tiles_in(std::shared_ptr<const Source> source, std::string part,
                                    std::function<ByteRanges()> list) {
  return std::make_shared<RangedTiles>(std::move(source), std::move(part), std::move(list));
}

}  // namespace cucim
