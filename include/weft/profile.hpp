// Seeing into a run: where its time goes, and where a NaN comes from.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/device.hpp"
#include "weft/error.hpp"

namespace weft {

namespace detail {
struct Recording;
}

/// The totals of one kernel.
struct KernelProfile {
  std::string name;  ///< the layers and functions whose work it does
  Device device;
  int64_t calls = 0;
  double seconds = 0;
  int64_t bytes = 0;      ///< of its operands, each counted once a call
  double operations = 0;  ///< an estimate of its arithmetic
};

/// Times every kernel that this thread runs, from now until `stop` or the end of its life.
class [[nodiscard]] Profile {
 public:
  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  void stop();

  /// The one that took longest comes first.
  std::vector<KernelProfile> kernels() const;
  /// The same as text for reading, whose form may change.
  std::string table() const;
  /// Writes a trace in Chrome's JSON format, which Perfetto opens.
  void save(const std::string& path) const;

 private:
  std::shared_ptr<detail::Recording> recording_;
};

/// `auto p = profile();`
inline Profile profile() { return {}; }

/// An operation gave a NaN under `detect_nan`.
struct NanError : Error {
  using Error::Error;
};

/// While it lives, the first operation on this thread that gives a NaN raises NanError with its name.
class [[nodiscard]] NanDetection {
 public:
  NanDetection();
  NanDetection(const NanDetection&) = delete;
  NanDetection& operator=(const NanDetection&) = delete;
  ~NanDetection();
};

/// `const auto scope = detect_nan();`
inline NanDetection detect_nan() { return {}; }

}  // namespace weft
