#include <openjpeg.h>

#include <algorithm>
#include <cstring>

#include "codec/linked_codecs.h"
#include "codec/samples.h"
#include "cucim/error.h"

namespace cucim {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Input {
  Bytes bytes;
  std::size_t position = 0;
};

Owned<opj_stream_t> stream_over(Input& input) {
  Owned<opj_stream_t> stream(opj_stream_create(input.bytes.size(), OPJ_TRUE), opj_stream_destroy);
  if (!stream) throw std::bad_alloc();
  opj_stream_set_user_data(stream.get(), &input, nullptr);
  opj_stream_set_user_data_length(stream.get(), input.bytes.size());
  opj_stream_set_read_function(stream.get(), [](void* out, OPJ_SIZE_T count, void* user) {
    auto& [bytes, position] = *static_cast<Input*>(user);
    if (position >= bytes.size()) return OPJ_SIZE_T(-1);
    count = std::min(count, bytes.size() - position);
    std::memcpy(out, &bytes[position], count);
    position += count;
    return count;
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* user) {
    static_cast<Input*>(user)->position += count;
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T position, void* user) {
    static_cast<Input*>(user)->position = position;
    return OPJ_TRUE;
  });
  return stream;
}

bool uses_colour_transform(opj_codec_t* codec) {
  opj_codestream_info_v2_t* info = opj_get_cstr_info(codec);
  const bool used = info && info->m_default_tile_info.mct;
  opj_destroy_cstr_info(&info);
  return used;
}

// Subsampled components are repeated, as OpenSlide does it.
template <class Word>
void interleave(const opj_image_t& image, const TileExtent& extent, MutableBytes out) {
  const std::size_t samples = image.numcomps;
  std::vector<std::uint32_t> columns(extent.needed.width);
  for (std::uint32_t index = 0; index < image.numcomps; ++index) {
    const opj_image_comp_t& part = image.comps[index];
    if (!part.data || !part.w || !part.h) throw ReadError("a JPEG 2000 component is missing");
    for (std::uint32_t x = extent.needed.x; std::uint32_t& column : columns)
      column = std::min(x++ / part.dx, part.w - 1);
    for (std::uint32_t y = extent.needed.y; y < extent.needed.bottom(); ++y) {
      const OPJ_INT32* row = &part.data[std::size_t(std::min(y / part.dy, part.h - 1)) * part.w];
      Word* const target = reinterpret_cast<Word*>(out.data()) +
                           (y * extent.stored.width + extent.needed.x) * samples + index;
      for (std::size_t x = 0; const std::uint32_t column : columns)
        target[x++ * samples] = Word(row[column]);
    }
  }
}

}  // namespace

Decoded decode_jpeg2000(const Encoding& encoding, const TileExtent& extent, Bytes bytes,
                        MutableBytes out) {
  const bool is_bare_codestream = bytes[0] == 0xFF;
  const Owned<opj_codec_t> codec(
      opj_create_decompress(is_bare_codestream ? OPJ_CODEC_J2K : OPJ_CODEC_JP2), opj_destroy_codec);
  std::string complaint;
  opj_set_error_handler(
      codec.get(),
      [](const char* message, void* user) {
        auto& first = *static_cast<std::string*>(user);
        if (first.empty()) first.assign(message, std::strcspn(message, "\n"));
      },
      &complaint);
  const auto require = [&](bool succeeded) {
    if (!succeeded) throw ReadError("damaged JPEG 2000 stream: " + complaint);
  };

  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  require(opj_setup_decoder(codec.get(), &parameters));
  Input input{bytes};
  const auto stream = stream_over(input);
  opj_image_t* header = nullptr;
  const bool has_header = opj_read_header(stream.get(), codec.get(), &header);
  const Owned<opj_image_t> image(header, opj_image_destroy);
  require(has_header);
  const Size size{image->x1 - image->x0, image->y1 - image->y0};
  check_picture(encoding, extent, size, int(image->numcomps));
  const bool is_transformed = uses_colour_transform(codec.get());
  require(opj_decode(codec.get(), stream.get(), image.get()) && complaint.empty());
  check_picture(encoding, extent, size, int(image->numcomps));  // a palette adds components
  for (const opj_image_comp_t& part : std::span(image->comps, image->numcomps)) {
    if (int(part.prec) > 8 * encoding.sample_bytes()) {
      throw ReadError("its JPEG 2000 samples are wider than the file says");
    }
  }

  with_word(encoding.sample_bytes(),
            [&]<class Word>(Word) { interleave<Word>(*image, extent, out); });
  if (is_transformed || !encoding.has_three_bytes()) return Decoded::rgb;
  const bool is_subsampled = image->comps[1].dx * image->comps[1].dy > 1;
  return is_subsampled || image->color_space == OPJ_CLRSPC_SYCC ? Decoded::ycbcr : Decoded::samples;
}

}  // namespace cucim
