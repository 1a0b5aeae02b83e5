// librocjpeg 1.3, on libjpeg. It behaves as AMD's sources do, faults included, and aborts on the
// misuse that would crash the real one. CUCIM_DOUBLE_JPEG_CORES is the size of the groups that a
// batch is cut into (32, as on an MI300X). CUCIM_DOUBLE_ROCJPEG_FAULT injects a failure:
//
//   no_render_node, no_engine   rocJpegCreate fails
//   no_system_driver            it fails unless libva's variables lead to a driver
//   race                        as in 0.6 and 0.7, a surface is reused before it is copied out
//   wrong_pixels                the chroma planes are swapped
//   first_device_only           on other devices, it reports success and writes nothing
//   decode_error                every decode fails
//   bad_picture                 a picture with a restart interval fails its whole batch
//   one_handle                  there is no second handle at a time
//   slow                        a picture of 256 px or more takes half a second

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "gpu.h"

namespace {

enum Status {
  kOk = 0,
  kNotInitialised = -1,
  kInvalid = -2,
  kBadJpeg = -3,
  kUnsupported = -4,
  kFailed = -6,
  kNoEngine = -10,
  kNotImplemented = -12
};
constexpr int kPlanar = 1;

// What rocJPEG sorts a group's pictures by.
struct Kind {
  int components = 0, luma_across = 1, luma_down = 1, width = 0, height = 0;
  auto operator<=>(const Kind&) const = default;

  bool has_format_of(const Kind& other) const {
    return components == other.components && luma_across == other.luma_across &&
           luma_down == other.luma_down;
  }
  long bytes() const {
    const long luma = long(width) * height;
    return luma + (components - 1) * luma / (luma_across * luma_down);
  }
};

struct Stream {
  std::span<const std::uint8_t> bytes;
  Kind kind;
  bool has_restarts = false;
};

struct Surface {
  std::array<std::vector<std::uint8_t>, 3> planes;
  std::size_t pitch = 0;
};

// The surfaces for one count of pictures. They count for at least 3840 x 2160 each.
struct PoolEntry {
  Kind kind;
  std::vector<Surface> surfaces;
  bool is_busy = false;
};

struct Handle {
  int device;
  std::atomic<bool> is_busy{false};
  std::list<PoolEntry> pool;
};

struct Image {
  std::uint8_t* planes[4];
  std::uint32_t pitches[4];
};

struct Parameters {
  int format;
  std::int16_t crop[4];
  std::uint32_t width, height;
};

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("CUCIM_DOUBLE_ROCJPEG_FAULT");
  return fault && name == fault;
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "rocJPEG was misused: %s\n", what);
  std::abort();
}

// rocJPEG reports a failed call of HIP, and leaves HIP's own record of it.
int fail_in_hip() { return doubles::last_error() = doubles::kOutOfMemory, kFailed; }

std::mutex totals_mutex;
long handles = 0, handles_ever = 0, surface_bytes = 0, most_surface_bytes = 0;

int jpeg_cores() { return int(doubles::setting("CUCIM_DOUBLE_JPEG_CORES", 32)); }

void account_for(const PoolEntry& entry, int sign) {
  const std::lock_guard lock(totals_mutex);
  surface_bytes += sign * long(entry.surfaces.size()) * entry.kind.bytes();
  most_surface_bytes = std::max(most_surface_bytes, surface_bytes);
}

// An entry is reused only for exactly as many pictures as it was made for.
PoolEntry& surfaces_for(Handle& handle, Kind kind, std::size_t count) {
  auto entry = std::ranges::find_if(handle.pool, [&](const PoolEntry& it) {
    return !it.is_busy && it.kind.has_format_of(kind) && it.surfaces.size() == count &&
           it.kind.width >= kind.width && it.kind.height >= kind.height;
  });
  if (entry == handle.pool.end()) {
    kind.width = std::max(kind.width, 3840);
    kind.height = std::max(kind.height, 2160);
    entry = handle.pool.insert(entry, {kind, std::vector<Surface>(count)});
    account_for(*entry, +1);
  }
  entry->is_busy = true;
  const auto idle = std::ranges::find(handle.pool, false, &PoolEntry::is_busy);
  if (int(handle.pool.size()) > 5 * jpeg_cores() + 1 && idle != handle.pool.end()) {
    account_for(*idle, -1);
    handle.pool.erase(idle);
  }
  return *entry;
}

