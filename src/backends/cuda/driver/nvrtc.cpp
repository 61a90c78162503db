#include "backends/cuda/driver/nvrtc.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "core/check.hpp"
#include "core/counters.hpp"
#include "core/log.hpp"
#include "runtime/parallel.hpp"

namespace weft::cuda {

struct Nvrtc : Functions {
  using Program = struct ProgramObject*;

  explicit Nvrtc(const std::string& path) : Functions(path, describe) {}

  static std::string describe(const Library& library, int status) {
    return reinterpret_cast<const char* (*)(int)>(library.symbol("nvrtcGetErrorString"))(status);
  }

  Function<int*, int*> version = bind("nvrtcVersion");
  Function<int*> architecture_count = bind("nvrtcGetNumSupportedArchs");
  Function<int*> architectures = bind("nvrtcGetSupportedArchs");
  Function<Program*, const char*, const char*, int, const char* const*, const char* const*> create =
      bind("nvrtcCreateProgram");
  Function<Program*> destroy = bind("nvrtcDestroyProgram");
  Function<Program, int, const char* const*> compile = bind("nvrtcCompileProgram");
  Function<Program, size_t*> log_size = bind("nvrtcGetProgramLogSize");
  Function<Program, char*> log = bind("nvrtcGetProgramLog");
  Function<Program, size_t*> cubin_size = bind("nvrtcGetCUBINSize");
  Function<Program, char*> cubin = bind("nvrtcGetCUBIN");
};

namespace {

// Tells builds of a library apart without loading them.
std::string file_identity(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return fmt::format("{} {} {}", path, status.st_size, status.st_mtime);
}

std::string inspect(const std::string& path, const Card& card) {
  const Nvrtc nvrtc(path);
  int major = 0, minor = 0, count = 0;
  nvrtc.version(&major, &minor);
  nvrtc.architecture_count(&count);
  std::vector<int> architectures(count);
  nvrtc.architectures(architectures.data());
  if (std::find(architectures.begin(), architectures.end(), card.architecture) == architectures.end()) {
    fail<DeviceError>("version {}.{} cannot compile for sm_{}", major, minor, card.architecture);
  }
  return fmt::format("{}.{}", major, minor);
}

std::string compile_text(const Nvrtc& nvrtc, const std::string& text,
                         const std::vector<std::string>& options) {
  Nvrtc::Program program = nullptr;
  nvrtc.create(&program, text.c_str(), "weft_kernel.cu", 0, nullptr, nullptr);
  const auto destroy = [&](Nvrtc::Program* handle) { nvrtc.destroy.status(handle); };
  const std::unique_ptr<Nvrtc::Program, decltype(destroy)> owner(&program, destroy);
  const auto fetch = [&](const auto& get_size, const auto& get) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };

  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  ++counters().kernels_compiled;
  if (nvrtc.compile.status(program, static_cast<int>(words.size()), words.data()) != 0) {
    fail<DeviceError>(
        "NVRTC could not compile a kernel. Unless its log blames the installation, this is a bug in weft; "
        "please report it.\n{}",
        fetch(nvrtc.log_size, nvrtc.log).c_str());
  }
  return fetch(nvrtc.cubin_size, nvrtc.cubin);
}

}  // namespace

Found find_nvrtc(const Card& card) {
  runtime::DiskCache cache(runtime::cache_folder());
  return find_library({"NVRTC", "nvrtc", "nvidia-cuda-nvrtc"}, card, [&](const std::string& path, int) {
    const std::string key = fmt::format("version of {}, for sm_{}", file_identity(path), card.architecture);
    if (std::optional<std::string> noted = cache.find(key)) return *noted;
    std::string version = inspect(path, card);
    cache.store(key, version);
    return version;
  });
}

void load_nvrtc(const Found& nvrtc) {
  // NVRTC opens this companion by name, which fails in a folder that the system's loader does not search.
  const std::string folder = nvrtc.path.substr(0, nvrtc.path.rfind('/'));
  const std::string builtins = fmt::format("{}/libnvrtc-builtins.so.{}", folder, nvrtc.version);
  if (struct stat status{}; stat(builtins.c_str(), &status) == 0) Library{builtins};
  Library{nvrtc.path};
}

SourceCompiler::SourceCompiler(const Card& card) : cache_(runtime::cache_folder()), found_(find_nvrtc(card)) {
  if (found_.path.empty()) throw DeviceError(found_.problem);
  // Hopper's `wgmma` is only in the variant that no later card runs.
  options_ = {
      fmt::format("--gpu-architecture=sm_{}{}", card.architecture, card.architecture == 90 ? "a" : ""),
      "--std=c++17"};
  // It leaves out declarations that no kernel uses, which NVRTC would parse while it holds a global lock.
  if (version() >= 1204) options_.emplace_back("--minimal");
  // From version 13 on, NVRTC would keep a second copy of each kernel in a cache of its own.
  if (version() >= 1300) options_.emplace_back("--no-cache");
  key_prefix_ = fmt::format("{}\ndriver {}\nNVRTC {} {}\n", card.name, card.driver_version, found_.version,
                            file_identity(found_.path));
  for (const std::string& option : options_) key_prefix_ += option + '\n';
}

SourceCompiler::~SourceCompiler() = default;

int SourceCompiler::version() const {
  return 100 * std::stoi(found_.version) + std::stoi(found_.version.substr(found_.version.find('.') + 1));
}

std::vector<std::string> SourceCompiler::compile(std::span<const std::string_view> texts) {
  const auto key = [&](size_t i) { return key_prefix_ + std::string(texts[i]); };
  std::vector<std::string> cubins(texts.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (std::optional<std::string> kept = cache_.find(key(i))) {
      cubins[i] = std::move(*kept);
      ++counters().cache_hits;
    } else {
      missing.push_back(i);
    }
  }
  if (!missing.empty() && !nvrtc_) {
    load_nvrtc(found_);
    nvrtc_ = std::make_unique<Nvrtc>(found_.path);
  }
  // The longest texts start first, so that the threads finish together.
  std::sort(missing.begin(), missing.end(),
            [&](size_t a, size_t b) { return texts[a].size() > texts[b].size(); });
  if (!missing.empty())
    write_log("compiling {} of {} kernels with {}", missing.size(), texts.size(), found_.path);
  for_each_in_parallel(missing.size(), [&](size_t at) {
    const size_t i = missing[at];
    cubins[i] = compile_text(*nvrtc_, std::string(texts[i]), options_);
    cache_.store(key(i), cubins[i]);
  });
  return cubins;
}

}  // namespace weft::cuda
