#include "train/reports.hpp"

#include <cstring>

#include "backends/readback.hpp"
#include "core/check.hpp"
#include "core/number.hpp"
#include "nn/state_dict.hpp"
#include "ops/host_values.hpp"

namespace weft::detail {
namespace {

const std::string report_step_name = "trainer.report_step";
const std::string report_prefix = "trainer.report.";

}  // namespace

void StepReports::send(int64_t step, const TensorDict& values, Device device) {
  Waiting waiting{.report = {step}, .device = device};
  waiting.readback = spare_ && spare_device_ == device ? std::move(spare_) : make_readback(device);
  std::vector<std::span<const std::byte>> parts;
  for (const auto& [name, value] : values) {
    if (waiting.readback && value.device() == device) {
      parts.emplace_back(value.state().buffer->data(), itemsize(value.dtype()));
      waiting.in_readback.emplace_back(name, value.dtype());
    } else {
      waiting.unread.emplace(name, value);
    }
  }
  if (waiting.readback) waiting.readback->start(parts);
  waiting_.push_back(std::move(waiting));
}

void StepReports::receive(Waiting& waiting) {
  for (const auto& [name, value] : std::exchange(waiting.unread, {}))
    waiting.report.values[name] = value.item<double>();
  if (!waiting.readback) return;
  const std::byte* bytes = waiting.readback->finish();
  for (const auto& [name, dtype] : waiting.in_readback) {
    int64_t aligned = 0;
    std::memcpy(&aligned, bytes, itemsize(dtype));
    convert_elements(&aligned, dtype, &waiting.report.values[name], float64, 1);
    bytes += itemsize(dtype);
  }
  spare_ = std::move(waiting.readback);
  spare_device_ = waiting.device;
}

StepReports::Report StepReports::take() {
  Waiting oldest = std::move(waiting_.front());
  waiting_.pop_front();
  receive(oldest);
  return std::move(oldest.report);
}

TensorDict StepReports::save() {
  if (waiting_.empty()) return {};
  Waiting& latest = waiting_.back();
  receive(latest);
  TensorDict state{{report_step_name, host_scalar(latest.report.step)}};
  for (const auto& [name, value] : latest.report.values)
    state.emplace(report_prefix + name, host_scalar(value));
  return state;
}

StepReports StepReports::loaded(std::string_view function, TensorDict& state) {
  StepReports reports;
  const auto step = state.extract(report_step_name);
  if (!step) return reports;
  Report report{type_of(step.mapped()) == Type{int64, {}} ? step.mapped().item<int64_t>() : -1};
  for (const auto& [name, value] : extract_prefixed(state, report_prefix))
    report.values[name.substr(report_prefix.size())] = value.item<double>();
  if (report.step < 0 || report.step > int64_t{1} << 60 || !report.values.contains("loss"))
    fail<ValueError>("{}: \"{}\" is damaged.", function, report_step_name);
  reports.waiting_.push_back({std::move(report)});
  return reports;
}

}  // namespace weft::detail
