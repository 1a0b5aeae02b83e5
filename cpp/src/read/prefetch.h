#pragma once

#include "plan/job.h"

namespace cucim {

// Fetches the remote tiles of one read ahead of their decoding, on threads that hold no workspace.
class Prefetch {
 public:
  explicit Prefetch(std::shared_ptr<const Level> level);

  bool is_needed() const { return bool(fetcher_); }
  // The level for the read's jobs. Its stores wait for what has been asked for here.
  const std::shared_ptr<const Level>& level() const { return level_; }

  // Asks for the tiles that no cache holds, in the order in which chunks will want them.
  void expect(const Job& job, std::size_t tiles_in_chunk) const;
  // Frees the threads that wait for a tile.
  void abandon() const;

 private:
  std::shared_ptr<const Level> level_;
  std::shared_ptr<Fetcher> fetcher_;
};

}  // namespace cucim
