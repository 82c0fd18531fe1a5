// The rarer formats of ImageDecoder. Their libraries are the system's, and are opened when such an image first comes.
#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

#include "ops/decode/codecs.h"
#include "os/library.h"

namespace ferrule {
namespace {

using namespace std::string_view_literals;

class Codec {
 public:
  Codec(const char* format, const char* file, const char* package) : format_(format) {
    try {
      library_ = os::open_library(file);
    } catch (const std::runtime_error& error) {
      unsupported("the image is {}, which needs {} (Debian's package {}): {}", format, file, package, error.what());
    }
  }

  // The arguments must have the function's own types.
  template <class Result = void, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(symbol(name))(arguments...);
  }
  // `Fixed` are the parameters before the dots.
  template <class Result, class... Fixed>
  auto variadic(const char* name) const {
    return reinterpret_cast<Result (*)(Fixed..., ...)>(symbol(name));
  }
  // For what a function gives, with the one that frees it.
  template <class T>
  auto own(T* object, const char* release) const {
    check(object != nullptr);
    return std::unique_ptr<T, void (*)(T*)>(object, reinterpret_cast<void (*)(T*)>(symbol(release)));
  }
  void check(bool holds) const {
    if (!holds)
      fail(ErrorCode::InvalidArgument, "the {} image is damaged, or of a kind that its library lacks", format_);
  }

 private:
  void* symbol(const char* name) const {
    void* found = os::find_symbol(library_, name);
    if (found == nullptr) unsupported("the library for {} is too old: it has no {}", format_, name);
    return found;
  }

  const char* format_;
  void* library_ = nullptr;
};

// A position in a stream, for libraries that read through callbacks.
struct Cursor {
  std::string_view stream;
  std::uint64_t position = 0;

