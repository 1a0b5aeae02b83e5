// librocjpeg, on libjpeg. It keeps to the real one's documented limits, and aborts on the misuse
// that would crash the real one. CUCIM_DOUBLE_ROCJPEG_FAULT injects a failure:
//
//   va_api, no_engine   rocJpegCreate fails
//   wrong_pixels        the chroma planes are swapped
//   first_device_only   on other devices, it reports success and writes nothing
//   decode_error        every decode fails
//   bad_picture         a picture with a restart interval fails its whole batch
//   one_handle          there is no second handle

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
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

struct Handle {
  int device;
  std::atomic<bool> is_busy{false};
};

struct Stream {
  std::span<const std::uint8_t> bytes;
  int width = 0, height = 0;
  bool has_restarts = false;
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

// Like the hardware, it says nothing of a damaged scan, and never converts colour for planes.
void write_planes(const Handle& handle, const Stream& stream, const Image& image) {
  jpeg_decompress_struct state;
  jpeg_error_mgr errors;
  state.err = jpeg_std_error(&errors);
  errors.emit_message = [](j_common_ptr, int) {};
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, stream.bytes.data(), stream.bytes.size());
  jpeg_read_header(&state, TRUE);
  state.raw_data_out = TRUE;
  jpeg_start_decompress(&state);
  for (JDIMENSION mcu_row = 0; state.output_scanline < state.output_height; ++mcu_row) {
    JSAMPROW rows[3][32];
    for (int c = 0; c < state.num_components; ++c) {
      const int plane = has_fault("wrong_pixels") && c > 0 ? 3 - c : c;
      const int count = 8 * state.comp_info[c].v_samp_factor;
      require(image.pitches[plane] >= 8 * state.comp_info[c].width_in_blocks,
              "a pitch has no padding");
      for (int y = 0; y < count; ++y) {
        rows[c][y] = image.planes[plane] + (mcu_row * count + y) * image.pitches[plane];
        require(doubles::is_owned_by(handle.device, rows[c][y], image.pitches[plane]),
                "a plane is not the device's memory");
        std::memset(rows[c][y], 0xEE, image.pitches[plane]);  // it writes whole pitches
      }
    }
    JSAMPARRAY planes[] = {rows[0], rows[1], rows[2]};
    jpeg_read_raw_data(&state, planes, 8 * state.max_v_samp_factor);
  }
  jpeg_destroy_decompress(&state);
}

std::atomic<int> handles{0};

}  // namespace

extern "C" {

int rocJpegCreate(int backend, int device, Handle** handle) {
  doubles::current_device() = device;
  if (backend != 0) return kNotImplemented;
  if (has_fault("va_api")) return kNotInitialised;
  if (has_fault("no_engine")) return kNoEngine;
  if (has_fault("one_handle") && handles > 0) return kNotInitialised;
  ++handles;
  *handle = new Handle{device};
  return kOk;
}

int rocJpegDestroy(Handle* handle) { return delete handle, kOk; }
int rocJpegStreamCreate(Stream** stream) { return *stream = new Stream, kOk; }
int rocJpegStreamDestroy(Stream* stream) { return delete stream, kOk; }
int handles_created() { return handles; }

int rocJpegStreamParse(const std::uint8_t* data, std::size_t length, Stream* stream) {
  *stream = {{data, length}};
  bool has_quantisers = false, has_codes = false;
  for (std::size_t at = 2; data[at + 1] != 0xDA; at += 2 + (data[at + 2] << 8 | data[at + 3])) {
    require(at + 10 < length, "a segment runs past the end");
    const std::uint8_t marker = data[at + 1], *body = data + at + 4;
    if (marker == 0xDB) has_quantisers = body[0] >> 4 == 0;
    if (marker == 0xC4) has_codes = (body[0] & 15) < 2;
    if (marker == 0xDD) stream->has_restarts = true;
    if (marker == 0xC0 && body[5] <= 3) {
      stream->height = body[1] << 8 | body[2];
      stream->width = body[3] << 8 | body[4];
    }
  }
  const std::string_view text(reinterpret_cast<const char*>(data), length);
  require(text.find("\xFF\xD9") != text.npos, "there is no end-of-image marker");
  return has_quantisers && has_codes && stream->width ? kOk : kBadJpeg;
}

int rocJpegDecodeBatched(Handle* handle, Stream** streams, int count, const Parameters* parameters,
                         Image* images) {
  if (has_fault("decode_error")) return kFailed;
  for (int i = 0; i < count; ++i) {
    if (parameters[i].format != kPlanar || parameters[i].crop[2] || parameters[i].crop[3])
      return kInvalid;
    for (const int side : {streams[i]->width, streams[i]->height}) {
      if (side < 64 || side > 4096) return kUnsupported;
    }
    if (has_fault("bad_picture") && streams[i]->has_restarts) return kFailed;
  }
  if (has_fault("first_device_only") && handle->device != 0) return kOk;
  require(!handle->is_busy.exchange(true), "two threads share a handle");
  for (int i = 0; i < count; ++i) write_planes(*handle, *streams[i], images[i]);
  handle->is_busy = false;
  return kOk;
}

}  // extern "C"
