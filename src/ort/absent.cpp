// The tables that OrtApi leads to. None of their slots is implemented, but clients read them without a check for null.
#include "ort/absent.h"

namespace ferrule::ort {
namespace {

constexpr size_t kSpareSlots = 256;

using Callback = void (*)();

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABLE(table) struct table {
#define SLOT(result, name, parameters) \
  result(*name) parameters = [](auto... arguments) -> result { return not_implemented<result>(#name, arguments...); };
#define END_TABLE(table) \
  }                      \
  ;
// NOLINTEND(bugprone-macro-parentheses)
#include "ort/other_tables.inc"

// It is newer than the headers that other_tables.inc follows, so it has spare slots only.
struct OrtModelPackageApi {
  OrtStatus* (*first)() = [] { return not_implemented_status("OrtModelPackageApi"); };
};

namespace {

template <class Table>
constexpr PaddedTable<Table, kSpareSlots> kTable;

[[noreturn]] void refuse_absent() {
  refuse("not implemented in ferrule", OrtErrorCode::NotImplemented);
}

}  // namespace

OrtStatus* not_implemented_status(const char* slot) noexcept {
  try {
    refuse_absent();
  } catch (...) {
    return status_of_exception(slot);
  }
}

void log_not_implemented(const char* slot) noexcept {
  const std::string_view name = slot;
  // Clients release objects that they never got, and ask for optional parts to learn whether they exist.
  const bool is_routine = name.starts_with("Release") || name == "GetTrainingApi" || name == "GetExperimentalFunction";
  try {
    refuse_absent();
  } catch (...) {
    log_exception(is_routine ? OrtLoggingLevel::Verbose : OrtLoggingLevel::Warning, slot);
  }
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
