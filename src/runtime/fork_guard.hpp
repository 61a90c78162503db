// A forked child has none of a driver's threads, so it would wait for them for ever.
#pragma once

namespace weft::runtime {

/// Made when a GPU's driver starts.
class ForkGuard {
 public:
  ForkGuard();

  /// Whether this process was forked since.
  bool is_in_child() const;
  /// Raises DeviceError if so.
  void check() const;

 private:
  int forks_;
};

}  // namespace weft::runtime
