#include "read/chunk_queue.h"

#include "read/thread_pool.h"
#include "support/per_process.h"

namespace cucim {

void ChunkQueue::submit(const std::shared_ptr<Job>& job, std::size_t tiles_in_chunk,
                        std::size_t most_for_caller) {
  std::unique_lock lock(mutex_);
  const std::span<const TileUse> tiles = job->plan().tiles;
  for (std::size_t first = 0; first < tiles.size(); first += tiles_in_chunk) {
    for (const PlaneRoutes& plane : job->planes()) {
      chunks_.emplace_back(job, plane,
                           tiles.subspan(first, std::min(tiles_in_chunk, tiles.size() - first)));
    }
  }
  const bool is_quick = chunks_.size() <= most_for_caller;
  const int new_threads = int(std::min<std::size_t>(most_threads_ - taking_, chunks_.size()));
  taking_ += new_threads;
  working_ += new_threads;
  lock.unlock();
  for (int i = 0; i < new_threads; ++i) {
    const bool is_the_callers = is_quick && i == new_threads - 1;
    if (is_the_callers ||
        !per_process<ThreadPool>().run([queue = shared_from_this()] { queue->work(); }))
      work();
  }
}

void ChunkQueue::cancel() {
  std::deque<Chunk> dropped;
  std::unique_lock lock(mutex_);
  dropped.swap(chunks_);
  fell_idle_.wait(lock, [&] { return working_ == 0; });
}

void ChunkQueue::work() {
  std::unique_ptr<Worker> worker;
  while (std::optional<Chunk> chunk = next_chunk()) {
    try {
      if (!worker) worker = make_worker_();
    } catch (const std::exception&) {
      chunk->fail();
      continue;
    }
    worker->take(std::move(*chunk));
  }
  worker.reset();
  const std::lock_guard lock(mutex_);
  if (--working_ == 0) fell_idle_.notify_all();
}

std::optional<Chunk> ChunkQueue::next_chunk() {
  const std::lock_guard lock(mutex_);
  if (chunks_.empty()) {
    --taking_;
    return std::nullopt;
  }
  std::optional<Chunk> chunk(std::move(chunks_.front()));
  chunks_.pop_front();
  return chunk;
}

}  // namespace cucim
