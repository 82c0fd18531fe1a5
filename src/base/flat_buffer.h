// Reading FlatBuffers without generated code. Each field is verified as it is read.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ferrule {

// Damage is an InvalidFormat error. Fields go by their position in the schema's table.
class FlatTable {
 public:
  // The bytes must be aligned to 8, and must not change while any table of theirs is in use.
  class Buffer {
   public:
    explicit Buffer(std::span<const std::uint8_t> bytes)
        : first_(bytes.data()), verifier_(bytes.data(), checked_size(bytes)) {}

    FlatTable root() {
      check(verifier_.VerifyOffset(0) != 0);
      return {*this, *flatbuffers::GetRoot<flatbuffers::Table>(first_)};
    }

   private:
    friend class FlatTable;

    static std::size_t checked_size(std::span<const std::uint8_t> bytes) {
      if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) fail(ErrorCode::InvalidFormat, "the format ends at 2 GB");
      return bytes.size();
    }

    const std::uint8_t* first_;
    flatbuffers::Verifier verifier_;
  };

  template <class T>
  T number(int field, T fallback = 0) const {
    check(table_->VerifyField<T>(buffer_->verifier_, slot(field), sizeof(T)));
    return table_->GetField<T>(slot(field), fallback);
  }

  // The bytes of a string, or of a list of numbers, which need not be aligned. Those that are absent are empty.
  template <class T = char>
  std::string_view bytes(int field) const {
    const auto* list = vector<T>(field);
    return list != nullptr ? std::string_view(reinterpret_cast<const char*>(list->Data()), list->size() * sizeof(T))
                           : "";
  }

  template <class T>
  std::vector<T> numbers(int field) const {
    const std::string_view stored = bytes<T>(field);
    std::vector<T> copy(stored.size() / sizeof(T));
    if (!copy.empty()) std::memcpy(copy.data(), stored.data(), stored.size());
    return copy;
  }

  std::optional<FlatTable> table(int field) const {
    const auto* found = pointer<flatbuffers::Table>(field);
    return found != nullptr ? std::optional(FlatTable(*buffer_, *found)) : std::nullopt;
  }

  void for_each_table(int field, const auto& visit) const {
    for_each<flatbuffers::Table>(field, [&](const flatbuffers::Table& item) { visit(FlatTable(*buffer_, item)); });
  }

  void for_each_text(int field, const auto& visit) const {
    for_each<flatbuffers::String>(field, [&](const flatbuffers::String& item) {
      check(buffer_->verifier_.VerifyString(&item));
      visit(std::string_view(item.data(), item.size()));
    });
  }

 private:
  // The verifier's own count of tables is left out: callers bound their work by what they produce.
  FlatTable(Buffer& buffer, const flatbuffers::Table& table) : buffer_(&buffer), table_(&table) {
    flatbuffers::Verifier once = buffer.verifier_;
    check(table.VerifyTableStart(once));
  }

  static void check(bool holds) {
    if (!holds) fail(ErrorCode::InvalidFormat, "the file is damaged or truncated");
  }

  static flatbuffers::voffset_t slot(int field) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
  }

  template <class T>
  const T* pointer(int field) const {
    check(table_->VerifyOffset(buffer_->verifier_, slot(field)));
    return table_->GetPointer<const T*>(slot(field));
  }

  template <class T>
  const flatbuffers::Vector<T>* vector(int field) const {
    const auto* list = pointer<flatbuffers::Vector<T>>(field);
    check(buffer_->verifier_.VerifyVector(list));
    return list;
  }

  template <class T>
  void for_each(int field, const auto& visit) const {
    const auto* list = vector<flatbuffers::Offset<T>>(field);
    for (flatbuffers::uoffset_t index = 0; list != nullptr && index < list->size(); ++index) {
      const auto position = static_cast<std::size_t>(list->Data() - buffer_->first_) + index * sizeof index;
      check(buffer_->verifier_.VerifyOffset(position) != 0);
      visit(*list->Get(index));
    }
  }

  Buffer* buffer_;
  const flatbuffers::Table* table_;
};

}  // namespace ferrule
