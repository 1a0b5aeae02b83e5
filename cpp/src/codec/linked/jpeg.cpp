#include <csetjmp>
#include <cstdio>

// jpeglib.h needs <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

#include "codec/jpeg_cropping.h"
#include "codec/linked_codecs.h"
#include "cucim/error.h"
#include "support/text.h"

namespace cucim {
namespace {

// One for each tile: a reused one would lend a damaged tile the tables of the tile before it.
class Decompressor {
 public:
  Decompressor() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = fail;
    // libjpeg only warns of a damaged scan, and makes up the pixels.
    errors_.emit_message = [](j_common_ptr state, int level) {
      if (level < 0 && state->err->msg_code != JWRN_NOT_SEQUENTIAL) fail(state);
    };
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&state_); }

  // Nothing that has a destructor may live between here and libjpeg, which leaves by longjmp.
  void decode(Bytes stream, const TileExtent& extent, MutableBytes out) {
    if (setjmp(on_error_)) throw ReadError(concat("damaged JPEG stream: ", message_));
    jpeg_create_decompress(&state_);
    jpeg_mem_src(&state_, stream.data(), stream.size());
    jpeg_read_header(&state_, TRUE);
    jpeg_start_decompress(&state_);
    read_needed_part(extent, out);
  }

 private:
  static void fail(j_common_ptr state) {
    auto& self = *static_cast<Decompressor*>(state->client_data);
    state->err->format_message(state, self.message_);
    std::longjmp(self.on_error_, 1);
  }

  void read_needed_part(const TileExtent& extent, MutableBytes out) {
    // Upsampling treats the edge of the crop as the edge of the picture, so keep clear of it.
    const Rect columns = extent.needed.grown(state_.max_h_samp_factor > 1 ? 8 : 0)
                             .overlap({0, 0, state_.output_width, state_.output_height});
    JDIMENSION left = JDIMENSION(columns.x), width = JDIMENSION(columns.width);
    jpeg_crop_scanline(&state_, &left, &width);
    const auto read_rows = [&](std::int64_t first, std::int64_t end) {
      if (first > state_.output_scanline) {
        jpeg_skip_scanlines(&state_, JDIMENSION(first - state_.output_scanline));
      }
      while (state_.output_scanline < end) {
        JSAMPROW row =
            &out[(state_.output_scanline * extent.stored.width + left) * state_.output_components];
        jpeg_read_scanlines(&state_, &row, 1);
      }
    };
    read_rows(extent.needed.y, extent.needed.bottom());
    if (extent.is_known_sound) return;
    // Damage anywhere in a scan may show only at its end, so walk the rest without decoding it.
    read_rows(state_.output_height - 1, state_.output_height);
    jpeg_finish_decompress(&state_);
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_;
  char message_[JMSG_LENGTH_MAX];
};

}  // namespace

Decoded decode_jpeg(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                    MutableBytes out) {
  const jpeg::Header header = jpeg::read_header(Encoding{}, stream);
  if (encoding.bits != 8 || header.is_lossless) return Decoded::declined;
  if (const auto cropped = jpeg::crop(header, stream, extent)) {
    const auto [x, y] = cropped->corner;
    TileExtent part = extent;
    part.needed.x -= x, part.needed.y -= y;
    part.is_known_sound = true;
    Decompressor().decode(cropped->stream, part,
                          out.subspan((y * extent.stored.width + x) * header.components.size()));
  } else {
    Decompressor().decode(stream, extent, out);
  }
  return Decoded::rgb;
}

}  // namespace cucim
