// libsndfile is opened on demand, so that the command starts without it.
#include "cli/sounds.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cli/numbers.h"
#include "cli/terminal.h"
#include "os/library.h"

namespace ferrule::cli {
namespace {

// SF_INFO
struct SoundInfo {
  std::int64_t frames;
  int rate, channels, format, sections, seekable;
};

struct Cursor {
  std::span<const std::byte> bytes;
  std::int64_t position = 0;
};

// SF_VIRTUAL_IO
struct Reader {
  std::int64_t (*length)(Cursor*) = [](Cursor* file) -> std::int64_t { return std::ssize(file->bytes); };
  std::int64_t (*seek)(std::int64_t, int, Cursor*) = [](std::int64_t offset, int from, Cursor* file) {
    const std::int64_t size = std::ssize(file->bytes);
    const std::int64_t start = from == SEEK_SET ? 0 : from == SEEK_CUR ? file->position : size;
    return file->position = start + std::clamp(offset, -start, size - start);
  };
  std::int64_t (*read)(void*, std::int64_t, Cursor*) = [](void* into, std::int64_t wanted, Cursor* file) {
    const auto count = std::clamp<std::int64_t>(wanted, 0, std::ssize(file->bytes) - file->position);
    std::copy_n(file->bytes.begin() + file->position, count, static_cast<std::byte*>(into));
    file->position += count;
    return count;
  };
  void* write = nullptr;
  std::int64_t (*tell)(Cursor*) = [](Cursor* file) { return file->position; };
};

template <class Function>
Function* sndfile(const char* name) try {
  return reinterpret_cast<Function*>(os::find_symbol(os::open_library("libsndfile.so.1"), name));
} catch (const std::runtime_error& error) {
  throw UnsupportedError(ErrorCode::Unsupported,
                         fmt::format("WAV files need libsndfile (Debian's package libsndfile1): {}", error.what()));
}

std::vector<float> read_mono(std::span<const std::byte> bytes, const std::filesystem::path& path, SoundInfo& info) {
  constexpr int kForReading = 0x10;
  Reader reader;
  Cursor cursor{bytes};
  const std::unique_ptr<void, int (*)(void*)> file(
      sndfile<void*(Reader*, int, SoundInfo*, Cursor*)>("sf_open_virtual")(&reader, kForReading, &info, &cursor),
      sndfile<int(void*)>("sf_close"));
  if (!file) refuse("cannot read {}: {}", quote(path.string()), sndfile<const char*(void*)>("sf_strerror")(nullptr));

  // A header may promise any length.
  constexpr std::int64_t kFrames = 4096;
  auto* const read = sndfile<std::int64_t(void*, float*, std::int64_t)>("sf_readf_float");
  std::vector<float> block(static_cast<std::size_t>(kFrames * info.channels));
  std::vector<float> samples;
  for (std::int64_t count = 0; (count = read(file.get(), block.data(), kFrames)) > 0;) {
    for (const float* frame = block.data(); count-- > 0; frame += info.channels)
      samples.push_back(std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels));
  }
  return samples;
}

}  // namespace

bool starts_like_sound(std::span<const std::byte> bytes) {
  return bytes.size() >= 12 && std::memcmp(bytes.data() + 8, "WAVE", 4) == 0;
}

Tensor sound_for(const ValueInfo& input, std::span<const std::byte> file, const std::filesystem::path& path) {
  const DType dtype = input.type.dtype();
  if (input.type.kind() != Kind::Tensor || (!is_floating(dtype) && dtype != DType::Int16))
    refuse("input {} is {}, but the sound {} needs floats or int16", quote(input.name), to_string(input.type),
           quote(path.string()));
  SoundInfo info{};
  std::vector<float> samples = read_mono(file, path, info);
  if (dtype == DType::Int16) {
    for (float& sample : samples) sample = std::clamp(std::round(sample * 32768), -32768.0F, 32767.0F);
  }
  print_note(fmt::format("{} has {} samples at {} Hz{}; nothing is resampled", quote(path.string()), samples.size(),
                         info.rate,
                         info.channels > 1 ? fmt::format(", as the mean of {} channels", info.channels) : ""));
  std::vector<std::int64_t> sizes(std::max<std::size_t>(input.type.shape().size(), 1), 1);
  sizes.back() = std::ssize(samples);
  return cast(Tensor::from(Shape(sizes), samples), dtype);
}

}  // namespace ferrule::cli