// Like the hardware, it says nothing of a damaged scan, and never converts colour for planes.
void decode(const Stream& stream, Surface& surface) {
  if (has_fault("slow") && stream.kind.width >= 256) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  jpeg_decompress_struct state;
  jpeg_error_mgr errors;
  state.err = jpeg_std_error(&errors);
  errors.emit_message = [](j_common_ptr, int) {};
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, stream.bytes.data(), stream.bytes.size());
  jpeg_read_header(&state, TRUE);
  state.raw_data_out = TRUE;
  jpeg_start_decompress(&state);
  surface.pitch = state.output_width + 32;
  for (auto& plane : surface.planes) plane.resize(surface.pitch * (state.output_height + 32));
  for (JDIMENSION mcu_row = 0; state.output_scanline < state.output_height; ++mcu_row) {
    JSAMPROW rows[3][32];
    for (int c = 0; c < state.num_components; ++c) {
      auto& plane = surface.planes[has_fault("wrong_pixels") && c > 0 ? 3 - c : c];
      const int count = 8 * state.comp_info[c].v_samp_factor;
      for (int y = 0; y < count; ++y) rows[c][y] = &plane[(mcu_row * count + y) * surface.pitch];
    }
    JSAMPARRAY planes[] = {rows[0], rows[1], rows[2]};
    jpeg_read_raw_data(&state, planes, 8 * state.max_v_samp_factor);
  }
  jpeg_destroy_decompress(&state);
}

struct QueuedCopy {
  const Surface* surface;
  Kind kind;
  Image image;

  // The chroma's size is rounded down, where JPEG rounds it up. Some versions write whole pitches.
  void run(int device) const {
    for (int c = 0; c < kind.components; ++c) {
      const int width = kind.width / (c ? kind.luma_across : 1);
      require(int(image.pitches[c]) >= (width + 7) / 8 * 8, "a pitch has no padding");
      for (int y = 0; y < kind.height / (c ? kind.luma_down : 1); ++y) {
        std::uint8_t* const row = image.planes[c] + y * image.pitches[c];
        require(doubles::is_owned_by(device, row, image.pitches[c]),
                "a plane is not the device's memory");
        std::memset(row, 0xEE, image.pitches[c]);
        std::memcpy(row, &surface->planes[c][y * surface->pitch], width);
      }
    }
  }
};

void decode_in_groups(Handle& handle, std::span<Stream*> streams, const Image* images) {
  std::vector<QueuedCopy> queued;
  for (std::size_t first = 0; first < streams.size(); first += jpeg_cores()) {
    const std::size_t end = std::min(first + jpeg_cores(), streams.size());
    std::map<Kind, std::vector<std::size_t>> alike;
    std::vector<PoolEntry*> used;
    for (std::size_t i = first; i < end; ++i) alike[streams[i]->kind].push_back(i);
    for (const auto& [kind, members] : alike) {
      used.push_back(&surfaces_for(handle, kind, members.size()));
      Surface* surface = used.back()->surfaces.data();
      for (const std::size_t i : members) {
        decode(*streams[i], *surface);
        queued.push_back({surface++, kind, images[i]});
      }
    }
    for (PoolEntry* entry : used) entry->is_busy = false;
    if (has_fault("race") && end < streams.size()) continue;
    for (const QueuedCopy& copy : queued) copy.run(handle.device);
    queued.clear();
  }
}

