#include "runtime/autotune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>

#include "core/environment.hpp"
#include "runtime/disk_cache.hpp"
#include "weft/error.hpp"

namespace weft::runtime {
namespace {

thread_local ChoiceLog* innermost_log = nullptr;
thread_local std::optional<std::string> forced_name;
thread_local int sharing_scopes = 0;

// Libraries have other kernels for sizes that are not multiples of 8.
std::string class_of(const std::string& key) {
  std::string text = "the class of ";
  for (const char *at = key.data(), *end = at + key.size(); at != end;) {
    uint64_t number = 0;
    const bool is_hash = *at == '#';
    const char* next =
        is_hash ? std::from_chars(at + 1, end, number, 16).ptr : std::from_chars(at, end, number).ptr;
    if (next == at) {
      text += *at++;
      continue;
    }
    if (!is_hash)
      text += number < 8 ? std::to_string(number)
                         : fmt::format("{}{}", number % 8 == 0 ? '^' : '~', std::bit_width(number));
    at = next;
  }
  return text;
}

std::optional<std::string> forced_candidate() {
  if (forced_name) return forced_name;
  std::string name = environment("WEFT_CANDIDATE");
  return name.empty() ? std::nullopt : std::optional(std::move(name));
}

// Each 32 MiB of workspace has to earn 1% of the time, up to 5%.
double handicapped_seconds(const Trial& trial) {
  return trial.seconds * (1 + std::min(0.05, 0.01 * static_cast<double>(trial.workspace_bytes) / (32 << 20)));
}

// The results of past autotuning. An entry on disk has a line for each trial.
class Rankings {
 public:
  std::vector<Trial> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    std::istringstream lines(DiskCache(cache_folder()).find(key).value_or(""));
    std::vector<Trial> trials;
    Trial trial;
    for (int64_t nanoseconds = 0;
         lines >> nanoseconds >> trial.workspace_bytes >> std::ws && std::getline(lines, trial.name);) {
      trial.seconds = static_cast<double>(nanoseconds) * 1e-9;
      trials.push_back(trial);
    }
    return trials;
  }

  void keep(const std::string& key, const std::vector<Trial>& trials, bool on_disk) {
    const std::lock_guard lock(mutex_);
    known_[key] = trials;
    if (!on_disk) return;
    std::string lines;
    for (const Trial& trial : trials)
      lines += fmt::format("{:.0f} {} {}\n", trial.seconds * 1e9, trial.workspace_bytes, trial.name);
    // A cache lists its folder at its first store, so this one is kept.
    const std::string folder = cache_folder();
    caches_.try_emplace(folder, folder).first->second.store(key, lines);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<Trial>> known_;
  std::map<std::string, DiskCache> caches_;
};

Rankings& rankings() {
  static auto& instance = *new Rankings;
  return instance;
}

class Referee {
 public:
  explicit Referee(const Autotuning& tuning)
      : tuning_(tuning), key_(fmt::format("choice for {}\n{}", tuning.title, tuning.key)) {
    choice_.title = tuning.title;
  }

  std::optional<Choice> decide() {
    if (const std::optional<std::string> name = forced_candidate(); name && force(*name)) return choice_;
    if (is_timed()) {
      if (take_best(rankings().find(key_), Choice::Basis::remembered)) return choice_;
      if (sharing_scopes > 0 && borrow()) return choice_;
      if (candidates().size() > 1 && take_best(time_all(), Choice::Basis::timed)) return choice_;
    }
    for (const std::string& name : candidates()) {
      if (!failed_.contains(name) && take(name, Choice::Basis::rule)) return choice_;
    }
    if (lack_of_room_) std::rethrow_exception(lack_of_room_);
    return std::nullopt;
  }

  bool needs_timing() const {
    return !forced_candidate() && is_timed() && rankings().find(key_).empty() &&
           (sharing_scopes == 0 || rankings().find(class_of(key_)).empty());
  }

 private:
  bool is_timed() const { return tuning_.worth_timing && tuning_.mode != MathMode::pedantic; }

  const std::vector<std::string>& candidates() {
    if (choice_.candidates.empty()) choice_.candidates = tuning_.candidates();
    return choice_.candidates;
  }

