#pragma once

#include <memory>

#include "cucim/gpu/gpu.h"
#include "cucim/slide/level.h"

namespace cucim {

// `count` images of the same size, one after another, with their channels interleaved.
struct Pixels {
  std::shared_ptr<std::uint8_t> data;
  gpu::Device device;
  std::int64_t count = 1;
  Size size;
  int channels = 0;
  SampleType type;

  std::size_t row_bytes() const { return size.width * channels * type.bytes; }
  std::size_t image_bytes() const { return size.height * row_bytes(); }
  std::size_t bytes() const { return count * image_bytes(); }

  // Throws std::length_error if they exceed the raster limit.
  void check_limit() const;

  // Gives `data` fresh memory on `device`.
  void allocate();

  // Images `first` to `first + count`, in the same memory.
  Pixels slice(std::int64_t first, std::int64_t count) const;
};

// Copies bytes between host memory and a GPU's, after the work that is queued on the GPU.
void upload(gpu::Device device, std::uint8_t* to, Bytes from);
void download(gpu::Device device, MutableBytes to, const std::uint8_t* from);

// The same pixels in new memory on another device, or on the same.
Pixels copy_to(const Pixels& pixels, gpu::Device device);

// Lets regions be read from pixels as from a slide. The images are stacked top to bottom.
Level level_of(const Pixels& pixels, std::string name);

}  // namespace cucim
