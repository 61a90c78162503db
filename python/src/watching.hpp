// Keeping an object's cached traces true to the Python state that they read. weft/_state finds that state.
#pragma once

#include "gil.hpp"

namespace weft::python {

/// The watches of one compiled function, Trainer or optimiser. They join its list `kept`, for the collector.
struct Watches {
  explicit Watches(nb::list& kept);
  void refresh() const;
  void clear() const;

  nb::handle list;
};

/// Make one around each call that may trace or run a trace, with the GIL held. It checks the watches now,
/// and again whenever a callback returns. The code is reached from `roots` and from the arguments, which are
/// trees.
class Watching : public flat::Watcher {
 public:
  Watching(const Watches& watches, nb::handle roots, nb::handle args = {}, nb::handle kwargs = {});

  Watched watch(const flat::Tracer& traces) override;
  void refresh() override { watches_.refresh(); }

 private:
  const Watches& watches_;
  nb::handle roots_, args_, kwargs_;
};

void bind_watching(nb::module_& core);

}  // namespace weft::python
