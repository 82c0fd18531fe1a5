#include "cli/pictures.h"

#include <algorithm>
#include <cstring>

#include "cli/files.h"
#include "cli/npy/message.h"
#include "ferrule/picture.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

bool is_channel_count(std::int64_t size) {
  return size == 1 || size == 3 || size == 4;
}

// For the last three sizes of a picture.
bool has_channels_first(std::int64_t first, std::int64_t last) {
  return is_channel_count(first) && (!is_channel_count(last) || (first == 3 && last != 3));
}

// Takes the elements as a matrix of `rows` rows.
Tensor transposed(const Tensor& bytes, std::size_t rows, const Shape& shape) {
  Tensor result(DType::UInt8, shape);
  const auto* from = bytes.data<std::uint8_t>();
  auto* to = result.data<std::uint8_t>();
  for (std::size_t column = 0, columns = bytes.size() / rows; column < columns; ++column) {
    for (std::size_t row = 0; row < rows; ++row) *to++ = from[row * columns + column];
  }
  return result;
}

Tensor decode(std::span<const std::byte> file, std::int64_t channels, const fs::path& path) try {
  return decode_picture(file, static_cast<int>(channels));
} catch (const LimitError& error) {
  throw LimitError(error.code(), fmt::format("cannot read {}: {}", quote(path.string()), error.what()));
} catch (const Error& error) {
  refuse("cannot read {}: {}", quote(path.string()), error.what());  // a format is the input's fault, not the model's
}

Tensor pixels_for(const List<Dimension>& declared, std::span<const std::byte> file, const fs::path& path) {
  const std::size_t rank = declared.size();
  const bool is_planar = rank >= 3 && has_channels_first(declared[rank - 3].size, declared[rank - 1].size);
  const std::int64_t channels = rank == 2 ? 1 : rank == 0 ? 3 : declared[is_planar ? rank - 3 : rank - 1].size;
  Tensor pixels = decode(file, is_channel_count(channels) ? channels : 3, path);
  std::vector<std::int64_t> sizes = pixels.shape().to_vector();
  if (is_planar) {
    std::ranges::rotate(sizes, sizes.end() - 1);
    pixels = transposed(pixels, pixels.size() / sizes.front(), sizes);
  }
  if (rank == 2) sizes.pop_back();
  if (rank > 3) sizes.insert(sizes.begin(), rank - 3, 1);
  return pixels.reshaped(sizes);
}

}  // namespace

bool is_named_like_picture(const fs::path& path) {
  constexpr std::string_view kExtensions[] = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png",  ".bmp", ".gif",
                                              ".tif", ".tiff", ".webp", ".heic", ".avif", ".ppm", ".pgm"};
  return std::ranges::find(kExtensions, lowercase_extension(path)) != std::end(kExtensions);
}

bool starts_like_picture(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.starts_with("\x89PNG") || text.starts_with("\xFF\xD8\xFF");
}

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) throw_file_error("read", folder, error);
  std::vector<fs::path> pictures;
  for (const fs::directory_entry& entry : entries) {
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (!is_hidden && is_named_like_picture(entry) && entry.is_regular_file(error)) pictures.push_back(entry);
  }
  std::ranges::sort(pictures);
  return pictures;
}

bool takes_picture(const ValueInfo& input) {
  const Type& type = input.type;
  return type.kind() == Kind::Tensor && type.dtype() == DType::UInt8 && !(type.has_shape() && type.shape().empty());
}

void check_picture_input(const ValueInfo& input, const fs::path& picture) {
  if (takes_picture(input)) return;
  refuse("{} is a picture, but the input {} is {}; `ferrule wrap` adds the steps from uint8 pixels to that",
         quote(picture.string()), quote(input.name), to_string(input.type));
}

Tensor picture_for(const ValueInfo& input, std::span<const std::byte> file, const fs::path& path) {
  check_picture_input(input, path);
  const List<Dimension> declared = input.type.shape();
  if (declared.size() == 1) {
    // The model's own decoder would give an empty picture for a damaged file, and no reason.
    decode(file, 3, path);
    Tensor bytes(DType::UInt8, {std::ssize(file)});
    std::memcpy(bytes.raw_data(), file.data(), file.size());
    return bytes;
  }
  Tensor pixels = pixels_for(declared, file, path);
  for (std::size_t axis = 0; axis < declared.size(); ++axis) {
    if (declared[axis].size < 0 || declared[axis].size == pixels.shape()[axis]) continue;
    refuse("{} is {}, but the input {} is {}; `ferrule wrap` adds steps that resize or crop", quote(path.string()),
           to_string(pixels), quote(input.name), to_string(input.type));
  }
  return pixels;
}

void check_picture_output(const std::string& name, const Type& type) {
  if (type.kind() == Kind::None || (type.kind() == Kind::Tensor && type.dtype() == DType::UInt8)) return;
  refuse("output {} is {}, but a PNG file holds uint8 pixels; `ferrule wrap --post to-bytes=LOW,HIGH` makes those",
         quote(name), to_string(type));
}

std::vector<std::byte> png_of(const NamedValue& output) {
  const Tensor tensor = output.value.tensor();
  check_picture_output(output.name, Type::tensor(tensor.dtype()));
  std::vector<std::int64_t> sizes = tensor.shape().to_vector();
  while (sizes.size() > 3 && sizes.front() == 1) sizes.erase(sizes.begin());
  if (sizes.size() == 2) sizes.push_back(1);
  if (sizes.size() != 3 || tensor.size() == 0 || !(is_channel_count(sizes[0]) || is_channel_count(sizes[2]))) {
    refuse("output {} is {}, but a PNG file holds one picture of 1, 3 or 4 channels", quote(output.name),
           to_string(tensor));
  }
  if (!has_channels_first(sizes[0], sizes[2])) return encode_png(tensor.reshaped(sizes));
  return encode_png(transposed(tensor, sizes[0], {sizes[1], sizes[2], sizes[0]}));
}

}  // namespace ferrule::cli
