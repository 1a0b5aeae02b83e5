// Each device has a fixed number of workspaces, which bounds scratch memory however many threads
// read. Borrow and return them inside the device's scope.
#pragma once

#include <memory>

#include "gpu/workspace.h"

namespace cucim::gpu {

constexpr int kWorkspacesOnDevice = 24;

// Returning a workspace waits for its stream, and takes its memory back.
struct ReturnWorkspace {
  void operator()(Workspace* workspace) const noexcept;
};
using WorkspaceLoan = std::unique_ptr<Workspace, ReturnWorkspace>;

// Waits for one. A thread that already holds one must not wait, and uses the second form.
WorkspaceLoan borrow_workspace(Context& context);
WorkspaceLoan borrow_workspace_if_free(Context& context);

// Gives the driver the memory of those that are not lent.
void release_idle_workspaces(Context& context);

}  // namespace cucim::gpu
