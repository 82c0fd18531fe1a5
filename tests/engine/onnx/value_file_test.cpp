#include "ferrule/value_file.h"

#include <gtest/gtest.h>

#include "base/file.h"
#include "base/tensor.h"
#include "support/temporary_folder.h"

namespace ferrule {
namespace {

using namespace std::string_view_literals;

class ValueFile : public ::testing::Test {
 protected:
  Value written_and_read(const Value& value, const Type& type) const {
    write_value(path, {"name", value}, type);
    const NamedValue read = read_value(path, type);
    EXPECT_EQ(read.name, "name");
    return read.value;
  }

  const testing::TemporaryFolder folder;
  const std::filesystem::path path = folder / "value.pb";
  const Tensor floats = Tensor::from<float>({2}, {1.5F, -2});
  const Tensor words = Tensor::from<std::string>({2}, {"", "é"});
  const Type tensor_type = Type::tensor(DType::Float32);
};

TEST_F(ValueFile, Tensors) {
  for (const Tensor& tensor : {floats, words, Tensor::scalar(true), Tensor(DType::Int4, {0, 3})}) {
    EXPECT_TRUE(identical(written_and_read(tensor, {}).tensor(), tensor));
  }
}

TEST_F(ValueFile, SequencesAndOptionals) {
  const Type sequence = Type::sequence(tensor_type);
  EXPECT_TRUE(identical(written_and_read(Value::sequence({Tensor(), floats}), sequence).items()[1].tensor(), floats));
  EXPECT_TRUE(written_and_read(Value::sequence({}), sequence).items().empty());
  EXPECT_EQ(written_and_read({}, Type::optional(sequence)).kind(), Kind::None);
  EXPECT_EQ(written_and_read(Value::sequence({}), Type::optional(sequence)).kind(), Kind::Sequence);
  EXPECT_TRUE(identical(written_and_read(floats, Type::optional(tensor_type)).tensor(), floats));
}

TEST_F(ValueFile, Maps) {
  for (const Tensor& keys : {words, Tensor::from<int64_t>({2}, {-1, 7})}) {
    const Type type = Type::sequence(Type::map(keys.dtype(), tensor_type));
    const Value map = written_and_read(Value::sequence({Value::map(keys, floats)}), type).items()[0];
    EXPECT_TRUE(identical(map.map_keys(), keys));
    EXPECT_TRUE(identical(map.map_values(), floats));
  }
}

// The bytes are those of onnx.numpy_helper.from_dict({3: np.float32(1)}, "m").
TEST_F(ValueFile, AMapAsOnnxWritesIt) {
  const std::string_view bytes = "\x0a\x01m\x10\x07\x18\x03\x2a\x0c\x10\x01\x1a\x08\x10\x01\x4a\x04\0\0\x80\x3f"sv;
  write_file(path, bytes);
  const NamedValue read = read_value(path, Type::map(DType::Int64, tensor_type));
  EXPECT_EQ(read.value.map_keys().values<int64_t>()[0], 3);
  EXPECT_EQ(read.value.map_values().values<float>()[0], 1);
  write_value(path, read);
  std::string written(bytes.size(), '\0');
  InputFile(path).read(0, std::as_writable_bytes(std::span(written)));
  EXPECT_EQ(written, bytes);
}

TEST_F(ValueFile, TheWrongKindIsAnError) {
  EXPECT_THROW(write_value(path, {"name", floats}, Type::sequence(tensor_type)), ArgumentError);
  EXPECT_THROW(read_value(path), FileError);
  write_value(path, {"name", Value::sequence({floats})});
  EXPECT_THROW(read_value(path), Error);
  write_value(path, {"name", floats});
  EXPECT_THROW(read_value(path, Type::sequence(tensor_type)), ModelError);
}

}  // namespace
}  // namespace ferrule
