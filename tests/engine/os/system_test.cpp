#include "os/system.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "os/cgroup.h"

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

// A stand-in for /proc and /sys.
class Cgroups : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& path, const std::string& text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  void set_v1_quota(const fs::path& folder, int quota) const {
    write(folder / "cpu.cfs_quota_us", std::to_string(quota));
    write(folder / "cpu.cfs_period_us", "100000");
  }
  std::optional<int> quota() const { return cgroup_cpu_quota(root.string()); }

  const fs::path root = fs::path(::testing::TempDir()) / ("cgroups-" + std::to_string(process_id()));
};

TEST_F(Cgroups, TheTightestOfNestedV2GroupsCounts) {
  EXPECT_EQ(quota(), std::nullopt);
  write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw");
  write("proc/self/cgroup", "0::/pods/one/app");
  write("sys/fs/cgroup/pods/one/app/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/pods/one/cpu.max", "800000 100000");
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Cgroups, SoDoesThatOfNestedV1Groups) {
  write("proc/self/mountinfo",
        "32 24 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "33 24 0:29 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct");
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/batch/job\n0::/");
  set_v1_quota("sys/fs/cgroup/cpu,cpuacct", -1);
  set_v1_quota("sys/fs/cgroup/cpu,cpuacct/other", 100000);
  set_v1_quota("sys/fs/cgroup/cpu,cpuacct/batch", 400000);
  EXPECT_EQ(quota(), 4);
  set_v1_quota("sys/fs/cgroup/cpu,cpuacct/batch/job", 150000);
  EXPECT_EQ(quota(), 2);
}

TEST_F(Cgroups, AContainerSeesItsOwnGroupAtTheTop) {
  write("proc/self/mountinfo", "33 24 0:29 /docker/1a2b /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu");
  write("proc/self/cgroup", "4:cpu:/docker/1a2b/worker");
  set_v1_quota("sys/fs/cgroup/cpu", 600000);
  EXPECT_EQ(quota(), 6);
  set_v1_quota("sys/fs/cgroup/cpu/worker", 50000);
  EXPECT_EQ(quota(), 1);
}

TEST(Caches, HavePlausibleSizes) {
  const CacheSizes sizes = cache_sizes();
  EXPECT_GE(sizes.l1_data, 8U << 10);
  EXPECT_LE(sizes.l1_data, 512U << 10);
  EXPECT_GT(sizes.l2, sizes.l1_data);
  EXPECT_GT(sizes.l3, sizes.l1_data);
}

}  // namespace
}  // namespace ferrule::os
