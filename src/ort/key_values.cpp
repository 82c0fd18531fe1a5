// Lists of keys and values. The pointers that one gives out are valid until it changes or is released.
#include "ort/key_values.h"

#include <vector>

#include "ort/handles.h"

namespace ferrule::ort {
namespace {

struct KeyValuesObject : Object<OrtKeyValuePairs, HandleKind::KeyValuePairs> {
  Mutex mutex;
  KeyValues entries;
  // The entries as GetKeyValuePairs gives them: all the keys, then all the values. A change empties it.
  std::vector<const char*> texts;
};
using Pairs = Locked<KeyValuesObject>;

}  // namespace

void publish_key_values(const KeyValues& entries, OrtKeyValuePairs** out) {
  auto pairs = std::make_shared<KeyValuesObject>();
  pairs->entries = entries;
  publish(out, std::move(pairs));
}

const OrtKeyValuePairs* lend_key_values(const KeyValues& entries, LentHandles& lent) {
  auto pairs = std::make_shared<KeyValuesObject>();
  pairs->entries = entries;
  return lent.lend(std::move(pairs));
}

KeyValues key_values_of(const OrtKeyValuePairs* pairs) {
  return pairs != nullptr ? Pairs(pairs)->entries : KeyValues();
}

KeyValues key_values_of(const char* const* keys, const char* const* values, size_t count) {
  KeyValues entries;
  for (size_t i = 0; i < count; ++i) {
    const char* key = required(required(keys, "the array of keys")[i], "a key");
    entries[key] = required(required(values, "the array of values")[i], "a value");
  }
  return entries;
}

std::string_view value_of(const KeyValues& entries, std::string_view key) {
  const auto entry = entries.find(key);
  return entry != entries.end() ? std::string_view(entry->second) : "";
}

void CreateKeyValuePairs(OrtKeyValuePairs** out) {
  publish_key_values({}, out);
}

void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) {
  release<KeyValuesObject>(pairs);
}

void AddKeyValuePair(OrtKeyValuePairs* handle, const char* key, const char* value) {
  const Pairs pairs(handle);
  if (*required(key, "the key") == '\0') refuse("the key is empty");
  pairs->entries.insert_or_assign(key, std::string(required(value, "the value")));
  pairs->texts.clear();
}

void RemoveKeyValuePair(OrtKeyValuePairs* handle, const char* key) {
  const Pairs pairs(handle);
  if (pairs->entries.erase(required(key, "the key")) > 0) pairs->texts.clear();
}

const char* GetKeyValue(const OrtKeyValuePairs* handle, const char* key) {
  const Pairs pairs(handle);
  const auto entry = pairs->entries.find(required(key, "the key"));
  return entry != pairs->entries.end() ? entry->second.c_str() : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* handle, const char* const** keys, const char* const** values,
                      size_t* count) {
  const Pairs pairs(handle);
  std::vector<const char*>& texts = pairs->texts;
  if (texts.empty()) {
    texts.reserve(2 * pairs->entries.size());
    for (const auto& entry : pairs->entries) texts.push_back(entry.first.c_str());
    for (const auto& entry : pairs->entries) texts.push_back(entry.second.c_str());
  }
  result(keys) = texts.data();
  result(values) = texts.data() + pairs->entries.size();
  result(count) = pairs->entries.size();
}

}  // namespace ferrule::ort
