#include "cpu/support.hpp"

#include "backends/cpu/simd/targets.hpp"
// After the list of targets.
#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <deque>

#include "backends/cpu/run/plan.hpp"
#include "backends/cpu/run/threads.hpp"
#include "ir/print.hpp"
#include "ir/reference.hpp"

namespace weft::cpu::testing {
namespace {

// Memory that ends at a page which cannot be touched. It is copied back when it goes.
class Fenced {
 public:
  explicit Fenced(HostArray& array)
      : array_(array),
        page_(sysconf(_SC_PAGESIZE)),
        size_(round_up(std::ssize(array.bytes), page_) + page_),
        start_(static_cast<std::byte*>(
            mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(start_ + size_ - page_, page_, PROT_NONE);
    std::copy(array.bytes.begin(), array.bytes.end(), data());
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() {
    std::copy_n(data(), array_.bytes.size(), array_.bytes.begin());
    munmap(start_, size_);
  }
  std::byte* data() const { return start_ + size_ - page_ - array_.bytes.size(); }

 private:
  HostArray& array_;
  int64_t page_, size_;
  std::byte* start_;
};

}  // namespace

void OnTarget::SetUp() {
  hwy::SetSupportedTargetsForTest(GetParam());
  hwy::GetChosenTarget().Update(GetParam());
  set_thread_count(3);
}

void OnTarget::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<int64_t> simd_targets() {
  static const std::vector<int64_t> all = hwy::SupportedAndGeneratedTargets();  // before a test narrows them
  return all;
}

std::string target_name(const ::testing::TestParamInfo<int64_t>& info) { return hwy::TargetName(info.param); }

ir::ValueId Example::input(const Type& type, int64_t low, int64_t high) {
  HostArray array = HostArray::zeros(type);
  for (int64_t i = 0, size = type.size(); i < size; ++i) {
    const int64_t value = type.dtype == bool_ ? below(2) : low + below(high - low + 1);
    store(array.bytes.data(), type.dtype, i,
          is_floating(type.dtype) ? real_number(static_cast<double>(value) / 8) : integer_number(value));
  }
  inputs_.push_back(std::move(array));
  return static_cast<ir::ValueId>(inputs_.size() - 1);
}

ir::ValueId Example::input(DType dtype, const std::vector<double>& values) {
  inputs_.push_back(HostArray::zeros({dtype, {std::ssize(values)}}));
  convert_elements(values.data(), float64, inputs_.back().bytes.data(), dtype, std::ssize(values));
  return static_cast<ir::ValueId>(inputs_.size() - 1);
}

ir::Expr Example::read(ir::ValueId input, const ir::Exprs& subscripts, const ir::ReadOptions& options) {
  return builder.read(input, inputs_[input].type, subscripts, options);
}

ir::Expr Example::read_new(DType dtype, const ir::Exprs& loops) {
  Shape shape;
  for (const ir::Expr& loop : loops) shape.push_back(extent(loop));
  return read(input({dtype, shape}), loops);
}

ir::Expr Example::loop(int64_t extent) { return builder.loop(extent); }

int64_t Example::extent(ir::Expr loop) const {
  const ir::Instruction& index = builder.draft().code[loop.id];
  return index.op == ir::Op::index ? builder.draft().extents[index.payload] : 1;
}

void Example::finish(const ir::Exprs& domain, const ir::Exprs& results, const std::vector<DType>& stored) {
  Shape shape;
  for (const ir::Expr& loop : domain) shape.push_back(extent(loop));
  std::vector<Type> outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back({stored.empty() ? results[i].dtype() : stored[i], shape});
  node_ = builder.finish(domain, results, outputs);
}

std::vector<HostArray> Example::run() {
  latest_inputs_ = inputs_;
  std::vector<HostArray> outputs;
  for (const Type& type : node_.operation->outputs) {
    outputs.push_back({type, std::vector(type.bytes(), std::byte{0x55})});
  }
  compiler::Program program{.outputs = node_.operation->outputs, .fusions = {{}}, .body = {{}}};
  compiler::Stage stage{node_.operation, {node_.inputs.begin(), node_.inputs.end()}};
  {
    std::deque<Fenced> memory;
    std::vector<std::byte*> slots;
    for (std::vector<HostArray>* arrays : {&latest_inputs_, &outputs}) {
      for (HostArray& array : *arrays) {
        const auto slot = static_cast<int>(slots.size());
        if (arrays == &outputs) stage.outputs.push_back(slot);
        if (arrays != &outputs) program.inputs.push_back(array.type);
        program.fusions[0].operands.push_back({array.type.dtype, array.type.size()});
        std::get<compiler::Launch>(program.body[0].kind).places.push_back({slot, 0});
        slots.push_back(memory.emplace_back(array).data());
      }
    }
    for (const auto& [input, output] : replaced_) {
      stage.outputs[output] = input;
      program.fusions[0].operands[input].variable = true;
    }
    program.fusions[0].tasks = {{.stages = {stage}}};
    slots.push_back(nullptr);
    const auto executable = make_plan(program);
    plan_ = executable->source();
    executable->run(slots, 1);
  }
  for (const auto& [input, output] : replaced_) outputs[output].bytes = latest_inputs_[input].bytes;
  return outputs;
}

::testing::AssertionResult Example::matches_reference(double tolerance) {
  std::vector<HostArray> arguments;
  for (const ir::ValueId input : node_.inputs) arguments.push_back(inputs_[input]);
  const ir::Graph graph = ir::graph_of(node_.operation);
  const std::vector<HostArray> reference = ir::evaluate(graph, arguments);
  const std::vector<HostArray> outputs = run();
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output].bytes == reference[output].bytes) continue;
    const std::vector<double> actual = values_of(outputs[output]);
    const std::vector<double> expected = values_of(reference[output]);
    for (size_t i = 0; i < actual.size(); ++i) {
      const double a = actual[i];
      const double b = expected[i];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b))) continue;
      return ::testing::AssertionFailure()
             << "element " << i << " of output " << output << " is " << a << ", expected " << b << "\n"
             << ir::to_string(graph) << plan_;
    }
    if (!is_floating(outputs[output].type.dtype)) {
      return ::testing::AssertionFailure() << "the bits of output " << output << " differ\n"
                                           << ir::to_string(graph);
    }
  }
  return ::testing::AssertionSuccess();
}

std::vector<double> values_of(const HostArray& array) {
  std::vector<double> values(array.type.size());
  convert_elements(array.bytes.data(), array.type.dtype, values.data(), float64, std::ssize(values));
  return values;
}

}  // namespace weft::cpu::testing
