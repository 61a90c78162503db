// Chooses among the kernels that can run an operation by timing them, and remembers the choice.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "weft/math_mode.hpp"

namespace weft::runtime {

/// The ways to run one operation. Nothing here is called before it is needed: for a choice that is
/// remembered, only `prepare` is, and only for the winner.
struct Autotuning {
  std::string title;  // for `explain`
  /// With the title, all that the times depend on: shapes, layouts, the device and the libraries' versions.
  std::string key;

  /// Their names, the likeliest winner first. A name is one line, and is all that `prepare` gets in a later
  /// process.
  std::function<std::vector<std::string>()> candidates;
  /// Makes a candidate ready and gives its workspace in bytes; nothing if it cannot run. It takes that
  /// workspace from the pool, whose MemoryError says that the candidate does not fit.
  std::function<std::optional<int64_t>(const std::string& name)> prepare;
  /// The seconds of one run, on scratch buffers, of the candidate that was prepared last. It may raise
  /// MemoryError too, and gives infinity for a candidate that fails.
  std::function<double()> time;

  /// In pedantic mode, or if timing would cost more than it can save, the first candidate that runs wins.
  MathMode mode = MathMode::standard;
  bool worth_timing = true;
};

struct Trial {
  std::string name;
  double seconds = 0;
  int64_t workspace_bytes = 0;
};

struct Choice {
  enum class Basis { rule, timed, remembered, borrowed, forced };

  std::string title;
  std::string name;
  Basis basis = Basis::rule;
  std::vector<Trial> trials;            // the best first; empty if nothing was ever timed
  std::vector<std::string> candidates;  // empty if they did not have to be listed
};

/// The winner is the candidate that was prepared last. Nothing if none can run; MemoryError if none fits.
/// A candidate with a much smaller workspace beats one that is only a little faster.
std::optional<Choice> autotune(const Autotuning& tuning);

/// Whether `autotune` is going to time the candidates, as far as can be told without preparing one.
bool needs_timing(const Autotuning& tuning);

/// A paragraph for `explain`.
std::string to_string(const Choice& choice);

/// Collects the choices that this thread makes while it exists.
class ChoiceLog {
 public:
  ChoiceLog();
  ChoiceLog(const ChoiceLog&) = delete;
  ChoiceLog& operator=(const ChoiceLog&) = delete;
  ~ChoiceLog();

  const std::vector<Choice>& choices() const { return choices_; }

 private:
  friend std::optional<Choice> autotune(const Autotuning& tuning);

  ChoiceLog* outer_;
  std::vector<Choice> choices_;
};

/// While it exists, this thread times an operation only if none of its class has been timed, and otherwise
/// takes that one's ranking. A class is the titles and keys that differ only in numbers with the same highest
/// bit, and in hashes that follow a `#`. The borrowed ranking is remembered as the operation's own, so that a
/// resumed run, which meets the sizes in another order, makes the same choices.
class SharedChoices {
 public:
  SharedChoices();
  SharedChoices(const SharedChoices&) = delete;
  SharedChoices& operator=(const SharedChoices&) = delete;
  ~SharedChoices();
};

/// For tests. While it exists, this thread's autotuning go to the candidate of this name, or else to the
/// first whose name starts so. Without one that runs they go as usual. WEFT_CANDIDATE does so for a whole
/// process. An empty name forces the first candidate, so a ChoiceLog learns them all and nothing is timed.
///
/// Programs that are already loaded keep their kernels, so use it with a new `compile`.
class ForcedCandidate {
 public:
  explicit ForcedCandidate(std::string name);
  ForcedCandidate(const ForcedCandidate&) = delete;
  ForcedCandidate& operator=(const ForcedCandidate&) = delete;
  ~ForcedCandidate();

 private:
  std::optional<std::string> outer_;
};

}  // namespace weft::runtime
