// Tensors of every layout, containers, and sparse tensors.
#include <array>

#include "client.h"

namespace {

using Bytes = std::vector<uint8_t>;

Ort::Value strings(const Names& texts) {
  const Sizes shape{static_cast<int64_t>(texts.size())};
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

Ort::Value wrap(Bytes& bytes, int64_t count, ONNXTensorElementDataType type) {
  return Ort::Value::CreateTensor(cpu(), bytes.data(), bytes.size(), &count, 1, type);
}

Ort::Value item(const Ort::Value& container, int index) {
  return container.GetValue(index, Ort::AllocatorWithDefaultOptions());
}

TEST(Tensor, BadDescriptionsAreRefused) {
  Bytes bytes(4);
  EXPECT_FAILS(wrap(bytes, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), ORT_INVALID_ARGUMENT, "not enough space");
  EXPECT_FAILS(wrap(bytes, -1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), ORT_INVALID_ARGUMENT, "negative");
  EXPECT_FAILS(wrap(bytes, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING), ORT_INVALID_ARGUMENT, "not enough space");
  EXPECT_FAILS(wrap(bytes, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED), ORT_NOT_IMPLEMENTED, "not supported");
  EXPECT_FAILS(tensor(Sizes(17, 1), {}), ORT_FAIL, "rank of 17");
  EXPECT_FAILS(tensor({int64_t{1} << 40, int64_t{1} << 40}, {}), ORT_FAIL, "limit");
  EXPECT_FAILS(tensor({int64_t{1} << 46}, {}), ORT_FAIL, "cannot allocate");
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  EXPECT_EQ(gpu.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_FAILS(Ort::Value::CreateTensor(gpu, bytes.data(), 4, nullptr, 0), ORT_INVALID_ARGUMENT, "found Cuda");
}

TEST(Tensor, ElementsHaveAddresses) {
  Ort::Value value = tensor({2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(value.At<float>({1, 1}), 4);
  EXPECT_EQ(value.GetTensorSizeInBytes(), 24);
  EXPECT_FAILS(value.At<float>({0, 3}), ORT_INVALID_ARGUMENT, "out of range");
  EXPECT_FAILS(value.At<float>({-1, 0}), ORT_INVALID_ARGUMENT, "out of range");
  EXPECT_FAILS(value.At<float>({0}), ORT_INVALID_ARGUMENT, "[2, 3]");
}

TEST(Tensor, APackedElementHasTheAddressOfItsByte) {
  Bytes bytes{0x21, 0x43};
  Ort::Value value = wrap(bytes, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4);
  EXPECT_EQ(&value.At<uint8_t>({1}), &bytes[0]);
  EXPECT_EQ(&value.At<uint8_t>({3}), &bytes[1]);
}

TEST(Tensor, StringsMayBeTheCallers) {
  std::vector<std::string> texts{"a", std::string(100, 'b')};
  const Ort::Value x = Ort::Value::CreateTensor(cpu(), texts.data(), 2 * sizeof(std::string), Sizes{2}.data(), 1,
                                                ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  texts[0] = "changed";
  Ort::Session session = load("strings");
  const Ort::Value y = run(session, x);
  EXPECT_EQ(y.GetStringTensorElement(2), "changed");
  EXPECT_EQ(y.GetStringTensorElement(3), texts[1]);
  for (const uint8_t filler : {0, 1, 0x40}) {
    Bytes others(sizeof(std::string), filler);
    EXPECT_FAILS(wrap(others, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING), ORT_INVALID_ARGUMENT, "std::string");
  }
}

TEST(Tensor, AnAllocatorNeedsOnlyWhatTheCallUses) {
  static std::array<float, 3> memory;
  OrtAllocator giver{};
  giver.Alloc = [](OrtAllocator*, size_t) -> void* { return memory.data(); };
  EXPECT_THAT(elements(tensor({3}, {1, 2, 3}, &giver)), ElementsAre(1, 2, 3));
  EXPECT_THAT(memory, ElementsAre(1, 2, 3));
  EXPECT_THAT(outcome(api().AllocatorFree(&giver, memory.data())), fails(ORT_INVALID_ARGUMENT, "Free is NULL"));

  static void* freed = nullptr;
  OrtAllocator deleter{};
  deleter.Free = [](OrtAllocator*, void* pointer) { freed = pointer; };
  const auto adopt = [](OrtAllocator* owner) {
    Ort::Value::CreateTensor(owner, memory.data(), 12, Sizes{3}.data(), 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  };
  adopt(&deleter);
  EXPECT_EQ(freed, memory.data());
  EXPECT_FAILS(adopt(&giver), ORT_INVALID_ARGUMENT, "Free");
  EXPECT_FAILS(tensor({3}, {}, &deleter), ORT_INVALID_ARGUMENT, "Alloc is NULL");
}

TEST(Tensor, GoesBackToTheCallersAllocator) {
  CountingAllocator allocator;
  {
    const Ort::Value made = tensor({2}, {1, 2}, &allocator);
    void* memory = allocator.Alloc(&allocator, 8);
    const auto adopt = [&](int64_t count) {
      return Ort::Value::CreateTensor(&allocator, memory, 8, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    };
    EXPECT_FAILS(adopt(3), ORT_INVALID_ARGUMENT, "not enough space");
    const Ort::Value adopted = adopt(2);
    EXPECT_EQ(allocator.live, 2);
  }
  EXPECT_EQ(allocator.live, 0);
}

TEST(Tensor, AnyByteButZeroIsTrue) {
  Ort::Session session = load("booleans");
  Bytes bytes{0, 1, 2, 255};
  EXPECT_THAT(elements<int32_t>(run(session, wrap(bytes, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL))),
              ElementsAre(0, 1, 1, 1));
  EXPECT_EQ(bytes[3], 255);
}

TEST(Tensor, NarrowTypesArePacked) {
  Ort::Session session = load("narrow");
  Bytes bytes{0xe1, 0x03, 0x0f};
  const Ort::Value x = wrap(bytes, 5, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  EXPECT_THAT(elements<int32_t>(run(session, x, "wide")), ElementsAre(1, -2, 3, 0, -1));
  const Ort::Value low = run(session, x, "low");
  EXPECT_EQ(low.GetTensorTypeAndShapeInfo().GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
  ASSERT_EQ(low.GetTensorSizeInBytes(), 2);
  EXPECT_THAT(Bytes(low.GetTensorData<uint8_t>(), low.GetTensorData<uint8_t>() + 2), ElementsAre(0b00'11'10'01, 0b01));
}

TEST(Strings, PassThroughAModel) {
  Ort::Session session = load("strings");
  Ort::Value x = strings({"", "gone"});
  x.FillStringTensorElement("größe", 0);
  std::copy_n("a\0b", 3, x.GetResizedStringTensorElementBuffer(1, 3));
  const Ort::Value y = run(session, x);
  EXPECT_EQ(y.GetStringTensorElement(2), "größe");
  std::string all(y.GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(4);
  y.GetStringTensorContent(all.data(), all.size(), offsets.data(), 4);
  EXPECT_THAT(offsets, ElementsAre(0, 7, 10, 17));
  EXPECT_EQ(all.substr(17), std::string("a\0b", 3));
  EXPECT_FAILS(y.GetStringTensorContent(all.data(), 19, offsets.data(), 4), ORT_FAIL, "too small");
  EXPECT_FAILS(y.GetStringTensorElement(4), ORT_INVALID_ARGUMENT, "out of range");
  EXPECT_FAILS(ones().GetStringTensorDataLength(), ORT_FAIL, "expected a tensor of strings");
}

TEST(Containers, Sequences) {
  Ort::Session session = load("sequence");
  const Ort::Value one = run(session, Ort::Value::CreateSequence(list(tensor({2}, {1, 2}), tensor({1}, {3}))));
  ASSERT_EQ(one.GetCount(), 1);
  EXPECT_THAT(elements(item(one, 0)), ElementsAre(1, 2));
  EXPECT_FAILS(item(one, 1), ORT_FAIL, "out of range");
  EXPECT_FAILS(item(one, -1), ORT_FAIL, "out of range");
  const Ort::Value none = run(session, one);
  EXPECT_EQ(none.GetCount(), 0);
  EXPECT_EQ(
      none.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetTensorTypeAndShapeInfo().GetElementType(),
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_FAILS(Ort::Value::CreateSequence(list(ones(), strings({}))), ORT_INVALID_ARGUMENT, "one element type");
  EXPECT_FAILS(ones().GetCount(), ORT_FAIL, "not of type sequence or map");
}

TEST(Containers, Maps) {
  Ort::Session session = load("maps");
  const Ort::Value x = Ort::Value::CreateMap(strings({"b", "a", "b"}), tensor({3}, {2, 1, 9}));
  EXPECT_THAT(elements(item(x, 1)), ElementsAre(1, 2));
  const Ort::Value y = item(run(session, x), 0);
  EXPECT_EQ(y.GetTypeInfo().GetONNXType(), ONNX_TYPE_MAP);
  EXPECT_THAT(elements<int64_t>(item(y, 0)), ElementsAre(5, 6));
  EXPECT_THAT(elements(item(y, 1)), ElementsAre(1, 2));
  EXPECT_FAILS(Ort::Value::CreateMap(strings({"a"}), ones()), ORT_FAIL, "as many values");
}

TEST(Containers, Optionals) {
  Ort::Session session = load("optional");
  EXPECT_THAT(elements(run(session, tensor({2}, {1, 2}))), ElementsAre(1, 2));
  const auto outputs = session.Run({}, nullptr, nullptr, 0, Names{"y"}.data(), 1);
  EXPECT_FALSE(outputs[0].HasValue());
  EXPECT_FALSE(*run(session, outputs[0], "has").GetTensorData<bool>());
}

// The matrix {{0, 7, 0}, {8, 0, 9}}.
class Sparse : public testing::Test {
 protected:
  Ort::Value borrowed() { return Ort::Value::CreateSparseTensor(cpu(), values_.data(), dense(), {count_.data(), 1}); }
  Ort::Value empty(ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
    return Ort::Value::CreateSparseTensor(Ort::AllocatorWithDefaultOptions(), dense(), type);
  }
  Ort::Value::Shape dense() const { return {shape_.data(), 2}; }
  Ort::Value::OrtSparseValuesParam given() const { return {count_.data(), 1, {values_.data()}}; }

  template <class T = int64_t>
  static std::vector<T> indices(const Ort::Value& value, OrtSparseIndicesFormat format) {
    size_t count = 0;
    const T* first = value.GetSparseTensorIndicesData<T>(format, count);
    return {first, first + count};
  }

  void expect_matrix(const Ort::Value& x) {
    const Ort::Value y = run(session_, x);
    ASSERT_TRUE(y.IsSparseTensor());
    EXPECT_EQ(y.GetTensorTypeAndShapeInfo().GetShape(), shape_);
    ASSERT_THAT(indices(y, ORT_SPARSE_COO_INDICES), ElementsAre(1, 3, 5));
    EXPECT_EQ(Floats(y.GetSparseTensorValues<float>(), y.GetSparseTensorValues<float>() + 3), values_);
  }

  Ort::Session session_ = load("sparse");
  Sizes shape_{2, 3};
  Sizes count_{3};
  Floats values_{7, 8, 9};
};

TEST_F(Sparse, Coo) {
  Ort::Value filled = empty();
  filled.FillSparseTensorCoo(cpu(), given(), Sizes{0, 1, 1, 0, 1, 2}.data(), 6);
  EXPECT_THAT(filled.GetSparseTensorIndicesTypeShapeInfo(ORT_SPARSE_COO_INDICES).GetShape(), ElementsAre(3, 2));
  expect_matrix(filled);
  EXPECT_FAILS(filled.FillSparseTensorCoo(cpu(), given(), shape_.data(), 2), ORT_FAIL, "already filled");
  Sizes offsets{1, 3, 5};
  Ort::Value shared = borrowed();
  EXPECT_FAILS(shared.UseCooIndices(offsets.data(), 2), ORT_FAIL, "for each value");
  shared.UseCooIndices(offsets.data(), 3);
  expect_matrix(shared);
  offsets[2] = 6;
  EXPECT_FAILS(run(session_, shared), ORT_INVALID_ARGUMENT, "out of range");
}

TEST_F(Sparse, Csr) {
  Sizes columns{1, 0, 2};
  Sizes rows{0, 1, 3};
  Ort::Value filled = empty();
  filled.FillSparseTensorCsr(cpu(), given(), columns.data(), 3, rows.data(), 3);
  EXPECT_EQ(filled.GetSparseFormat(), ORT_SPARSE_CSRC);
  EXPECT_EQ(indices(filled, ORT_SPARSE_CSR_OUTER_INDICES), rows);
  EXPECT_FAILS(indices(filled, ORT_SPARSE_COO_INDICES), ORT_FAIL, "no indices of that format");
  Ort::Value shared = borrowed();
  shared.UseCsrIndices(columns.data(), 3, rows.data(), 3);
  expect_matrix(shared);
  rows[2] = 4;
  EXPECT_FAILS(run(session_, shared), ORT_INVALID_ARGUMENT, "out of range");
  expect_matrix(filled);
}

TEST_F(Sparse, BlocksOfStrings) {
  Ort::Value value = empty(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Names texts{"a", "bc"};
  const Sizes blocks{1, 1, 2};
  const std::vector<int32_t> places{0, 1, 2, 0};
  value.FillSparseTensorBlockSparse(cpu(), {blocks.data(), 3, {.str = texts.data()}}, {Sizes{2, 2}.data(), 2},
                                    places.data());
  EXPECT_EQ(value.GetSparseTensorValuesTypeAndShapeInfo().GetShape(), blocks);
  EXPECT_EQ(indices<int32_t>(value, ORT_SPARSE_BLOCK_SPARSE_INDICES), places);
  EXPECT_EQ(value.GetStringTensorElement(1), "bc");
}

}  // namespace
