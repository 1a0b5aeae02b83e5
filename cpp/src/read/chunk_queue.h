#pragma once

#include <deque>
#include <functional>

#include "decode/worker.h"

namespace cucim {

// The chunks of one reader's jobs, and the threads that take them in order. Each thread carries a
// chunk all the way from the file to the result, so none waits for another.
class ChunkQueue : public std::enable_shared_from_this<ChunkQueue> {
 public:
  using WorkerFactory = std::function<std::unique_ptr<Worker>()>;

  ChunkQueue(int most_threads, WorkerFactory make_worker)
      : most_threads_(most_threads), make_worker_(std::move(make_worker)) {}

  // The caller's thread is one of those that work, unless there are over `most_for_caller` chunks.
  void submit(const std::shared_ptr<Job>& job, std::size_t tiles_in_chunk,
              std::size_t most_for_caller);

  // Drops the chunks that are not begun, and waits for the rest.
  void cancel();

 private:
  void work();
  std::optional<Chunk> next_chunk();

  const int most_threads_;
  const WorkerFactory make_worker_;
  std::mutex mutex_;
  std::condition_variable fell_idle_;
  std::deque<Chunk> chunks_;
  int taking_ = 0;   // threads that will look for another chunk
  int working_ = 0;  // those, and the ones that are finishing their last
};

}  // namespace cucim
