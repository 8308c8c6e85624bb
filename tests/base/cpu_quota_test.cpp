#include "base/threads/cpu_quota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace lissom {
namespace {

class CpuQuota : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }
  std::optional<double> quota() const { return cpu_quota(root_); }

 private:
  std::string root_ = std::filesystem::absolute("cpu-quota-root").string();
};

TEST_F(CpuQuota, IsNoneWithoutProc) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(CpuQuota, IsTheLeastOnTheWayUpInVersion2) {
  write("/proc/self/cgroup", "0::/pods/web\n");
  write(
      "/proc/self/mountinfo",
      "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  write("/sys/fs/cgroup/pods/web/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 2.5);
  write("/sys/fs/cgroup/pods/web/cpu.max", "25000 50000\n");
  EXPECT_EQ(quota(), 0.5);
}

TEST_F(CpuQuota, IsFoundInAContainerOfVersion1) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  write("/proc/self/mountinfo",
        "35 30 0:29 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "36 30 0:30 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(quota(), 3);
}

}  // namespace
}  // namespace lissom