// libva opens NAME_drv_video.so in a folder of its path.
bool libva_finds_a_driver() {
  const char *folder = std::getenv("LIBVA_DRIVERS_PATH"), *named = std::getenv("LIBVA_DRIVER_NAME");
  const std::string name = named ? named : "radeonsi";
  if (!folder) return name == "radeonsi" && !has_fault("no_system_driver");
  return exists(std::filesystem::path(folder) / (name + "_drv_video.so"));
}

// The real one splits the list in the environment's own memory.
void read_visible_devices() {
  char* list = std::getenv("ROCR_VISIBLE_DEVICES");
  if (!list) list = std::getenv("HIP_VISIBLE_DEVICES");
  if (list) std::ranges::replace(std::span(list, std::strlen(list)), ',', '\0');
}

}  // namespace

extern "C" {

int rocJpegCreate(int backend, int device, Handle** handle) {
  doubles::current_device() = device;
  if (backend != 0) return kNotImplemented;
  read_visible_devices();
  if (has_fault("no_render_node")) return kNotInitialised;
  if (!libva_finds_a_driver()) return kFailed;
  if (has_fault("no_engine")) return kNoEngine;
  const std::lock_guard lock(totals_mutex);
  if (has_fault("one_handle") && handles > 0) return fail_in_hip();
  ++handles, ++handles_ever;
  *handle = new Handle{device, false, {}};
  return kOk;
}

int rocJpegDestroy(Handle* handle) {
  for (const PoolEntry& entry : handle->pool) account_for(entry, -1);
  delete handle;
  const std::lock_guard lock(totals_mutex);
  return --handles, kOk;
}

int rocJpegStreamCreate(Stream** stream) { return *stream = new Stream, kOk; }
int rocJpegStreamDestroy(Stream* stream) { return delete stream, kOk; }

// For tests.
long handles_created() { return handles_ever; }
long bytes_in_surfaces() { return surface_bytes; }
long most_bytes_in_surfaces() { return most_surface_bytes; }

int rocJpegStreamParse(const std::uint8_t* data, std::size_t length, Stream* stream) {
  *stream = {{data, length}, {}};
  bool has_quantisers = false, has_codes = false;
  for (std::size_t at = 2; data[at + 1] != 0xDA; at += 2 + (data[at + 2] << 8 | data[at + 3])) {
    require(at + 10 < length, "a segment runs past the end");
    const std::uint8_t marker = data[at + 1], *body = data + at + 4;
    if (marker == 0xDB) has_quantisers = body[0] >> 4 == 0;
    if (marker == 0xC4) has_codes = (body[0] & 15) < 2;
    if (marker == 0xDD) stream->has_restarts = true;
    if (marker == 0xC0 && body[5] <= 3) {
      stream->kind = {body[5], body[7] >> 4, body[7] & 15, body[3] << 8 | body[4],
                      body[1] << 8 | body[2]};
    }
  }
  const std::string_view text(reinterpret_cast<const char*>(data), length);
  require(text.find("\xFF\xD9") != text.npos, "there is no end-of-image marker");
  return has_quantisers && has_codes && stream->kind.width ? kOk : kBadJpeg;
}

int rocJpegDecodeBatched(Handle* handle, Stream** streams, int count, const Parameters* parameters,
                         Image* images) {
  if (has_fault("decode_error")) return fail_in_hip();
  for (int i = 0; i < count; ++i) {
    if (parameters[i].format != kPlanar || parameters[i].crop[2] || parameters[i].crop[3])
      return kInvalid;
    for (const int side : {streams[i]->kind.width, streams[i]->kind.height}) {
      if (side < 64 || side > 4096) return kUnsupported;
    }
    if (has_fault("bad_picture") && streams[i]->has_restarts) {
      surfaces_for(*handle, streams[i]->kind, std::min(count, jpeg_cores()));  // and they stay busy
      return fail_in_hip();
    }
  }
  if (has_fault("first_device_only") && handle->device != 0) return kOk;
  require(!handle->is_busy.exchange(true), "two threads share a handle");
  decode_in_groups(*handle, {streams, std::size_t(count)}, images);
  handle->is_busy = false;
  return kOk;
}

}  // extern "C"
