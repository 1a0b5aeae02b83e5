#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace cucim {

// Threads that are started when work needs them, and then kept. Use it through per_process().
class ThreadPool {
 public:
  static constexpr int kMostThreads = 256;

  // Returns false, and leaves the task to the caller, once stopped or if no thread can be had.
  bool run(std::function<void()> task);

  // Takes no more tasks, and waits for those it has.
  void stop();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable has_task_, fell_idle_;
  std::deque<std::function<void()>> tasks_;
  int threads_ = 0, busy_ = 0;
  bool is_stopped_ = false;
};

// How many CPUs this process may run on.
int usable_cpus();

// Calls `action` with each number below `count`, on at most `workers` threads; zero means every
// CPU.
void for_each_in_parallel(std::size_t count, int workers,
                          const std::function<void(std::size_t)>& action);

}  // namespace cucim
