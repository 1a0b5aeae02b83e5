#include "gpu/kernel_sources.h"

#include <gtest/gtest.h>

namespace cucim::gpu {
namespace {

TEST(KernelSource, HoldsItsOwnHeadersOnceAndNoOthers) {
  const std::string source = kernel_source("place_jpeg");
  EXPECT_NE(source.find("struct Layout"), source.npos);
  EXPECT_EQ(source.find("struct Layout"), source.rfind("struct Layout"));
  EXPECT_LT(source.find("kWaveSize"), source.find("struct Layout"));
  EXPECT_EQ(source.find("Jpeg2000"), source.npos);
  EXPECT_EQ(source.find("#include"), source.npos);
}

}  // namespace
}  // namespace cucim::gpu