  // False if the action does not work out, or finds no room.
  bool attempt(const std::function<bool()>& action) {
    try {
      return action();
    } catch (const MemoryError&) {
      lack_of_room_ = std::current_exception();
      return false;
    }
  }

  bool take(const std::string& name, Choice::Basis basis) {
    choice_.name = name;
    choice_.basis = basis;
    return attempt([&] { return tuning_.prepare(name).has_value(); });
  }

  bool take_best(const std::vector<Trial>& trials, Choice::Basis basis) {
    if (std::ranges::none_of(trials, [&](const Trial& trial) { return take(trial.name, basis); }))
      return false;
    choice_.trials = trials;
    return true;
  }

  bool borrow() {
    if (!take_best(rankings().find(class_of(key_)), Choice::Basis::borrowed)) return false;
    rankings().keep(key_, choice_.trials, !lack_of_room_);
    return true;
  }

  bool force(const std::string& wanted) {
    if (std::ranges::count(candidates(), wanted) > 0) return take(wanted, Choice::Basis::forced);
    return std::ranges::any_of(candidates(), [&](const std::string& name) {
      return name.starts_with(wanted) && take(name, Choice::Basis::forced);
    });
  }

  std::vector<Trial> time_all() {
    std::vector<Trial> trials;
    for (const std::string& name : candidates()) {
      attempt([&] {
        const std::optional<int64_t> workspace_bytes = tuning_.prepare(name);
        if (!workspace_bytes) return false;
        const double seconds = tuning_.time();
        if (std::isfinite(seconds)) {
          trials.push_back({name, seconds, *workspace_bytes});
        } else {
          failed_.insert(name);
        }
        return true;
      });
    }
    std::ranges::stable_sort(trials, {}, handicapped_seconds);
    // A process with more room must not inherit a tuning that some could not enter.
    if (trials.empty()) return trials;
    rankings().keep(key_, trials, !lack_of_room_);
    rankings().keep(class_of(key_), trials, !lack_of_room_ && sharing_scopes > 0);
    return trials;
  }

  const Autotuning& tuning_;
  std::string key_;
  Choice choice_;
  std::set<std::string> failed_;  // while they were timed
  std::exception_ptr lack_of_room_;
};

std::string_view in_words(Choice::Basis basis) {
  switch (basis) {
    case Choice::Basis::rule: return "by a fixed rule";
    case Choice::Basis::timed: return "by timing";
    case Choice::Basis::remembered: return "by an earlier timing";
    case Choice::Basis::borrowed: return "by a timing of similar sizes";
    case Choice::Basis::forced: break;
  }
  return "forced";
}

}  // namespace

std::optional<Choice> autotune(const Autotuning& tuning) {
  std::optional<Choice> choice = Referee(tuning).decide();
  for (ChoiceLog* log = innermost_log; choice && log != nullptr; log = log->outer_)
    log->choices_.push_back(*choice);
  return choice;
}

bool needs_timing(const Autotuning& tuning) { return Referee(tuning).needs_timing(); }

std::string to_string(const Choice& choice) {
  std::string text = fmt::format("{}: {}, {}\n", choice.title, choice.name, in_words(choice.basis));
  for (const Trial& trial : choice.trials) {
    text += fmt::format("  {:9.1f} us  {}", trial.seconds * 1e6, trial.name);
    if (trial.workspace_bytes > 0)
      text += fmt::format(", {} KiB of workspace", (trial.workspace_bytes + 1023) >> 10);
    text += '\n';
  }
  return text;
}

ChoiceLog::ChoiceLog() : outer_(std::exchange(innermost_log, this)) {}
ChoiceLog::~ChoiceLog() { innermost_log = outer_; }

SharedChoices::SharedChoices() { ++sharing_scopes; }
SharedChoices::~SharedChoices() { --sharing_scopes; }

ForcedCandidate::ForcedCandidate(std::string name) : outer_(std::exchange(forced_name, std::move(name))) {}
ForcedCandidate::~ForcedCandidate() { forced_name = std::move(outer_); }

}  // namespace weft::runtime
