// The arena that all the programs of a compiled function take turns to use.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/pool.hpp"

namespace weft::detail {

class WorkingMemory {
 public:
  /// The arena's block of that number, which has grown if it had fewer bytes.
  std::shared_ptr<SpareBuffer> block(Pool& pool, size_t number, int64_t bytes);

 private:
  struct Block {
    std::shared_ptr<SpareBuffer> buffer;
    int64_t bytes = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<const Pool*, size_t>, Block> blocks_;
};

}  // namespace weft::detail
