#include "read/thread_pool.h"

#include <sched.h>

#include <system_error>
#include <thread>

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

}  // namespace cucim
