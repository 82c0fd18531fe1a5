// When a model's weights are read, and what a session keeps of their files.
#include <gmock/gmock.h>

#include <fstream>

#include "ferrule/session.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "session/loading.h"
#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRows = 1 << 16;

Tensor table_of(float value) {
  return Tensor::from({kRows}, std::vector(kRows, value));
}

// y = table[index] + other[index]. The second table is an optional input's default.
TestModel& build(TestModel& test, float value) {
  const EdgePtr index = test.input("index", DType::Int64, {});
  const EdgePtr other = test.optional_input("other", table_of(100));
  const EdgePtr table = Edge::constant(table_of(value), "table");
  test.output("y", test.add("Add", {test.add("Gather", {table, index}), test.add("Gather", {other, index})}));
  return test;
}

float last_of(const Session& session, std::vector<NamedValue> inputs = {}) {
  inputs.push_back({"index", Tensor::scalar(kRows - 1)});
  return session.run(inputs)[0].values<float>()[0];
}

// The parameter says whether the weights have a file of their own.
class WeightFiles : public ::testing::TestWithParam<bool> {
 protected:
  void write(float value) const {
    TestModel test;
    onnx::write_model(build(test, value).model, path, GetParam() ? 0 : onnx::kInlineTensorBytes);
  }

  // Changes the file in place, and keeps its size and its time.
  void overwrite(float from, float to) const {
    const fs::file_time_type time = fs::last_write_time(weights);
    std::fstream file(weights, std::ios::in | std::ios::out | std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    file.seekp(static_cast<std::streamoff>(bytes.rfind(reinterpret_cast<const char*>(&from), std::string::npos, 4)));
    file.write(reinterpret_cast<const char*>(&to), sizeof(to));
    file.close();
    fs::last_write_time(weights, time);
  }

  static Weight table_in(const Model& model) { return model.graph->nodes().front().input(0)->weight(); }

  const TemporaryFolder folder;
  const fs::path path = folder / "model.onnx";
  const fs::path weights = GetParam() ? folder / "model.onnx.data" : path;
};

TEST_P(WeightFiles, AChangedFileIsNotMistakenForTheOldOne) {
  write(1.25F);
  const Session before(path);
  overwrite(1.25F, 2.5F);
  EXPECT_EQ(last_of(Session(path)), 102.5F);
  EXPECT_EQ(last_of(before), 101.25F);
}

TEST_P(WeightFiles, AreClosedAndNotReadAfterLoading) {
  for (const bool optimize : {true, false}) {
    write(1);
    const Session session(path, {.optimize = optimize});
#ifdef __linux__
    for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code ignored;
      EXPECT_NE(fs::read_symlink(entry, ignored).parent_path(), fs::canonical(folder.path()));
    }
#endif
    fs::resize_file(weights, 0);
    EXPECT_EQ(last_of(session), 101);
    EXPECT_EQ(last_of(session, {{"other", table_of(200)}}), 201);
  }
}

TEST_P(WeightFiles, AChangeDuringTheLoadIsAnError) {
  write(1.25F);
  const Model hashed = onnx::read_model(path, read_options());
  const Model unread = onnx::read_model(path, read_options());
  EXPECT_FALSE(table_in(unread).is_in_memory());
  table_in(hashed).digest();
  overwrite(1.25F, 2.5F);
  EXPECT_THROW(table_in(hashed).load(), FileError);
  fs::last_write_time(weights, fs::last_write_time(weights) + std::chrono::seconds(5));
  EXPECT_THAT([&] { table_in(unread).load(); },
              ::testing::ThrowsMessage<FileError>(::testing::ContainsRegex("model.onnx.*'table'.*changed")));
}

TEST_P(WeightFiles, CannotBeReadOnceTheModelIsGone) {
  write(1);
  const Weight table = table_in(onnx::read_model(path, read_options()));
  EXPECT_THROW(table.digest(), FileError);
}

TEST_P(WeightFiles, SharedWeightsCountAgainstEachLimit) {
  write(1);
  const Session other(path);
  constexpr size_t kBytesOfBoth = 2 * kRows * sizeof(float);
  EXPECT_THROW(Session(path, {.memory_limit = kBytesOfBoth - 1}), LimitError);
  EXPECT_EQ(last_of(Session(path, {.memory_limit = kBytesOfBoth + 4096})), 101);
}

INSTANTIATE_TEST_SUITE_P(Weights, WeightFiles, ::testing::Bool());

TEST(Weights, TheCallersMemoryIsNotReadAfterLoading) {
  TestModel test;
  std::vector<std::byte> bytes = build(test, 1).bytes();
  Tensor given = table_of(7);
  const Session plain = Session::from_bytes(bytes);
  const Session replaced = Session::from_bytes(bytes, {.initializers = {{"table", given}}});
  std::ranges::fill(bytes, std::byte{0});
  std::fill_n(given.data<float>(), kRows, 0.0F);
  EXPECT_EQ(last_of(plain), 101);
  EXPECT_EQ(last_of(plain, {{"other", table_of(200)}}), 201);
  EXPECT_EQ(last_of(replaced), 107);
  EXPECT_EQ(last_of(replaced, {{"other", table_of(200)}}), 207);
}

}  // namespace
}  // namespace ferrule::testing
