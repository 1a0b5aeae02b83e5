#pragma once

#include "decode/batch_decoder.h"
#include "read/batch_source.h"

namespace cucim {

// How a request is cut up, so that every thread is kept busy and memory stays bounded.
struct WorkSizes {
  int threads;
  std::size_t batches_in_job;  // small batches are planned and decoded together
  std::size_t jobs_ahead;
  std::size_t least_tiles_in_chunk, most_tiles_in_chunk;
  std::size_t most_chunks_for_caller;  // which cannot be interrupted while it works

  WorkSizes(const ReadRequest& request, const Destination& destination,
            std::span<const BatchDecoder* const> decoders, bool is_remote);

  // Large chunks cost least, but a job with nothing behind it has to be spread over the threads.
  std::size_t tiles_in_chunk(const Job& job, bool is_last_job) const;
};

}  // namespace cucim
