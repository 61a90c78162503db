#include "backends/cpu/onednn/primitive.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/onednn/api.hpp"

namespace weft::cpu::onednn {
namespace {

using Handle = std::shared_ptr<void>;
using Result = ConvolutionShape::Result;

constexpr Role scratchpad{80, 136};
constexpr int float16_type = 1, bfloat16_type = 2, float32_type = 3, any_format = 1, most_axes = 12;

const Api& api() { return *find_api(); }

// Version 2 has the caller hold its descriptions. This is room for any of them.
using Held = std::array<int64_t, 1024>;

// The library reads its longest list of numbers, however few axes there are.
Shape padded_list(Shape numbers) {
  numbers.resize(most_axes);
  return numbers;
}

// Whether it succeeds.
template <class... Args>
bool attempt(const std::string& function, Args... args) {
  auto* address = api().find<int(Args...)>(("dnnl_" + function).c_str());
  return address != nullptr && address(args...) == 0;
}

template <class Format>
Layout make_layout(DType dtype, const Shape& shape, const std::string& kind, Format format) {
  if (dtype == float64) return nullptr;
  const int type = dtype == float16 ? float16_type : dtype == bfloat16 ? bfloat16_type : float32_type;
  const auto rank = static_cast<int>(shape.size());
  const Shape dims = padded_list(shape);
  if (api().version.major == 2) {
    const auto held = std::make_shared<Held>();
    return attempt("memory_desc_init_by_" + kind, held.get(), rank, dims.data(), type, format) ? held
                                                                                               : nullptr;
  }
  void* handle = nullptr;
  if (!attempt("memory_desc_create_with_" + kind, &handle, rank, dims.data(), type, format)) return nullptr;
  return {handle, [](void* own) { attempt("memory_desc_destroy", own); }};
}

Handle owned_description(void* description) {
  if (description == nullptr) return nullptr;
  return {description, [](void* own) { api().destroy_description.status(own); }};
}

// `hint` is the description of the forward pass, for a gradient.
template <class... Args>
Handle describe(const std::string& kind, const Handle& hint, Args... args) {
  const OneThread alone;
  void* description = nullptr;
  if (api().version.major == 2) {
    Held held{};
    if (attempt((kind == "matmul" ? "" : "dilated_") + kind + "_desc_init", &held, args...))
      attempt("primitive_desc_create", &description, &held, api().attributes, api().engine, hint.get());
  } else if (hint) {
    attempt(kind + "_primitive_desc_create", &description, api().engine, args..., hint.get(),
            api().attributes);
  } else {
    attempt(kind + "_primitive_desc_create", &description, api().engine, args..., api().attributes);
  }
  return owned_description(description);
}

}  // namespace

Layout strided_layout(DType dtype, const Shape& shape, const Shape& strides) {
  return make_layout(dtype, shape, "strides", padded_list(strides).data());
}

Layout any_layout(DType dtype, const Shape& shape) { return make_layout(dtype, shape, "tag", any_format); }

bool same_layout(const Layout& a, const Layout& b) { return api().layouts_equal(a.get(), b.get()) != 0; }

int64_t bytes_of(const Layout& layout) {
  return layout ? round_up(static_cast<int64_t>(api().layout_bytes(layout.get())), 64) : 0;
}

std::optional<Primitive> Primitive::convolution(const ConvolutionShape& shape, const Layout& input,
                                                const Layout& weight, const Layout& output) {
  constexpr int training = 64, direct = 1;
  if (!input || !weight || !output) return std::nullopt;
  Shape strides = padded_list({}), gaps = strides, before = strides, after = strides;
  for (size_t i = 0; i < shape.windows.size(); ++i) {
    const ConvolutionShape::Axis& axis = shape.windows[i];
    strides[i] = axis.stride;
    gaps[i] = axis.dilation - 1;
    before[i] = axis.before;
    const int64_t reach = (axis.count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
    after[i] = std::max<int64_t>(reach - axis.size - axis.before, 0);
  }
  const auto described = [&](const char* kind, const Handle& hint, auto... first) {
    return describe(kind, hint, first..., output.get(), strides.data(), gaps.data(), before.data(),
                    after.data());
  };
  const In no_bias = nullptr;
  if (shape.result == Result::output)
    return from(
        described("convolution_forward", nullptr, training, direct, input.get(), weight.get(), no_bias));
  // A half type's weight gradient is wider than the weight that the forward pass takes.
  Shape taps{shape.groups, shape.outputs, shape.inputs};
  for (const ConvolutionShape::Axis& axis : shape.windows) taps.push_back(axis.taps);
  const Handle hint = described("convolution_forward", nullptr, training, direct, input.get(),
                                any_layout(shape.dtype, taps).get(), no_bias);
  if (!hint) return std::nullopt;
  return from(
      shape.result == Result::input
          ? described("convolution_backward_data", hint, direct, input.get(), weight.get())
          : described("convolution_backward_weights", hint, direct, input.get(), weight.get(), no_bias));
}

std::optional<Primitive> Primitive::product(const Layout& a, const Layout& b, const Layout& c) {
  if (!a || !b || !c) return std::nullopt;
  return from(describe("matmul", nullptr, a.get(), b.get(), In{nullptr}, c.get()));
}

std::optional<Primitive> Primitive::reorder(const Layout& from, const Layout& to) {
  const OneThread alone;
  void* description = nullptr;
  api().describe_reorder.status(&description, from.get(), api().engine, to.get(), api().engine,
                                api().attributes);
  return Primitive::from(owned_description(description), true);
}

std::optional<Primitive> Primitive::from(Handle description, bool may_be_reference) {
  if (!description) return std::nullopt;
  Primitive made;
  made.description_ = std::move(description);
  if (!may_be_reference && made.name().find("ref") != std::string::npos) return std::nullopt;
  const OneThread alone;
  void* primitive = nullptr;
  if (api().create_primitive.status(&primitive, made.description_.get()) != 0) return std::nullopt;
  made.primitive_ = Handle(primitive, [](void* own) { api().destroy_primitive.status(own); });
  made.scratch_bytes_ = bytes_of(made.layout(scratchpad));
  return made;
}

Layout Primitive::layout(Role role) const {
  return {description_, api().query_layout(description_.get(), role.query, 0)};
}

std::string Primitive::name() const {
  constexpr int implementation = 8;
  const char* text = "";
  api().query(description_.get(), implementation, 0, static_cast<void*>(&text));
  return text;
}

void Primitive::run(std::initializer_list<Argument> arguments, std::byte* scratch) const {
  struct Launch {
    std::array<Api::Passed, 4> passed{};
    int count = 0;
    void* stream = nullptr;
    // NOLINTNEXTLINE(bugprone-exception-escape): the library is open
    ~Launch() {
      for (int i = 0; i < count; ++i) api().destroy_memory.status(passed[i].memory);
      if (stream != nullptr) api().destroy_stream.status(stream);
    }
  } launch;
  const OneThread alone;
  const auto pass = [&](const Argument& argument) {
    Api::Passed& passed = launch.passed[launch.count];
    passed.argument = argument.role.argument;
    api().create_memory(&passed.memory, api().query_layout(description_.get(), argument.role.query, 0),
                        api().engine, argument.array);
    ++launch.count;
  };
  std::ranges::for_each(arguments, pass);
  if (scratch_bytes_ > 0) pass({scratchpad, scratch});
  constexpr unsigned in_order = 1;
  api().create_stream(&launch.stream, api().engine, in_order);
  api().execute(primitive_.get(), launch.stream, launch.count, launch.passed.data());
}

}  // namespace weft::cpu::onednn
