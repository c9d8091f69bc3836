#include "rt/cores.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace lanewise::runtime::cores_test {
namespace {

class ControlGroups : public testing::Test {
 protected:
  ~ControlGroups() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }
  int cores() const { return rt_cores_in_quota((root_ / "membership").c_str(), root_.c_str()); }

 private:
  std::filesystem::path root_ = testing::TempDir() + "cgroups" + std::to_string(getpid());
};

TEST_F(ControlGroups, TheTightestAncestorCountsAndIsRoundedUp) {
  write("membership", "0::/pod/container\n");
  write("cpu.max", "800000 100000\n");
  write("pod/cpu.max", "250000 100000\n");
  write("pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(cores(), 3);
}

TEST_F(ControlGroups, AContainerMaySeeItsOwnVersion1GroupAsTheRoot) {
  write("membership", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("cpu/cpu.cfs_quota_us", "50000\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores(), 1);
}

TEST_F(ControlGroups, NoQuotaIsNoLimit) {
  EXPECT_EQ(cores(), kRtMostThreads);
  write("membership", "1:cpu:/\n0::/\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu.max", "max 100000\n");
  EXPECT_EQ(cores(), kRtMostThreads);
}

}  // namespace
}  // namespace lanewise::runtime::cores_test
