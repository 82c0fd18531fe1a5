// Tensors of strings. A sparse tensor's values can be read in the same way.
#include <algorithm>

#include "ort/value.h"

namespace ferrule::ort {
namespace {

class StringsOf {
 public:
  explicit StringsOf(const OrtValue* handle) : dense_(elements_of(handle)), strings_(dense_.strings()) {}

  std::span<std::string> all() const { return strings_.items; }
  std::string& at(size_t index) const {
    check_index(index, all().size());
    return all()[index];
  }
  size_t total_length() const {
    size_t total = 0;
    for (const std::string& text : all()) total += text.size();
    return total;
  }

 private:
  static Dense elements_of(const OrtValue* handle) {
    const Locked<ValueObject> value(handle);
    return value->sparse ? value->sparse->values : dense_of(*value);
  }

  Dense dense_;
  Dense::Strings strings_;
};

void check_count(const char* what, size_t found, size_t expected, OrtErrorCode code) {
  if (found == expected) return;
  refuse("expected " + std::to_string(expected) + " " + what + ", found " + std::to_string(found), code);
}

char* buffer_for(size_t needed, void* buffer, size_t bytes) {
  if (bytes < needed) {
    refuse("the buffer is too small: expected " + std::to_string(needed) + " bytes, found " + std::to_string(bytes),
           OrtErrorCode::Fail);
  }
  return array(static_cast<char*>(buffer), needed, "the buffer").data();
}

}  // namespace

void FillStringTensor(OrtValue* value, const char* const* texts, size_t count) {
  const StringsOf strings(value);
  check_count("strings", count, strings.all().size(), OrtErrorCode::InvalidArgument);
  for (const char* text : array(texts, count, "the array of strings")) required(text, "a string");
  std::copy_n(texts, count, strings.all().begin());
}

void FillStringTensorElement(OrtValue* value, const char* text, size_t index) {
  StringsOf(value).at(index) = required(text, "the string");
}

void GetResizedStringTensorElementBuffer(OrtValue* value, size_t index, size_t bytes, char** out) {
  const StringsOf strings(value);
  std::string& text = strings.at(index);
  text.resize(bytes);
  result(out) = text.data();
}

void GetStringTensorDataLength(const OrtValue* value, size_t* out) {
  result(out) = StringsOf(value).total_length();
}

void GetStringTensorElementLength(const OrtValue* value, size_t index, size_t* out) {
  result(out) = StringsOf(value).at(index).size();
}

void GetStringTensorContent(const OrtValue* value, void* buffer, size_t bytes, size_t* offsets, size_t count) {
  const StringsOf strings(value);
  check_count("offsets", count, strings.all().size(), OrtErrorCode::Fail);
  const auto starts = array(offsets, count, "the array of offsets");
  char* const first = buffer_for(strings.total_length(), buffer, bytes);
  char* next = first;
  for (size_t i = 0; i < count; ++i) {
    starts[i] = next - first;
    next = std::copy(strings.all()[i].begin(), strings.all()[i].end(), next);
  }
}

void GetStringTensorElement(const OrtValue* value, size_t bytes, size_t index, void* buffer) {
  const StringsOf strings(value);
  const std::string& text = strings.at(index);
  std::copy(text.begin(), text.end(), buffer_for(text.size(), buffer, bytes));
}

}  // namespace ferrule::ort
