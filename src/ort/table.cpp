// The function tables.
#include <string_view>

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
  std::string provider;
  for (const char* name : {"TensorRT", "ROCM", "OpenVINO", "MIGraphX", "CANN", "Dnnl", "VitisAI"}) {
    if (slot.find(name) != std::string_view::npos) provider = name;
  }
  refuse((provider == "Dnnl" ? "oneDNN" : provider) + " execution provider is not enabled in this build.",
         OrtErrorCode::Fail);
}

[[gnu::noinline]] OrtStatus* no_provider(const char* slot) noexcept {
  return call<OrtStatus*>(slot, refuse_provider, slot);
}

template <class Known>
using Table = PaddedTable<Known, std::is_same_v<Known, OrtApi> ? 600 : 256>;
template <class Known>
constexpr Table<Known> make_table();

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABLE(type)                          \
  template <>                                \
  constexpr Table<type> make_table<type>() { \
    Table<type> table{};
#define END_TABLE(type) \
  return table;         \
  }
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
#include "ort/other_tables.inc"
TABLE(OrtApi)
#include "ort/slots.inc"
END_TABLE(OrtApi)

template <class Known>
constexpr Table<Known> kTable = make_table<Known>();

// Clients crash on null, so every version gets the table. Rust's client compares the string's second number with the
// version that it needs.
static_assert(kApiVersion == 32);
constexpr OrtApiBase kBase{
    .GetApi = [](uint32_t version) { return version > 0 ? &kTable<OrtApi>.known : nullptr; },
    .GetVersionString = [] { return "1.32.0"; },
};

}  // namespace

const OrtApiBase& api_base() noexcept {
  return kBase;
}

const OrtCompileApi* GetCompileApi() noexcept {
  return &kTable<OrtCompileApi>.known;
}

const OrtModelEditorApi* GetModelEditorApi() noexcept {
  return &kTable<OrtModelEditorApi>.known;
}

const OrtInteropApi* GetInteropApi() noexcept {
  return &kTable<OrtInteropApi>.known;
}

const OrtEpApi* GetEpApi() noexcept {
  return &kTable<OrtEpApi>.known;
}

const OrtModelPackageApi* GetModelPackageApi() noexcept {
  return &kTable<OrtModelPackageApi>.known;
}

}  // namespace ferrule::ort
