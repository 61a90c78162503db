// Finds and loads cuDNN.
#pragma once

#include <memory>
#include <mutex>

#include "backends/cuda/cudnn/api.hpp"
#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/search.hpp"

namespace weft::cuda {

/// Loads only the small part of the library that knows its version.
Found find_cudnn(const Card& card);

namespace dnn {

/// The library, ready for use on one card.
struct Session : Cudnn {
  Session(const Found& found, const Card& card);

  std::string name;  // "cuDNN 9.19.0"
  std::string path;
  std::string card_name;
  Handle planning = nullptr;
  Handle launching = nullptr;  // apart, since one thread may launch while another plans
};

/// Shared by a card's suppliers.
class LazySession {
 public:
  explicit LazySession(const Context& context) : context_(context) {}

  /// Loads the library at the first call. Null if there is none, or if it does not start.
  const Session* get();

 private:
  const Context& context_;
  std::once_flag sought_;
  std::unique_ptr<Session> session_;
};

}  // namespace dnn
}  // namespace weft::cuda
