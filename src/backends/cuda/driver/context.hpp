#pragma once

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// A card's primary context, which PyTorch and other libraries in the process share, and our stream in it.
/// Like everything made in it, it lasts as long as the process.
class Context {
 public:
  explicit Context(Card card);

  const Card& card() const { return card_; }
  cu::Context handle() const { return handle_; }
  /// All work is queued here.
  cu::Stream stream() const { return stream_; }
  /// Runs nothing: a library's launches on it are recorded into graphs.
  cu::Stream capture_stream() const { return capture_stream_; }
  /// Waits for the stream.
  void wait() const;

  /// Makes the context current on this thread. If another one was, puts that back afterwards.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    cu::Context displaced_ = nullptr;
  };

 private:
  Card card_;
  cu::Context handle_ = nullptr;
  cu::Stream stream_ = nullptr;
  cu::Stream capture_stream_ = nullptr;
};

}  // namespace weft::cuda
