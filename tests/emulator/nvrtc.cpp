// The stand-in for NVRTC: compiles a kernel with the host's C++ compiler.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "core/environment.hpp"
#include "interface.hpp"
#include "support/scratch_folder.hpp"

namespace weft_emulator {
namespace {

constexpr int compilation_failed = 6;
constexpr std::array architectures{75, 80, 86, 89, 90, 100, 120};

struct Program {
  std::string text, log, image;
};

// Gives whether it succeeded. Its output goes to the file `log`.
bool run_command(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + words[0]);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

// From `asm ("text" : "=f"(a) : "r"(b) : "memory");`, which is a whole line, to a call of weft_ptx.
std::string with_calls_for_ptx(const std::string& text) {
  std::istringstream lines(text);
  std::string changed;
  for (std::string line; std::getline(lines, line); changed += line + '\n') {
    const std::string_view statement =
        std::string_view(line).substr(std::min(line.find_first_not_of(' '), line.size()));
    if (!statement.starts_with("asm (") && !statement.starts_with("asm volatile (")) continue;
    std::vector<std::string> parts;  // between quotes, and so every other one is a text or a constraint
    std::istringstream pieces(line);
    for (std::string part; std::getline(pieces, part, '"');) parts.push_back(part);
    line = "weft_ptx(__LINE__, \"" + parts[1] + '"';
    for (size_t i = 4; i < parts.size() && parts[i - 1] != "memory"; i += 2) {
      size_t end = 0;
      for (int depth = 0; end == 0 || depth > 0; ++end)
        depth += (parts[i][end] == '(') - (parts[i][end] == ')');
      line += ", " + parts[i].substr(0, end);
    }
    line += ");";
  }
  return changed;
}

std::string compile_for_host(const std::string& text) {
  const weft::testing::ScratchFolder folder;
  constexpr std::string_view marker = "__cluster_dims__(";
  const size_t marked = text.find(marker);
  const int cluster = marked == std::string::npos ? 1 : std::stoi(text.substr(marked + marker.size()));
  const std::string source =
      folder.write("kernel.cpp", "#line 1 \"weft_kernel.cu\"\n" + with_calls_for_ptx(text) +
                                     "\nWEFT_EXPORT_KERNEL(" + std::to_string(cluster) + ")\n");
  const std::string level = weft::environment_switch("WEFT_EMULATOR_OPTIMISE", false) ? "-O1" : "-O0";
  // A GPU faults on a misaligned access, so have the host trap too.
  const bool compiled =
      run_command({WEFT_HOST_COMPILER, "-std=c++17", level, "-w", "-pipe", "-shared", "-fPIC",
                   "-fvisibility=hidden", "-fno-exceptions", "-fno-math-errno", "-fno-strict-aliasing",
                   "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-nostdlib", "-include",
                   WEFT_PRELUDE, source, "-o", folder.path("kernel.so")},
                  folder.path("log"));
  if (!compiled) throw std::runtime_error(folder.read("log"));
  const std::string object = folder.read("kernel.so");
  const ImageHeader header{.bytes = object.size()};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + object;
}

template <class... Args>
int call_real_nvrtc(const char* function, Args... args) {
  static void* const library = dlopen(weft::environment("WEFT_EMULATOR_REAL_NVRTC").c_str(), RTLD_LAZY);
  void* address = library != nullptr ? dlsym(library, function) : nullptr;
  if (address == nullptr) throw std::runtime_error("WEFT_EMULATOR_REAL_NVRTC is not the path of NVRTC");
  return reinterpret_cast<int (*)(Args...)>(address)(args...);
}

void check_with_real_nvrtc(const std::string& text, std::vector<const char*> options) {
  int major = 0, minor = 0;
  call_real_nvrtc("nvrtcVersion", &major, &minor);
  if (major < 13) std::erase(options, std::string_view("--no-cache"));
  if (100 * major + minor < 1204) std::erase(options, std::string_view("--minimal"));
  void* program = nullptr;
  call_real_nvrtc("nvrtcCreateProgram", &program, text.c_str(), "weft_kernel.cu", 0, nullptr, nullptr);
  const int status =
      call_real_nvrtc("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  call_real_nvrtc("nvrtcGetProgramLogSize", program, &size);
  std::string log(size, '\0');
  call_real_nvrtc("nvrtcGetProgramLog", program, log.data());
  call_real_nvrtc("nvrtcDestroyProgram", &program);
  if (status != 0) throw std::runtime_error("The real NVRTC says:\n" + log);
}

int give_size(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return 0;
}

int give_bytes(const std::string& bytes, char* to) {
  std::memcpy(to, bytes.c_str(), bytes.size() + 1);
  return 0;
}

}  // namespace
}  // namespace weft_emulator

using namespace weft_emulator;

extern "C" {

const char* nvrtcGetErrorString(int status) {
  return status == 0 ? "NVRTC_SUCCESS" : "NVRTC_ERROR_COMPILATION";
}

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = architectures.size();
  return 0;
}

int nvrtcGetSupportedArchs(int* to) {
  std::ranges::copy(architectures, to);
  return 0;
}

int nvrtcCreateProgram(void** program, const char* text, const char*, int, const char* const*,
                       const char* const*) {
  *program = new Program{.text = text};
  return 0;
}

int nvrtcDestroyProgram(void** program) {
  delete static_cast<Program*>(*program);
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(void* handle, int count, const char* const* options) {
  Program& program = *static_cast<Program*>(handle);
  try {
    if (!weft::environment("WEFT_EMULATOR_REAL_NVRTC").empty()) {
      check_with_real_nvrtc(program.text, {options, options + count});
    }
    program.image = compile_for_host(program.text);
    return 0;
  } catch (const std::exception& error) {
    program.log = error.what();
    return compilation_failed;
  }
}

int nvrtcGetProgramLogSize(void* program, size_t* size) {
  return give_size(static_cast<Program*>(program)->log, size);
}
int nvrtcGetProgramLog(void* program, char* to) {
  return give_bytes(static_cast<Program*>(program)->log, to);
}
int nvrtcGetCUBINSize(void* program, size_t* size) {
  return give_size(static_cast<Program*>(program)->image, size);
}
int nvrtcGetCUBIN(void* program, char* to) { return give_bytes(static_cast<Program*>(program)->image, to); }

}  // extern "C"
