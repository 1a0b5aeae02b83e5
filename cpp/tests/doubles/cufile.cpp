// libcufile. Emulated device memory is the host's, so direct storage is a plain read or write.

#include <unistd.h>

#include <cstdint>

namespace {

struct Status {
  int error, driver_error;
};

struct Descriptor {
  int type;
  std::intptr_t file;
  const void* operations;
};

}  // namespace

extern "C" {

int transfers = 0;

Status cuFileDriverOpen() { return {}; }
void cuFileHandleDeregister(std::intptr_t) {}

Status cuFileHandleRegister(std::intptr_t* handle, const Descriptor* descriptor) {
  *handle = int(descriptor->file);
  return {descriptor->type == 1 ? 0 : 5022, 0};
}

ssize_t cuFileRead(std::intptr_t file, char* memory, size_t count, off_t at, off_t offset) {
  return ++transfers, pread(int(file), memory + offset, count, at);
}

ssize_t cuFileWrite(std::intptr_t file, const char* memory, size_t count, off_t at, off_t offset) {
  return ++transfers, pwrite(int(file), memory + offset, count, at);
}

}  // extern "C"
