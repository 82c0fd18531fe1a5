#include "ort/config.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace ferrule::ort {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kWriteInPlace = "ferrule.write_in_place";
constexpr std::string_view kSaveFormat = "session.save_model_format";
constexpr std::string_view kValueLayout = "session.gqa_value_layout";

struct Entry {
  std::string_view key;
  std::string_view value;

  [[noreturn]] void refuse_value(const char* expected) const {
    refuse(std::string(key) + " takes " + expected + ", found \"" + std::string(value) + '"');
  }

  size_t bytes() const {
    size_t number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc() || end != value.data() + value.size()) refuse_value("a whole number of bytes");
    return number;
  }

  bool flag() const {
    if (value != "0" && value != "1") refuse_value("0 or 1");
    return value == "1";
  }
};

struct Setter {
  std::string_view key;
  void (*set)(SessionSettings&, const Entry&);
};

constexpr std::array kSetters{
    Setter{"ferrule.memory_limit",
           [](SessionSettings& to, const Entry& entry) { to.engine.memory_limit = entry.bytes(); }},
    Setter{"ferrule.plain", [](SessionSettings& to, const Entry& entry) { to.engine.optimize = !entry.flag(); }},
    Setter{"ferrule.precision",
           [](SessionSettings& to, const Entry& entry) { to.engine.precision = parse_precision(entry.value); }},
    Setter{kWriteInPlace, [](SessionSettings& to, const Entry& entry) { to.writes_in_place = entry.flag(); }},
    Setter{"session.intra_op_thread_affinities",
           [](SessionSettings& to, const Entry& entry) { to.threads.affinities = entry.value; }},
    // ONNX Runtime takes every other text for 0.
    Setter{"session.disable_cpu_ep_fallback",
           [](SessionSettings& to, const Entry& entry) { to.engine.cpu_fallback = entry.value != "1"; }},
    Setter{"session.set_denormal_as_zero",
           [](SessionSettings& to, const Entry& entry) { to.engine.denormals_as_zero = entry.value == "1"; }},
    Setter{"session.model_external_initializers_file_folder_path",
           [](SessionSettings& to, const Entry& entry) { to.engine.external_data_folder = entry.value; }},
    Setter{"session.optimized_model_external_initializers_file_name",
           [](SessionSettings& to, const Entry& entry) { to.engine.optimized_model_data_file = entry.value; }},
    Setter{"session.optimized_model_external_initializers_min_size_in_bytes",
           [](SessionSettings& to, const Entry& entry) { to.engine.optimized_model_data_threshold = entry.bytes(); }},
};

// Keys, or their beginnings, that need no warning.
constexpr std::array kQuietKeys{
    // check_supported reads these.
    kSaveFormat, kValueLayout,
    // These are read where they count.
    "ep.context_"sv, "session.record_ep_graph_assignment_info"sv, "session.use_env_allocators"sv,
    "session.disable_model_compile"sv, "session.fail_on_suboptimal_compiled_model"sv,
    // A model's first bytes tell its format.
    "session.load_model_format"sv,
    // ferrule always does what these ask for: its integer sums are exact, and it runs released opsets only.
    "session.x64quantprecision"sv, "session.allow_released_opsets_only"sv,
    // These tune threads, memory and packing. They change neither results nor files.
    "session.intra_op."sv, "session.inter_op."sv, "session.force_spinning_stop"sv, "session.dynamic_block_base"sv,
    "session.use_device_allocator_for_initializers"sv, "session.use_ort_model_bytes_"sv,
    "session.use_external_initializer_file_buffers_directly"sv, "session.external_data_loader."sv,
    "session.disable_prepacking"sv, "session.prepack."sv};

// Programs may keep entries of their own under other names.
constexpr std::array kOptionPrefixes{"session."sv, "optimization."sv, "mlas."sv, "ferrule."sv};

bool starts_with_any(std::string_view key, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

bool has_ort_extension(const std::filesystem::path& path) {
  const std::u8string extension = path.extension().u8string();
  constexpr char8_t kLowerCase = 0x20;
  return std::ranges::equal(extension, u8".ort"sv, {}, [](char8_t letter) -> char8_t { return letter | kLowerCase; });
}

}  // namespace

void apply_entry(SessionSettings& settings, std::string_view key, std::string_view value) {
  const auto setter = std::ranges::find(kSetters, key, &Setter::key);
  if (setter != kSetters.end()) setter->set(settings, {key, value});
  settings.config.insert_or_assign(std::string(key), std::string(value));
}

// ONNX Runtime's own entries for a run concern other providers, or its arenas.
void apply_entry(RunSettings& settings, std::string_view key, std::string_view value) {
  if (key == kWriteInPlace) settings.writes_in_place = Entry{key, value}.flag();
  settings.config.insert_or_assign(std::string(key), std::string(value));
}

void check_supported(const SessionSettings& settings) {
  const std::filesystem::path& saved = settings.engine.optimized_model_path;
  if (!saved.empty() && (value_of(settings.config, kSaveFormat) == "ORT" || has_ort_extension(saved))) {
    refuse(
        "ferrule reads ONNX Runtime's .ort format, but does not write it. That format serves builds without an ONNX "
        "reader, "
        "and every build of ferrule has one and optimises as it loads. Use the .onnx file as it is, or name the "
        "optimized "
        "model .onnx and do not set session.save_model_format to ORT",
        OrtErrorCode::NotImplemented);
  }
  const std::string_view layout = value_of(settings.config, kValueLayout);
  if (!layout.empty() && layout != "BNSH") {
    refuse("ferrule supports only BNSH for session.gqa_value_layout, found " + std::string(layout),
           OrtErrorCode::NotImplemented);
  }
}

// Any key that is not known to be harmless gets a warning, so that those of newer releases do too.
std::vector<std::string> ignored_entry_warnings(const KeyValues& entries) {
  std::vector<std::string> warnings;
  for (const auto& [key, value] : entries) {
    const bool is_default = value.empty() || value == "0";
    if (is_default || !starts_with_any(key, kOptionPrefixes) || starts_with_any(key, kQuietKeys)) continue;
    if (std::ranges::find(kSetters, key, &Setter::key) != kSetters.end()) continue;
    warnings.push_back("the config entry " + key);
    warnings.back().append("=").append(value).append(" has no effect in ferrule");
  }
  return warnings;
}

}  // namespace ferrule::ort
