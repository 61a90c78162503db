// The processes that mpirun started together.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "distributed/roll_call.hpp"
#include "weft/dtype.hpp"

namespace weft::group {

/// Every process must make the same exchanges in the same order, from one thread at a time. An exchange that
/// another process will never join, because it has ended or cannot be reached, raises an Error.
class Group {
 public:
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// The position among the processes on this machine.
  int local_rank() const { return local_rank_; }
  /// Equal for the processes on one machine.
  int64_t machine() const { return machine_; }

  /// Everyone's values, rank after rank.
  std::vector<int64_t> gather(std::span<const int64_t> values);
  /// Replaces the bytes by those of rank 0.
  void broadcast(std::byte* bytes, int64_t count);

  /// Queues replacing float32 or float64 elements by their sum over the processes, once `wait_for_elements`
  /// has returned. If `beside`, another thread starts on it; otherwise it waits for `finish_sums`.
  void start_sum(std::byte* elements, DType dtype, int64_t count, std::function<void()> wait_for_elements,
                 bool beside);
  /// Completes all that is queued.
  void finish_sums();

  /// Counts an exchange that does not go through MPI, and whose wait cannot be interrupted. From then on, a
  /// failure of the job also ends this process, some seconds later.
  void note_exchange_elsewhere();

 private:
  friend Group* launched();
  Group();

  void work();
  void run_queued();
  template <class Start>
  void exchange(const Start& start);
  void leave(int exit_status);
  void watch();
  /// These need `calling_mpi_`.
  void attend(std::optional<int64_t> leaves_after = std::nullopt);
  void raise_failure() const;

  int rank_ = 0, size_ = 1, local_rank_ = 0;
  int64_t machine_ = 0;
  bool owns_mpi_ = false;

  std::mutex exchanging_;   // for the whole of an exchange
  std::mutex calling_mpi_;  // for each call, and for the members down to the next lock
  Handle communicator_ = 0;
  int64_t exchanges_ = 0;
  std::optional<RollCall> roll_call_;
  std::exception_ptr failure_;  // never changed once it is set
  bool waits_elsewhere_ = false, has_left_ = false;

  std::mutex queueing_;
  std::condition_variable queued_;
  std::deque<std::function<void()>> queue_;
  std::once_flag worker_started_;
};

/// Joins on first use. Null, with no MPI loaded, unless mpirun or its like started this process.
Group* launched();

}  // namespace weft::group
