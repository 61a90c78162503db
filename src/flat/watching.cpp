#include "tensor/watching.hpp"

#include "flat/flat.hpp"
#include "tensor/double_trace.hpp"

namespace weft::flat {

Validity::Validity() : state_(std::make_shared<std::atomic<detail::Validity>>(detail::Validity::valid)) {}

bool Validity::holds() const { return *state_ == detail::Validity::valid; }

void Validity::set(bool holds) const {
  if (*state_ == detail::Validity::abandoned) return;
  state_->store(holds ? detail::Validity::valid : detail::Validity::stale, std::memory_order_release);
}

void Validity::abandon() const { *state_ = detail::Validity::abandoned; }

void Tracer::run() const { traces_->run(); }
bool Tracer::agree() const { return traces_->agree(); }
bool Tracer::met_leftover() const { return traces_->met_leftover(); }

class Watcher::Adapter : public detail::TraceWatcher {
 public:
  explicit Adapter(Watcher& owner) : owner_(owner) {}

  detail::WatchedTrace watch(const detail::TraceFunction& attempt) override {
    const auto traces = std::make_shared<detail::DoubleTrace>(attempt);
    Watched watched = owner_.watch(Tracer(traces));
    return {traces->finish(), watched.validity.state_, std::move(watched.cause),
            std::move(watched.new_numbers)};
  }
  void refresh() override { owner_.refresh(); }

 private:
  Watcher& owner_;
};

Watcher::Watcher()
    : adapter_(std::make_unique<Adapter>(*this)), outer_(detail::exchange_watcher(adapter_.get())) {}
Watcher::~Watcher() { detail::exchange_watcher(outer_); }

detail::TraceWatcher* pause_watcher() { return detail::exchange_watcher(nullptr); }

void resume_watcher(detail::TraceWatcher* watcher) {
  if (watcher != nullptr) watcher->refresh();
  detail::exchange_watcher(watcher);
}

}  // namespace weft::flat
