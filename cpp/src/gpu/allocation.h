// Where memory is short, these give the device's idle scratch and result memory back to the driver
// and try again, before they throw GpuOutOfMemory. Call them inside the device's scope.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cucim::gpu {

class Context;

std::uint8_t* allocate_on_device(Context& context, std::size_t bytes);
std::uint8_t* allocate_pinned(Context& context, std::size_t bytes);

}  // namespace cucim::gpu
