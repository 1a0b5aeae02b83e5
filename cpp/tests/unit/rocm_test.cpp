#include "gpu/rocm.h"

#include <gtest/gtest.h>

#include <fstream>

#include "support/text.h"

namespace cucim::gpu {
namespace {

namespace fs = std::filesystem;

TEST(Rocm, RootsComeInOrder) {
  const fs::path work = fs::canonical(testing::TempDir()) / concat("cucim-rocm-", getpid());
  fs::create_directories(work / "rocm-7/bin");
  fs::create_directories(work / "bin");
  std::ofstream(work / "rocm-7/bin/hipcc");
  fs::create_symlink(work / "rocm-7/bin/hipcc", work / "bin/hipcc");

  const Folders roots =
      rocm_roots({"/home", "/path", concat("/nowhere:", work.string(), "/bin"), {"/site"}});
  fs::remove_all(work);
  EXPECT_EQ(roots, (Folders{"/home", "/path", "/site/_rocm_sdk_core", "/site/_rocm_sdk_libraries",
                            "/site/_rocm_sdk_devel", work / "rocm-7", "/opt/rocm"}));
}

TEST(Rocm, UsrIsNoRoot) {
  const fs::path work = fs::path(testing::TempDir()) / concat("cucim-usr-", getpid());
  fs::create_directories(work);
  fs::create_symlink("/usr/bin/env", work / "hipcc");
  const Folders roots = rocm_roots({"", "", work, {}});
  fs::remove_all(work);
  EXPECT_EQ(roots, Folders{"/opt/rocm"});
}

}  // namespace
}  // namespace cucim::gpu
