#include "backends/cuda/backend.hpp"
#include "core/check.hpp"
#include "cuda/support.hpp"
#include "support/scratch_folder.hpp"

namespace weft::cuda::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::ExitedWithCode;

const Card hopper{.architecture = 90, .driver_version = 13000};

// No machine has a library of this name, so only the test's own files are found.
class LibrarySearch : public ::testing::Test {
 protected:
  void install(const std::string& file) const {
    std::filesystem::create_directories(std::filesystem::path(folder.path(file)).parent_path());
    folder.write(file, "");
  }
  static Found find(
      const Card& card, const Inspect& inspect = [](auto&, int major) { return std::to_string(major); }) {
    return find_library({"Loom", "weftloom", "nvidia-loom"}, card, inspect);
  }

  weft::testing::ScratchFolder folder;
  ScopedVariable path{"LD_LIBRARY_PATH", folder.path("first") + "::" + folder.path("second")};
};

TEST_F(LibrarySearch, LooksInTheDocumentedOrder) {
  const ScopedVariable toolkit("CUDA_HOME", folder.path("toolkit")),
      python("VIRTUAL_ENV", folder.path("venv"));
  add_library_folder(folder.path("added"));
  for (const std::string file :
       {"venv/lib/python3.12/site-packages/nvidia/loom/lib/libweftloom.so.12",
        "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libweftloom.so.13",
        "toolkit/lib64/libweftloom.so.13", "added/libweftloom.so.13", "second/libweftloom.so.13",
        "first/libweftloom.so.12", "first/libweftloom.so.13"}) {
    install(file);
    const Found found = find(hopper);
    EXPECT_THAT(found.path, EndsWith(file));
    EXPECT_EQ(found.problem, "");
  }
}

TEST_F(LibrarySearch, PassesOverVersionsThatTheDriverOrTheCardCannotUseAndSaysWhy) {
  for (const char* file : {"first/libweftloom.so.13", "first/libweftloom.so.11", "second/libweftloom.so.12"})
    install(file);
  const Found for_old_driver = find({.architecture = 90, .driver_version = 12040});
  EXPECT_EQ(for_old_driver.version, "12");
  EXPECT_THAT(
      for_old_driver.problem,
      AllOf(HasSubstr(
                "first/libweftloom.so.13 was rejected: it is for CUDA 13, and the driver only runs CUDA 12"),
            HasSubstr("first/libweftloom.so.11 was rejected")));
  const Found for_old_card = find({.architecture = 70, .driver_version = 13000});
  EXPECT_EQ(for_old_card.version, "12");
  EXPECT_THAT(for_old_card.problem, HasSubstr("CUDA 13 does not support sm_70"));
}

TEST_F(LibrarySearch, AMissingOrBrokenLibraryComesWithTheRemedy) {
  EXPECT_THAT(find({.architecture = 80, .driver_version = 12020}).problem,
              AllOf(HasSubstr("libweftloom.so.12"), HasSubstr("pip install \"nvidia-loom-cu12\"")));
  install("first/libweftloom.so.13");
  const Found found =
      find(hopper, [](const std::string& file, int) { return Library(file), std::string("13"); });
  EXPECT_EQ(found.path, "");
  EXPECT_THAT(found.problem, AllOf(HasSubstr("libweftloom.so.13 was rejected"), HasSubstr("CUDA_HOME"),
                                   HasSubstr("pip install \"nvidia-loom==13.*\"")));
}

TEST_F(LibrarySearch, ACardBeforeTuringIsAdvisedAVersionThatRunsOnIt) {
  const auto remedy = [](int architecture) {
    return find_library({"Loom", "weftloom", "nvidia-loom", 9, "<9.11"},
                        {.architecture = architecture, .driver_version = 13000}, {})
        .problem;
  };
  EXPECT_THAT(remedy(61), HasSubstr("\"nvidia-loom-cu12==9.*,<9.11\""));
  EXPECT_THAT(remedy(75), HasSubstr("\"nvidia-loom-cu13==9.*\""));
}

TEST(Reports, SayWhatACardIsOrWhyThereIsNone) {
  const DeviceReport first = reports().at(0);
  EXPECT_EQ(first.name, "cuda");
  if (first.usable) {
    EXPECT_THAT(first.description,
                AllOf(HasSubstr("sm_"), HasSubstr("libcuda.so"), HasSubstr("libnvrtc.so")));
    EXPECT_TRUE(raises<DeviceError>([] { make_backend(60); }, {"no cuda:60"}));
  } else {
    EXPECT_NE(first.problem, "");
    EXPECT_TRUE(raises<DeviceError>([] { make_backend(0); }, {}));
  }
}

void expect_report_in_new_process(const char* variable, const std::string& value,
                                  const std::string& pattern) {
  use_new_processes();
  const ScopedVariable setting(variable, value);
  const auto report = [] {
    const DeviceReport first = reports().at(0);
    exit_saying(fmt::format("usable: {}. {}", first.usable, first.problem));
  };
  EXPECT_EXIT(report(), ExitedWithCode(0), pattern);
}

// A new process has to get as far as its EXPECT_EXIT, though it finds no usable card.
class InOddSetting : public OnEmulator {
  void SetUp() override {
    if (!environment_switch("WEFT_TEST_CHILD", false)) OnEmulator::SetUp();
    child_.emplace("WEFT_TEST_CHILD", "1");
  }
  std::optional<ScopedVariable> child_;
};
WEFT_CUDA_SUITE(Diagnosis, InOddSetting);

TEST_P(Diagnosis, AnOldDriverIsNamedWithTheRemedy) {
  expect_report_in_new_process("WEFT_EMULATOR_DRIVER", "11080", "usable: false.*CUDA 11.8.*too old.*525");
}

TEST_P(Diagnosis, AHiddenCardPointsToTheVariable) {
  expect_report_in_new_process("CUDA_VISIBLE_DEVICES", "", "usable: false.*no GPU.*CUDA_VISIBLE_DEVICES");
}

TEST_P(Diagnosis, LibrariesNewerThanTheDriverAreRejected) {
  expect_report_in_new_process("WEFT_EMULATOR_DRIVER", "12040",
                               "libnvrtc.so.13 was rejected.*libcublasLt.so.13 was rejected.*"
                               "libcudnn.so.9 was rejected: it is for CUDA 13.*nvidia-cudnn-cu12");
}

}  // namespace
}  // namespace weft::cuda::testing
