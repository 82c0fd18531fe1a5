#include "graph/weight.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "graph/weight_store.h"

namespace ferrule {
namespace {

// Stands in for a file, and counts what is read from it.
struct FakeFile {
  explicit FakeFile(size_t size, unsigned seed = 1) : bytes(size) {
    std::mt19937 random(seed);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  }

  Weight weight(DType dtype, const Shape& shape) {
    return {dtype, shape, [this](std::uint64_t offset, std::span<std::byte> into) {
              bytes_read += into.size();
              std::copy_n(&bytes.at(offset + into.size() - 1) + 1 - into.size(), into.size(), into.data());
            }};
  }
  Weight weight() { return weight(DType::UInt8, {std::ssize(bytes)}); }

  std::vector<std::byte> bytes;
  std::atomic<size_t> bytes_read = 0;
};

TEST(Weight, GivesTheSameBandsFromAFileAndFromMemory) {
  for (const DType dtype : {DType::Float32, DType::Int4, DType::UInt2, DType::Float6E2M3}) {
    const int bits = stored_bits(dtype);
    constexpr int64_t kRows = 344;
    constexpr int64_t kColumns = 301;
    FakeFile file(kRows * kColumns * bits / 8);
    const Weight stored = file.weight(dtype, {kRows, kColumns});
    const Weight loaded = stored.load();
    for (const auto& [first, count] : {std::pair{0, 1}, {1, 300}, {343, 1}, {57, 0}, {100, 244}}) {
      EXPECT_TRUE(identical(stored.rows(first, count), loaded.rows(first, count))) << to_string(dtype) << first;
    }
    std::vector<std::byte> packed(file.bytes.size() - 7);
    loaded.read_packed(7, packed);
    EXPECT_TRUE(std::ranges::equal(packed, std::span(file.bytes).subspan(7))) << to_string(dtype);
    EXPECT_EQ(stored.digest(), loaded.digest());
    EXPECT_EQ(stored.prefix_digest(), loaded.prefix_digest());
    EXPECT_THROW(stored.rows(340, 5), Error);
  }
}

TEST(Weight, HasTheFirstOfTwoNibblesInTheLowBits) {
  FakeFile file(2);
  file.bytes = {std::byte{0x21}, std::byte{0x03}};
  const Tensor tensor = file.weight(DType::UInt4, {3}).load();
  EXPECT_THAT(std::span(TensorView(tensor).bytes(), 3),
              ::testing::ElementsAre(std::byte{1}, std::byte{2}, std::byte{3}));
}

TEST(Weight, DigestTellsTypeShapeAndEveryByte) {
  FakeFile file(40000);
  const Digest digest = file.weight().digest();
  EXPECT_EQ(digest, file.weight().digest());
  EXPECT_NE(digest, file.weight(DType::Int8, {40000}).digest());
  EXPECT_NE(digest, file.weight().reshaped({200, 200}).digest());
  file.bytes.back() ^= std::byte{1};
  EXPECT_NE(digest, file.weight().digest());
}

TEST(Weight, FailsIfItsBytesChangeBetweenReads) {
  FakeFile file(40000);
  const Weight weight = file.weight();
  weight.digest();
  file.bytes[20000] ^= std::byte{1};
  EXPECT_NO_THROW(weight.rows(0, 100));
  EXPECT_THROW(weight.rows(19990, 20), FileError);
}

class Store : public ::testing::Test {
 protected:
  std::shared_ptr<const std::byte> pack(const Weight& weight, const std::string& form = "copy") {
    return WeightStore().find_or_pack<std::byte>({{weight}, form}, weight.size(), [&](std::byte* bytes) {
      ++fills;
      weight.read(0, {weight.dtype(), weight.shape(), bytes});
    });
  }

  FakeFile file{1 << 20};
  std::atomic<int> fills = 0;
};

TEST_F(Store, PacksEachContentAndFormOnceWhileItIsUsed) {
  std::shared_ptr<const std::byte> first = pack(file.weight());
  EXPECT_EQ(pack(file.weight()), first);
  EXPECT_EQ(pack(file.weight().load()), first);
  EXPECT_EQ(fills, 1);
  EXPECT_NE(pack(file.weight(), "other"), first);

  file.bytes.back() ^= std::byte{1};
  const std::shared_ptr<const std::byte> changed = pack(file.weight());
  EXPECT_NE(changed, first);
  EXPECT_EQ(changed.get()[file.bytes.size() - 1], file.bytes.back());
  EXPECT_EQ(pack(file.weight()), changed);
  EXPECT_EQ(fills, 3);

  file.bytes.back() ^= std::byte{1};
  first.reset();
  pack(file.weight());
  EXPECT_EQ(fills, 4);
}

TEST_F(Store, ReadsAWeightOnceWhetherItIsNewOrKnown) {
  const auto first = pack(file.weight());
  EXPECT_LT(file.bytes_read.exchange(0), file.bytes.size() * 1.1);
  pack(file.weight());
  EXPECT_LT(file.bytes_read, file.bytes.size() * 1.1);
}

TEST_F(Store, LaysOneLoadsWeightsSideBySide) {
  Graph graph;
  WeightStore store(graph);
  const auto first = store.find_or_pack({{}, "first"}, 16, [](float* values) { values[0] = 1; });
  const auto second = store.find_or_pack({{}, "second"}, 16, [](float* /*values*/) {});
  EXPECT_EQ(second.get(), first.get() + 16);
  EXPECT_EQ(*second, 0);
}

TEST_F(Store, CountsOnceAgainstEachSessionsLimit) {
  const auto elsewhere = pack(file.weight());
  const auto budget = std::make_shared<MemoryBudget>(file.bytes.size() * 3 / 2);
  const BudgetScope scope(budget);
  std::vector held{pack(file.weight()), pack(file.weight())};
  EXPECT_EQ(held[1], elsewhere);
  EXPECT_THROW(pack(file.weight(), "other"), LimitError);
  held.clear();
  EXPECT_NO_THROW(pack(file.weight(), "other"));
}

TEST_F(Store, ForgetsAFillThatFails) {
  const auto fail_to_fill = [](std::byte* /*bytes*/) { fail(ErrorCode::FileAccess, "no"); };
  EXPECT_THROW(WeightStore().find_or_pack<std::byte>({{file.weight()}, "copy"}, 1 << 20, fail_to_fill), FileError);
  EXPECT_EQ(*pack(file.weight()), file.bytes.front());
  EXPECT_EQ(fills, 1);
}

TEST_F(Store, ThreadsThatWantOneWeightFillItOnce) {
  std::vector<std::future<std::shared_ptr<const std::byte>>> futures(8);
  for (auto& future : futures) future = std::async(std::launch::async, [&] { return pack(file.weight()); });
  const auto first = futures.back().get();
  futures.pop_back();
  for (auto& future : futures) EXPECT_EQ(future.get(), first);
  EXPECT_EQ(fills, 1);
}

TEST_F(Store, AForkedChildDoesNotWaitForItsParentsThread) {
  std::promise<void> has_started;
  std::promise<void> may_finish;
  const std::jthread filler([&] {
    WeightStore().find_or_pack<std::byte>({{file.weight()}, "copy"}, 1 << 20, [&](std::byte* /*bytes*/) {
      has_started.set_value();
      may_finish.get_future().wait();
    });
  });
  has_started.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(*pack(file.weight()) == file.bytes.front() ? 0 : 1);
  }
  may_finish.set_value();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ferrule
