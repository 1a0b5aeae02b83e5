#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace cucim {

// The process's one T. A forked child gets a new one, because the parent's threads and the locks
// that they held are gone. It is never destroyed, so threads may use it while the process exits.
template <class T>
T& per_process() {
  static std::atomic<T*> instance{nullptr};
  T* existing = instance.load();
  if (existing) return *existing;
  auto made = std::make_unique<T>();
  if (!instance.compare_exchange_strong(existing, made.get())) return *existing;
  pthread_atfork(nullptr, nullptr, [] { instance.store(nullptr); });
  return *made.release();
}

}  // namespace cucim
