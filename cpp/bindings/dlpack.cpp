// DLPack's two capsules. The structures are its ABI, version 1.

#include <numeric>

#include "bindings.h"

namespace cucim::python {
namespace {

constexpr int kCpu = 1, kCuda = 2, kRocm = 10;

struct Tensor {
  void* data;
  std::int32_t device_type, device_id, ndim;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

struct LegacyTensor {
  static constexpr const char* kName = "dltensor";

  Tensor tensor;
  void* owner;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  static constexpr const char* kName = "dltensor_versioned";

  std::uint32_t major = 1, minor = 0;
  void* owner;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags = 0;
  Tensor tensor;
};

template <class Managed>
py::capsule make_capsule(const Pixels& pixels, const std::vector<std::int64_t>& shape) {
  struct Export {
    Managed managed;
    std::shared_ptr<std::uint8_t> memory;
    std::vector<std::int64_t> shape, strides;
  };
  const auto [device_type, device_id] = dlpack_device(pixels);
  auto* held = new Export{{}, pixels.data, shape, shape};
  std::exclusive_scan(shape.rbegin(), shape.rend(), held->strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  held->managed.tensor = {pixels.data.get(),
                          device_type,
                          device_id,
                          int(shape.size()),
                          std::uint8_t(pixels.type.kind),
                          std::uint8_t(8 * pixels.type.bytes),
                          1,
                          held->shape.data(),
                          held->strides.data(),
                          0};
  held->managed.owner = held;
  held->managed.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->owner); };

  // A consumer renames the capsule, and then calls the deleter itself.
  return py::capsule(&held->managed, Managed::kName, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::kName)) return;
    auto* unclaimed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    unclaimed->deleter(unclaimed);
  });
}

}  // namespace

std::pair<int, int> dlpack_device(const Pixels& pixels) {
  if (!pixels.device.is_gpu()) return {kCpu, 0};
  return {gpu::vendor() == gpu::Vendor::amd ? kRocm : kCuda, pixels.device.ordinal};
}

py::capsule export_dlpack(const Pixels& pixels, const std::vector<std::int64_t>& shape,
                          bool is_versioned) {
  return is_versioned ? make_capsule<VersionedTensor>(pixels, shape)
                      : make_capsule<LegacyTensor>(pixels, shape);
}

}  // namespace cucim::python
