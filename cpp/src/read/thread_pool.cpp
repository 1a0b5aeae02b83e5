#include "read/thread_pool.h"

#include <sched.h>

#include <atomic>
#include <future>
#include <system_error>
#include <thread>

#include "support/per_process.h"

namespace cucim {

bool ThreadPool::run(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (is_stopped_) return false;
    if (busy_ + int(tasks_.size()) >= threads_ && threads_ < kMostThreads) {
      try {
        std::thread(&ThreadPool::serve, this).detach();
        ++threads_;
      } catch (const std::system_error&) {
        if (threads_ == 0) return false;
      }
    }
    tasks_.push_back(std::move(task));
  }
  has_task_.notify_one();
  return true;
}

void ThreadPool::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  fell_idle_.wait(lock, [&] { return busy_ == 0 && tasks_.empty(); });
}

void ThreadPool::serve() {
  pthread_setname_np(pthread_self(), "cucim-read");
  std::unique_lock lock(mutex_);
  for (;;) {
    has_task_.wait(lock, [&] { return !tasks_.empty(); });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    lock.unlock();
    task();
    task = nullptr;  // what it holds may take locks of its own as it goes
    lock.lock();
    if (--busy_ == 0) fell_idle_.notify_all();
  }
}

int usable_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return int(std::max(1u, std::thread::hardware_concurrency()));
}

void for_each_in_parallel(std::size_t count, int workers,
                          const std::function<void(std::size_t)>& action) {
  std::atomic<std::size_t> next{0};
  std::vector<std::future<void>> shares(std::min<std::size_t>(
      count, workers ? std::min(workers, ThreadPool::kMostThreads) : usable_cpus()));
  for (std::future<void>& share : shares) {
    const auto task = std::make_shared<std::packaged_task<void()>>([&] {
      for (std::size_t i; (i = next++) < count;) action(i);
    });
    share = task->get_future();
    const bool is_the_callers = &share == &shares.back();
    if (is_the_callers || !per_process<ThreadPool>().run([task] { (*task)(); })) (*task)();
  }
  for (const std::future<void>& share : shares) share.wait();
  for (std::future<void>& share : shares) share.get();
}

}  // namespace cucim
