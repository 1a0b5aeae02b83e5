#include "gpu/workspace_pool.h"

#include <condition_variable>

#include "cucim/error.h"

namespace cucim::gpu {
namespace {

class Pool {
 public:
  explicit Pool(Context& context) : context_(context) {}

  WorkspaceLoan borrow(bool may_wait) {
    std::unique_lock lock(mutex_);
    if (!may_wait && (waiting_ > 0 || lent_ == kWorkspacesOnDevice)) return nullptr;
    ++waiting_;
    returned_.wait(lock, [&] { return lent_ < kWorkspacesOnDevice; });
    --waiting_;
    if (idle_.empty()) idle_.push_back(std::make_unique<Workspace>(context_));
    WorkspaceLoan loan(idle_.back().release());
    idle_.pop_back();
    ++lent_;
    return loan;
  }

  void take_back(Workspace* workspace) {
    const std::lock_guard lock(mutex_);
    idle_.emplace_back(workspace);
    --lent_;
    returned_.notify_one();
  }

  void release_idle() {
    const std::lock_guard lock(mutex_);
    for (const auto& workspace : idle_) workspace->release_unused();
  }

 private:
  Context& context_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  int lent_ = 0, waiting_ = 0;
};

}  // namespace

void ReturnWorkspace::operator()(Workspace* workspace) const noexcept {
  try {
    workspace->wait();
  } catch (const GpuError&) {
    // Only work that was already being abandoned is left to wait for here.
  }
  workspace->reset();
  per_device<Pool>(workspace->context()).take_back(workspace);
}

WorkspaceLoan borrow_workspace(Context& context) { return per_device<Pool>(context).borrow(true); }

WorkspaceLoan borrow_workspace_if_free(Context& context) {
  return per_device<Pool>(context).borrow(false);
}

void release_idle_workspaces(Context& context) { per_device<Pool>(context).release_idle(); }

}  // namespace cucim::gpu
