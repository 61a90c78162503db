// Source text to machine code for one card, through NVRTC and the disk cache.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/driver/search.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::cuda {

/// A copy that passed its inspection is noted in the disk cache, so later processes find it without loading
/// it.
Found find_nvrtc(const Card& card);
/// Loads it with its companion.
void load_nvrtc(const Found& nvrtc);

struct Nvrtc;

/// Not for several threads at once.
class SourceCompiler {
 public:
  /// Raises DeviceError if there is no NVRTC for this card.
  explicit SourceCompiler(const Card& card);
  ~SourceCompiler();

  /// 1201 for NVRTC 12.1.
  int version() const;

  /// A cubin for each text. NVRTC is loaded only if the disk cache lacks one, and then runs on all cores.
  std::vector<std::string> compile(std::span<const std::string_view> texts);

 private:
  runtime::DiskCache cache_;
  Found found_;
  std::vector<std::string> options_;
  std::string key_prefix_;
  std::unique_ptr<Nvrtc> nvrtc_;
};

}  // namespace weft::cuda
