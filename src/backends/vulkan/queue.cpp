#include "backends/vulkan/queue.hpp"

#include <cstring>
#include <utility>

#include "core/check.hpp"
#include "core/counters.hpp"

namespace weft::vulkan {
namespace {

constexpr int64_t staging_piece = 4 << 20;
constexpr int64_t full_submission = 128;  // commands
// MoltenVK blocks when a queue has 64 of Metal's command buffers, and uses one for each submission.
constexpr size_t most_running = 32;
constexpr size_t most_staging = 4;  // of those, while an upload fills them

}  // namespace

Queue::Queue(const Context& context, Memory& tensors)
    : context_(context),
      tensors_(tensors),
      arguments_(context, Memory::Use::arguments),
      staging_(context, Memory::Use::staging),
      fault_(tensors.acquire(sizeof(ir::IndexFault))),
      fault_copy_(staging_.borrow(sizeof(ir::IndexFault))) {
  if (fault_.address == 0) fail<MemoryError>("{} has no memory left.", context.adapter.name);
  const VkCommandPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = context.adapter.queue_family};
  check(vk().CreateCommandPool(context.device, &info, nullptr, &pool_), "make a command pool");
  const ir::IndexFault none;
  send(fault_, &none, sizeof none);
}

std::unique_lock<std::mutex> Queue::lock() {
  vk().forks.check();
  return std::unique_lock(mutex_);
}

std::unique_ptr<Commands> Queue::take(bool is_replayed) {
  if (idle_.empty()) idle_.push_back(std::make_unique<Commands>(context_, pool_, arguments_, staging_));
  std::unique_ptr<Commands> commands = std::move(idle_.back());
  idle_.pop_back();
  commands->begin(is_replayed);
  return commands;
}

Commands& Queue::current() {
  if (!current_) current_ = take(false);
  return *current_;
}

void Queue::close_current() {
  if (!current_) return;
  current_->end();
  gathered_.push_back(current_->handle());
  gathered_commands_ += current_->count();
  next_.owned.push_back(std::move(current_));
}

void Queue::replay(const Commands& recording) {
  close_current();
  gathered_.push_back(recording.handle());
  gathered_commands_ += recording.count();
}

// Every use of it is in the next submission or before.
void Queue::retire(std::unique_ptr<Commands> recording) { next_.owned.push_back(std::move(recording)); }

void Queue::submit() {
  close_current();
  if (gathered_.empty()) return;
  collect(most_running - 1);
  if (idle_fences_.empty()) {
    const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    check(vk().CreateFence(context_.device, &info, nullptr, &next_.fence), "make a fence");
    idle_fences_.push_back(next_.fence);
  }
  next_.fence = idle_fences_.back();
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(gathered_.size()),
                          .pCommandBuffers = gathered_.data()};
  check(vk().QueueSubmit(context_.queue, 1, &info, next_.fence), "queue work");
  ++counters().launches;
  idle_fences_.pop_back();
  running_.push_back(std::exchange(next_, {}));
  gathered_.clear();
  gathered_commands_ = 0;
  // Lavapipe compiles as it runs, and would crash if it still did so when the process ends.
  if (context_.adapter.glsl.is_software) collect(0);
}

// Takes back what has run, and waits until at most so many submissions are left.
void Queue::collect(size_t most_left) {
  for (; !running_.empty(); running_.pop_front()) {
    Submission& oldest = running_.front();
    const VkResult status = running_.size() > most_left
                                ? vk().WaitForFences(context_.device, 1, &oldest.fence, VK_TRUE, UINT64_MAX)
                                : vk().GetFenceStatus(context_.device, oldest.fence);
    check(status, "wait for its work");
    if (status != VK_SUCCESS) break;
    check(vk().ResetFences(context_.device, 1, &oldest.fence), "reset a fence");
    idle_fences_.push_back(oldest.fence);
    for (std::unique_ptr<Commands>& commands : oldest.owned) idle_.emplace_back(std::move(commands))->clear();
  }
}

void Queue::offer(bool is_large) {
  if (gathered_commands_ + (current_ ? current_->count() : 0) >= full_submission) return submit();
  if (!is_large) return;
  // With a second submission behind the running one, the GPU need not wait for the host.
  if (running_.size() >= 2) collect(most_running);
  if (running_.size() < 2) submit();
}

// A freed block is lent again at once, so the host may write in place only while nothing is queued.
void Queue::send(const Location& to, const void* host, int64_t bytes) {
  if (to.host != nullptr && !current_ && gathered_.empty()) {
    collect(most_running);
    if (running_.empty()) {
      std::memcpy(to.host, host, bytes);
      return;
    }
  }
  for (int64_t done = 0; done < bytes; done += staging_piece) {
    const int64_t part = std::min(bytes - done, staging_piece);
    const Location staged = current().stage(part);
    std::memcpy(staged.host, static_cast<const std::byte*>(host) + done, part);
    current().copy(tensors_.locate(to.address + done), staged, part);
    if (current().staged_bytes() < staging_piece) continue;
    collect(most_staging);
    submit();
  }
}

void Queue::receive(void* host, const Location& from, int64_t bytes) {
  const int64_t piece = from.host != nullptr ? bytes : staging_piece;
  int64_t done = 0;
  do {
    const int64_t part = std::min(bytes - done, piece);
    Location source = from;
    if (from.host == nullptr && part > 0) {
      source = current().stage(part);
      current().copy(source, tensors_.locate(from.address + done), part);
    }
    submit();
    collect(0);
    // The staged block is idle again, but nobody can borrow it while the lock is held.
    if (part > 0) std::memcpy(static_cast<std::byte*>(host) + done, source.host, part);
    done += part;
  } while (done < bytes);
}

void Queue::upload(Address to, const void* host, int64_t bytes) {
  if (bytes == 0) return;
  const auto held = lock();
  send(tensors_.locate(to), host, bytes);
  offer(false);
}

void Queue::copy(Address to, Address from, int64_t bytes) {
  if (bytes == 0) return;
  const auto held = lock();
  current().copy(tensors_.locate(to), tensors_.locate(from), bytes);
  offer(bytes >= staging_piece);
}

void Queue::download(void* host, Address from, int64_t bytes) {
  const auto held = lock();
  ++counters().waits;
  // The fault's copy shares a submission with the result's.
  const bool checked = unseen_checks_ || context_.adapter.glsl.is_software;
  Location flag = fault_;
  if (checked && fault_.host == nullptr) current().copy(flag = fault_copy_, fault_, sizeof(ir::IndexFault));
  receive(host, bytes > 0 ? tensors_.locate(from) : Location(), bytes);
  unseen_checks_ = false;
  raise_complaints();
  ir::IndexFault fault;
  if (checked) std::memcpy(&fault, flag.host, sizeof fault);
  if (fault.raised == 0) return;
  const ir::IndexFault none;
  send(fault_, &none, sizeof none);
  if ((fault.raised & gpu::loop_abandoned) == 0) ir::raise(fault);
  fail<DeviceError>(
      "{} abandoned a kernel's loops after 65,535 steps, so recent results are wrong. Use the cpu device for "
      "this size.",
      context_.adapter.name);
}

// NOLINTNEXTLINE(bugprone-exception-escape): Vulkan has started
void Queue::drain(bool submits) noexcept {
  try {
    const auto held = lock();
    if (submits) submit();
    collect(0);
  } catch (const Error&) {
    return;
  }
}

}  // namespace weft::vulkan
