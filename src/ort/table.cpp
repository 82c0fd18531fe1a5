// The function table, and the symbols that the library exports.
#include <string_view>

#include "ferrule/export.h"
#include "ort/absent.h"

namespace ferrule::ort {
namespace {

// No exception may reach a C caller. A slot that cannot return a status logs it.
template <class Result, class Function, class... Arguments>
Result call(const char* slot, Function function, Arguments... arguments) noexcept {
  try {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      function(arguments...);
      return nullptr;
    } else {
      return function(arguments...);
    }
  } catch (...) {
    clear_results(slot, Arrays::Keep, arguments...);
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return status_of_exception(slot);
    } else {
      log_exception(OrtLoggingLevel::Warning, slot);
      return Result();
    }
  }
}

void refuse_provider(std::string_view slot) {
  std::string provider = "CUDA";
  for (const char* name : {"TensorRT", "ROCM", "OpenVINO", "MIGraphX", "CANN", "Dnnl", "VitisAI"}) {
    if (slot.find(name) != std::string_view::npos) provider = name;
  }
  refuse((provider == "Dnnl" ? "oneDNN" : provider) + " execution provider is not enabled in this build.",
         OrtErrorCode::Fail);
}

[[gnu::noinline]] OrtStatus* no_provider(const char* slot) noexcept {
  return call<OrtStatus*>(slot, refuse_provider, slot);
}

using Table = PaddedTable<OrtApi, 600>;

constexpr Table make_table() {
  Table table{};
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SLOT(how, result, name, parameters) table.known.name = FILL_##how(result, name);
#define FILL_Served(result, name) [](auto... arguments) -> result { return call<result>(#name, name, arguments...); }
#define FILL_Direct(result, name) name
#define FILL_Provider(result, name)                   \
  [](auto... arguments) {                             \
    clear_results(#name, Arrays::Keep, arguments...); \
    return no_provider(#name);                        \
  }
#define FILL_Absent(result, name) \
  [](auto... arguments) -> result { return not_implemented<result>(#name, arguments...); }
// NOLINTEND(bugprone-macro-parentheses)
#include "ort/slots.inc"
#undef SLOT
  return table;
}

constexpr Table kTable = make_table();

// Clients crash on null, so every version gets the table. Rust's client compares the string's second number with the
// version that it needs.
static_assert(kApiVersion == 32);
constexpr OrtApiBase kBase{
    .GetApi = [](uint32_t version) { return version > 0 ? &kTable.known : nullptr; },
    .GetVersionString = [] { return "1.32.0"; },
};

}  // namespace

extern "C" {

FERRULE_API const OrtApiBase* OrtGetApiBase() noexcept {
  return &kBase;
}

FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*use_arena*/) noexcept {
  return kTable.known.SessionOptionsAppendExecutionProvider(options, "CPU", nullptr, nullptr, 0);
}

// With these two, a program that was linked to a GPU build loads, and can fall back.
FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* /*options*/,
                                                                     int /*device*/) noexcept {
  return no_provider("OrtSessionOptionsAppendExecutionProvider_CUDA");
}

FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* /*options*/,
                                                                         int /*device*/) noexcept {
  return no_provider("OrtSessionOptionsAppendExecutionProvider_TensorRT");
}

}  // extern "C"

}  // namespace ferrule::ort
