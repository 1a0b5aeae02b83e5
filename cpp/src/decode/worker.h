#pragma once

#include <memory>

#include "plan/job.h"

namespace cucim {

// Carries out chunks on one thread. A chunk's failures are recorded in its job, never thrown.
// Destroying a worker finishes all that it was given.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual void take(Chunk chunk) = 0;
};

struct BatchDecoder;

std::unique_ptr<Worker> make_host_worker();

// Tiles go to each of `decoders` in turn until one takes them, and at last to the CPU.
std::unique_ptr<Worker> make_gpu_worker(gpu::Device device,
                                        std::vector<const BatchDecoder*> decoders);

}  // namespace cucim
