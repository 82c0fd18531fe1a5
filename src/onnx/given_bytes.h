#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

namespace ferrule::onnx {

// The contents of a file, which the caller holds and does not change.
struct GivenBytes {
  // Fills `into` with the bytes from `offset` on.
  using Reader = std::function<void(std::uint64_t offset, std::span<std::byte> into)>;

  GivenBytes() = default;
  template <std::convertible_to<std::span<const std::byte>> Bytes>
  GivenBytes(const Bytes& bytes) : size(std::size(bytes)), memory(bytes) {}  // NOLINT(google-explicit-constructor)
  // For bytes that have no address here, as a web page's have none in WebAssembly.
  GivenBytes(std::uint64_t byte_count, Reader byte_reader) : size(byte_count), reader(std::move(byte_reader)) {}

  std::uint64_t size = 0;
  std::span<const std::byte> memory;  // empty where there is a reader
  Reader reader;
};

}  // namespace ferrule::onnx
