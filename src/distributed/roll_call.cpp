#include "distributed/roll_call.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::group {
namespace {

constexpr RollCall::Seconds interval(0.25), longest_gap(1);

RollCall::Seconds patience_wanted() {
  const std::string text = environment("WEFT_DISTRIBUTED_TIMEOUT");
  if (text.empty()) return RollCall::Seconds(60);
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds >= 1))
    fail<ValueError>("WEFT_DISTRIBUTED_TIMEOUT must be a number of seconds, at least 1, but it is \"{}\".",
                     text);
  return RollCall::Seconds(seconds);
}

}  // namespace

RollCall::RollCall(int processes)
    : patience_(patience_wanted()), arriving_(processes), answers_(processes, present) {
  mpi().duplicate(mpi().world, &communicator_);
}

void RollCall::attend(std::optional<int64_t> leaves_after) {
  const Clock::time_point now = Clock::now();
  if (is_open_) {
    // The time for which a whole job was suspended does not count.
    waited_ += std::min<Seconds>(now - attended_, longest_gap);
  } else {
    if (!leaves_after && now - closed_ < interval) return;
    own_ = leaves_after.value_or(present);
    mpi().all_gather(&own_, sizeof own_, mpi().byte, arriving_.data(), sizeof own_, mpi().byte, communicator_,
                     &request_);
  }
  attended_ = now;
  is_open_ = !mpi().has_finished(request_);
  if (is_open_) return;
  closed_ = now;
  waited_ = {};
  answers_ = arriving_;
  first_to_leave_ = std::ranges::min_element(answers_) - answers_.begin();
}

void RollCall::check(int64_t exchanges) const {
  if (answers_[first_to_leave_] < exchanges) {
    fail<Error>(
        "process {} of {} has ended while the others still train. Every process must make the same calls of "
        "the Trainer, with the same batches.",
        first_to_leave_, answers_.size());
  }
  if (waited_ > patience_) {
    fail<Error>(
        "one of the {} processes has not answered for {} seconds, so it, its host or the link has failed. "
        "Start "
        "the job again from its last checkpoint. WEFT_DISTRIBUTED_TIMEOUT sets this time.",
        answers_.size(), patience_.count());
  }
}

bool RollCall::have_all_left() const { return std::ranges::count(answers_, present) == 0; }

}  // namespace weft::group
