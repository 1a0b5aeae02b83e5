#pragma once

#include <atomic>

namespace cucim {

struct Tracer {
  int (*push)(const char* name);
  int (*pop)();
};

// Null while tracing is off.
inline std::atomic<const Tracer*> tracer{nullptr};

// Shows a scope in the vendor's profiler.
class TraceRange {
 public:
  explicit TraceRange(const char* name) : tracer_(tracer.load()) {
    if (tracer_) tracer_->push(name);
  }
  TraceRange(const TraceRange&) = delete;
  ~TraceRange() {
    if (tracer_) tracer_->pop();
  }

 private:
  const Tracer* tracer_;
};

}  // namespace cucim
