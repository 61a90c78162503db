// Other processes that a test starts.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>
#include <thread>

#include "support/scratch_folder.hpp"

#ifdef __APPLE__
extern char** environ;
#endif

namespace weft::testing {

using Words = std::vector<std::string>;

inline std::filesystem::path this_program() { return ::testing::internal::GetArgvs()[0]; }

/// False if it has not happened within a time that only a hang exceeds.
inline bool wait_until(const std::function<bool()>& happened) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(3);
  while (!happened()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

class Child {
 public:
  explicit Child(Words words) {
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, logs_.write("out", "").c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, logs_.write("err", "").c_str(), O_WRONLY, 0);
    if (posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ) != 0) status_ = 127;
    posix_spawn_file_actions_destroy(&actions);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    send(SIGTERM);
    wait();
  }

  void send(int signal) {
    if (!has_ended()) kill(id_, signal);
  }
  bool has_ended() {
    if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) == id_) {
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    }
    return status_.has_value();
  }
  /// The exit status, or minus the signal that ended it. A hang fails the test.
  int wait() {
    if (!wait_until([&] { return has_ended(); })) ADD_FAILURE() << "it hangs: " << out() << err();
    return status_.value_or(0);
  }

  std::string out() const { return logs_.read("out"); }
  std::string err() const { return logs_.read("err"); }

 private:
  ScratchFolder logs_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

inline bool has_mpirun() { return Child({"mpirun", "--version"}).wait() == 0; }

/// The command for that many processes on this machine, whatever its cores and its user.
inline Words under_mpirun(int processes, const Words& command) {
  Words words{"env",
              "OMPI_ALLOW_RUN_AS_ROOT=1",
              "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
              "OMPI_MCA_rmaps_base_oversubscribe=1",
              "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
              "OMPI_MCA_pml=ob1",
              "OMPI_MCA_btl=^tcp,openib,ofi,uct",
              "WEFT_NUM_THREADS=1",
              "LSAN_OPTIONS=detect_leaks=0",  // Open MPI leaks, from modules that it has unloaded by then
              "mpirun",
              "-n",
              std::to_string(processes)};
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

}  // namespace weft::testing