  size_t read(void* into, size_t bytes) {
    const size_t copied = position < stream.size() ? stream.copy(static_cast<char*>(into), bytes, position) : 0;
    position += copied;
    return copied;
  }
};

// What follows the kind, three numbers and one blank.
size_t pnm_pixel_bytes(std::string_view stream) {
  size_t at = 2;
  for (int number = 0; number < 3; ++number) {
    at = stream.find_first_not_of(" \t\n\v\f\r", at);
    while (at < stream.size() && stream[at] == '#')
      at = stream.find_first_not_of(" \t\n\v\f\r", stream.find_first_of("\n\r", at));
    at = stream.find_first_not_of("0123456789", at);
  }
  return at < stream.size() ? stream.size() - at - 1 : 0;
}

Tensor decode_with_stb(std::string_view stream, int channels) {
  const Codec stb("BMP or PNM", "libstb.so.0", "libstb0");
  int width = 0;
  int height = 0;
  int stored = 0;
  stb.check(stream.size() <= INT_MAX);
  const void* bytes = stream.data();
  const auto size = static_cast<int>(stream.size());
  stb.check(stb.call<int>("stbi_info_from_memory", bytes, size, &width, &height, &stored) != 0);
  // A BMP that starts at its top has a negative height.
  check_image_size(std::abs(int64_t{height}), std::abs(int64_t{width}));
  // The library mixes up the channels of 16-bit PNM files when it converts them.
  if (stb.call<int>("stbi_is_16_bit_from_memory", bytes, size) != 0) unsupported("16-bit PNM is not supported");
  // Some of its releases give uninitialised memory for a PNM file that is cut short.
  stb.check(!stream.starts_with('P') ||
            std::cmp_greater_equal(pnm_pixel_bytes(stream), int64_t{width} * height * stored));
  const auto pixels = stb.own(stb.call<void*>("stbi_load_from_memory", bytes, size, &width, &height, &stored, channels),
                              "stbi_image_free");
  return copy_of({DType::UInt8, {height, width, channels}, pixels.get()});
}

Tensor decode_webp(std::string_view stream, int channels) {
  const Codec webp("WebP", "libwebp.so.7", "libwebp7");
  int width = 0;
  int height = 0;
  webp.check(webp.call<int>("WebPGetInfo", stream.data(), stream.size(), &width, &height) != 0);
  Tensor image = allocate_image(height, width, channels);
  webp.check(webp.call<void*>(channels == 4 ? "WebPDecodeRGBAInto" : "WebPDecodeRGBInto", stream.data(), stream.size(),
                              image.raw_data(), image.byte_size(), width * channels) != nullptr);
  return image;
}

Tensor decode_tiff(std::string_view stream, int channels) {
  constexpr std::uint32_t kWidthTag = 256;
  constexpr std::uint32_t kHeightTag = 257;
  constexpr int kFromTopLeft = 1;
  const Codec tiff("TIFF", "libtiff.so.6", "libtiff6");
  const auto options = tiff.own(tiff.call<void*>("TIFFOpenOptionsAlloc"), "TIFFOpenOptionsFree");
  const auto keep_quiet = +[] { return 1; };
  tiff.call("TIFFOpenOptionsSetErrorHandlerExtR", options.get(), keep_quiet, nullptr);
  tiff.call("TIFFOpenOptionsSetWarningHandlerExtR", options.get(), keep_quiet, nullptr);
  const auto read = +[](Cursor* from, void* into, std::ptrdiff_t bytes) {
    return static_cast<std::ptrdiff_t>(from->read(into, static_cast<size_t>(bytes)));
  };
  const auto write = +[](Cursor*, void*, std::ptrdiff_t) { return std::ptrdiff_t{-1}; };
  const auto seek = +[](Cursor* from, std::uint64_t offset, int origin) {
    return from->position = offset + (origin == SEEK_CUR   ? from->position
                                      : origin == SEEK_END ? from->stream.size()
                                                           : 0);
  };
  const auto close = +[](Cursor*) { return 0; };
  const auto size = +[](Cursor* from) { return std::uint64_t{from->stream.size()}; };
  Cursor cursor{stream};
  const auto file = tiff.own(tiff.call<void*>("TIFFClientOpenExt", "image", "rm", &cursor, read, write, seek, close,
                                              size, nullptr, nullptr, options.get()),
                             "TIFFClose");
  const auto field = [&](std::uint32_t tag) {
    std::uint32_t value = 0;
    tiff.check(tiff.variadic<int, void*, std::uint32_t>("TIFFGetField")(file.get(), tag, &value) != 0 &&
               value <= INT_MAX);
    return value;
  };
  const std::uint32_t width = field(kWidthTag);
  const std::uint32_t height = field(kHeightTag);
  Tensor rgba = allocate_image(height, width, 4);
  tiff.check(tiff.call<int>("TIFFReadRGBAImageOriented", file.get(), width, height, rgba.raw_data(), kFromTopLeft, 1) !=
             0);
  if (channels == 4) return rgba;
  Tensor rgb = allocate_image(height, width, 3);
  for (size_t pixel = 0; pixel < rgb.size() / 3; ++pixel) {
    std::copy_n(rgba.data<std::uint8_t>() + 4 * pixel, 3, rgb.data<std::uint8_t>() + 3 * pixel);
  }
  return rgb;
}

// The layouts of opj_image_comp_t, and of the start of opj_image_t.
struct Jpeg2000Plane {
  std::uint32_t step_x, step_y, width, height, left, top, precision, unused, is_signed, resolutions, factor;
  const std::int32_t* samples;
  std::uint16_t is_alpha;
};
struct Jpeg2000Image {
  std::uint32_t left, top, right, bottom, plane_count;
  int color_space;
  const Jpeg2000Plane* planes;
};

Tensor interleaved(const Jpeg2000Image& decoded, int channels) {
  // Those after it are YCC and CMYK.
  constexpr int kGray = 2;
  const Jpeg2000Plane* planes = decoded.planes;
  const auto is_usual = [&](const Jpeg2000Plane& plane) {
    return plane.samples != nullptr && plane.width == planes->width && plane.height == planes->height &&
           plane.is_signed == 0 && plane.precision >= 8 && plane.precision < 32;
  };
  if (decoded.color_space > kGray || decoded.plane_count == 0 ||
      !std::all_of(planes, planes + decoded.plane_count, is_usual)) {
    unsupported("JPEG 2000 is supported only in grey or RGB, with unsigned samples of 8 bits or more");
  }
  Tensor image = allocate_image(planes->height, planes->width, channels);
  const std::uint32_t colors = decoded.plane_count < 3 ? 1 : 3;
  const std::span<std::uint8_t> bytes = TensorView(image).span<std::uint8_t>();
  for (size_t index = 0; index < bytes.size(); ++index) {
    const size_t channel = index % static_cast<size_t>(channels);
    const size_t plane = channel < 3 ? channel % colors : colors;
    const size_t pixel = index / static_cast<size_t>(channels);
    bytes[index] = plane < decoded.plane_count
                       ? static_cast<std::uint8_t>(planes[plane].samples[pixel] >> (planes[plane].precision - 8))
                       : 255;
  }
  return image;
}

Tensor decode_jpeg2000(std::string_view stream, int channels) {
  constexpr int kCodestream = 0;
  constexpr int kContainer = 2;
  const Codec opj("JPEG 2000", "libopenjp2.so.7", "libopenjp2-7");
  Cursor cursor{stream};
  const auto input = opj.own(opj.call<void*>("opj_stream_default_create", 1), "opj_stream_destroy");
  opj.call("opj_stream_set_user_data", input.get(), &cursor, nullptr);
  opj.call("opj_stream_set_user_data_length", input.get(), std::uint64_t{stream.size()});
  opj.call(
      "opj_stream_set_read_function", input.get(), +[](void* into, size_t bytes, Cursor* from) {
        const size_t copied = from->read(into, bytes);
        return copied > 0 ? copied : SIZE_MAX;
      });
  opj.call(
      "opj_stream_set_skip_function", input.get(), +[](int64_t bytes, Cursor* from) {
        from->position += static_cast<std::uint64_t>(bytes);
        return bytes;
      });
  opj.call(
      "opj_stream_set_seek_function", input.get(), +[](int64_t offset, Cursor* from) {
        from->position = static_cast<std::uint64_t>(offset);
        return 1;
      });
  const auto decoder =
      opj.own(opj.call<void*>("opj_create_decompress", stream[0] == 0 ? kContainer : kCodestream), "opj_destroy_codec");
  // Twice the size of opj_dparameters_t, which holds two paths.
  std::vector<std::uint64_t> parameters(2048);
  opj.call("opj_set_default_decoder_parameters", parameters.data());
  opj.check(opj.call<int>("opj_setup_decoder", decoder.get(), parameters.data()) != 0);
  Jpeg2000Image* header = nullptr;
  const bool has_header = opj.call<int>("opj_read_header", input.get(), decoder.get(), &header) != 0;
  const auto decoded = opj.own(header, "opj_image_destroy");
  opj.check(has_header && header->right <= INT_MAX && header->bottom <= INT_MAX && header->plane_count <= 4);
  check_image_size(int64_t{header->bottom} - header->top, int64_t{header->right} - header->left);
  opj.check(opj.call<int>("opj_decode", decoder.get(), input.get(), header) != 0);
  return interleaved(*decoded, channels);
}

}  // namespace

std::optional<Tensor> decode_other_format(std::string_view stream, bool with_alpha) {
  const int channels = with_alpha ? 4 : 3;
  if (stream.starts_with("BM") || stream.starts_with("P5") || stream.starts_with("P6"))
    return decode_with_stb(stream, channels);
  if (stream.starts_with("II*\0"sv) || stream.starts_with("MM\0*"sv)) return decode_tiff(stream, channels);
  if (stream.starts_with("RIFF") && stream.substr(0, 12).ends_with("WEBP")) return decode_webp(stream, channels);
  if (stream.starts_with("\0\0\0\x0CjP"sv) || stream.starts_with("\xFF\x4F\xFF\x51"))
    return decode_jpeg2000(stream, channels);
  // Taking these for corrupt streams would give a wrong answer.
  if (stream.size() > 2 && stream[0] == 'P' && stream[1] >= '1' && stream[1] <= '7') {
    unsupported("the image is PNM of the kind {}, but only P5 and P6 are supported", stream.substr(0, 2));
  }
  return std::nullopt;
}

}  // namespace ferrule
