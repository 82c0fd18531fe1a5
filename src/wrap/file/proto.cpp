#include "wrap/file/proto.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>

namespace ferrule::wrapping {

using WireType = protozero::pbf_wire_type;

Proto::Proto(std::string bytes) {
  const Buffer buffer = std::make_shared<const std::string>(std::move(bytes));
  *this = Proto(buffer, *buffer);
}

Proto::Proto(const Buffer& buffer, std::string_view bytes) try {
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = fields_.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.type == WireType::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.buffer = buffer;
      field.payload = {view.data(), view.size()};
    } else {
      field.bits = field.type == WireType::varint    ? reader.get_uint64()
                   : field.type == WireType::fixed32 ? reader.get_fixed32()
                                                     : reader.get_fixed64();
    }
  }
} catch (const protozero::exception& error) {
  fail(ErrorCode::InvalidFormat, "the file is damaged (Protobuf parsing failed: {})", error.what());
}

bool Proto::has(Number number) const {
  return std::ranges::find(fields_, number, &Field::number) != fields_.end();
}

int64_t Proto::integer(Number number) const {
  const auto found = std::ranges::find(fields_.rbegin(), fields_.rend(), number, &Field::number);
  return found != fields_.rend() ? static_cast<int64_t>(found->bits) : 0;
}

std::string Proto::text(Number number) const {
  const auto found = std::ranges::find(fields_.rbegin(), fields_.rend(), number, &Field::number);
  return found != fields_.rend() ? std::string(found->payload) : "";
}

Strings Proto::texts(Number number) const {
  Strings found;
  for (const Field& field : fields_) {
    if (field.number == number) found.emplace_back(field.payload);
  }
  return found;
}

std::vector<Proto*> Proto::children(Number number) {
  std::vector<Proto*> found;
  for (Field& field : fields_) {
    if (field.number != number || field.type != WireType::length_delimited) continue;
    if (!field.child) field.child = std::make_unique<Proto>(Proto(field.buffer, field.payload));
    found.push_back(field.child.get());
  }
  return found;
}

Proto::Field Proto::text_field(Number number, std::string text) {
  const Buffer buffer = std::make_shared<const std::string>(std::move(text));
  return {.number = number, .buffer = buffer, .payload = *buffer};
}

void Proto::replace(Field field) {
  const auto place = std::ranges::find(fields_, field.number, &Field::number) - fields_.begin();
  erase(field.number);
  fields_.insert(fields_.begin() + place, std::move(field));
}

void Proto::set(Number number, int64_t value) {
  replace({number, WireType::varint, static_cast<std::uint64_t>(value)});
}

void Proto::set(Number number, std::string text) {
  replace(text_field(number, std::move(text)));
}

void Proto::set(Number number, const Strings& texts) {
  erase(number);
  for (const std::string& text : texts) add(number, text);
}

void Proto::add(Number number, std::string text) {
  fields_.push_back(text_field(number, std::move(text)));
}

Proto& Proto::add(Number number, Proto child) {
  return *fields_.emplace_back(Field{.number = number, .child = std::make_unique<Proto>(std::move(child))}).child;
}

void Proto::erase(Number number) {
  std::erase_if(fields_, [&](const Field& field) { return field.number == number; });
}

std::vector<Proto> Proto::take(Number number) {
  std::vector<Proto> taken;
  for (Proto* child : children(number)) taken.push_back(std::move(*child));
  erase(number);
  return taken;
}

void Proto::erase_if(Number number, FunctionRef<bool(const Proto&)> condition) {
  children(number);
  std::erase_if(fields_,
                [&](const Field& field) { return field.number == number && field.child && condition(*field.child); });
}

// All of the field but a text's or a message's content.
std::string Proto::Field::header() const {
  std::string out;
  protozero::add_varint_to_buffer(&out, std::uint64_t{number} << 3U | static_cast<std::uint64_t>(type));
  if (type == WireType::fixed32 || type == WireType::fixed64) {
    return out.append(reinterpret_cast<const char*>(&bits), type == WireType::fixed32 ? 4 : 8);
  }
  protozero::add_varint_to_buffer(&out, type == WireType::varint ? bits : child ? child->byte_size() : payload.size());
  return out;
}

size_t Proto::byte_size() const {
  size_t total = 0;
  for (const Field& field : fields_) {
    const size_t content = field.child ? field.child->byte_size() : field.payload.size();
    // Asking for the header would measure the child again, and so double the work with each level.
    total += content + (field.child ? protozero::length_of_varint(std::uint64_t{field.number} << 3U) +
                                          protozero::length_of_varint(content)
                                    : field.header().size());
  }
  return total;
}

void Proto::write(FunctionRef<void(std::string_view)> sink) const {
  for (const Field& field : fields_) {
    sink(field.header());
    if (field.child) {
      field.child->write(sink);
    } else {
      sink(field.payload);
    }
  }
}

std::string Proto::bytes() const {
  std::string out;
  write([&](std::string_view piece) { out += piece; });
  return out;
}

}  // namespace ferrule::wrapping
