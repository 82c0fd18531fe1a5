// A protobuf message to edit. Whatever is not edited is written back as it was, unknown fields included.
#pragma once

#include <memory>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "graph/attributes.h"

namespace ferrule::wrapping {

class Proto {
 public:
  using Number = std::uint32_t;

  Proto() = default;
  explicit Proto(std::string bytes);

  bool has(Number number) const;
  // As in protobuf, a field that is absent is zero or empty, and the last of several counts.
  int64_t integer(Number number) const;
  std::string text(Number number) const;
  Strings texts(Number number) const;
  // A nested message is parsed when it is first asked for. It keeps its address until it is erased or taken.
  std::vector<Proto*> children(Number number);

  void set(Number number, int64_t value);
  void set(Number number, std::string text);
  void set(Number number, const Strings& texts);
  void add(Number number, std::string text);
  Proto& add(Number number, Proto child);
  void erase(Number number);
  std::vector<Proto> take(Number number);
  void erase_if(Number number, FunctionRef<bool(const Proto&)> condition);

  size_t byte_size() const;
  void write(FunctionRef<void(std::string_view)> sink) const;
  std::string bytes() const;

 private:
  using Buffer = std::shared_ptr<const std::string>;
  struct Field {
    Number number;
    protozero::pbf_wire_type type = protozero::pbf_wire_type::length_delimited;
    std::uint64_t bits = 0;  // of a number
    Buffer buffer{};         // holds `payload`
    std::string_view payload{};
    std::unique_ptr<Proto> child{};  // takes the place of `payload`

    std::string header() const;
  };

  Proto(const Buffer& buffer, std::string_view bytes);
  void replace(Field field);
  static Field text_field(Number number, std::string text);

  std::vector<Field> fields_;
};

}  // namespace ferrule::wrapping
