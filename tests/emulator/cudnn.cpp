// The stand-in for cuDNN: convolutions in plain float64 loops. It refuses every other graph.
//
// Engine 0 is said to sum in any order and gives no answer, so that a test sees whether the notes are
// honoured. Engine 1 needs a workspace and a knob.
#include <algorithm>
#include <cstring>
#include <map>

#include "backends/cuda/cudnn/api.hpp"
#include "core/number.hpp"
#include "device.hpp"

namespace weft_emulator {
namespace {

using namespace weft::cuda::dnn;
using Numbers = std::vector<int64_t>;

constexpr int64_t engine_workspace = 1000, knob_type = 2, knob_value = 7;

struct Object {
  int kind = 0;
  bool is_final = false;
  std::map<int, Numbers> numbers;
  std::map<int, std::vector<Object>> parts;

  int64_t number(int attribute) const { return numbers.at(attribute).at(0); }
  const Object& part(int attribute) const { return parts.at(attribute).at(0); }
};

size_t width_of(int type) {
  if (type == type_boolean) return 1;
  return type == type_handle || type == type_int64 || type == type_double || type == type_void_ptr ? 8 : 4;
}

Object configuration(int64_t index) {
  Object engine{.numbers = {{attr_engine_global_index, {index}}}};
  if (index == 0) engine.numbers[attr_engine_numerical_note] = {numerical_note_nondeterministic};
  const Object knob{
      .numbers = {{attr_knob_choice_knob_type, {knob_type}}, {attr_knob_choice_knob_value, {knob_value}}}};
  return {.parts = {{attr_enginecfg_engine, {engine}}, {attr_enginecfg_knob_choices, {knob}}}};
}

void finalize(Object& object) {
  if (object.kind == backend_operationgraph_descriptor) {
    const int kind = object.part(attr_operationgraph_ops).kind;
    require(object.parts[attr_operationgraph_ops].size() == 1 &&
                kind >= backend_operation_convolution_forward_descriptor &&
                kind <= backend_operation_convolution_backward_data_descriptor,
            "only convolutions are emulated");
  } else if (object.kind == backend_engineheur_descriptor) {
    object.parts[attr_engineheur_results] = {configuration(0), configuration(1)};
  } else if (object.kind == backend_execution_plan_descriptor) {
    const Object& knob = object.part(attr_execution_plan_engine_config).part(attr_enginecfg_knob_choices);
    require(knob.number(attr_knob_choice_knob_type) == knob_type &&
                knob.number(attr_knob_choice_knob_value) == knob_value,
            "the knob was lost");
    object.numbers[attr_execution_plan_workspace_size] = {engine_workspace};
  }
  object.is_final = true;
}

// A tensor on the device, and a copy of it as (first axis, spatial axes, channels).
struct Image {
  Image(const Object& tensor, const Object& pack)
      : shape(tensor.numbers.at(attr_tensor_dimensions)), strides(tensor.numbers.at(attr_tensor_strides)) {
    const std::map<int64_t, weft::DType> types{{data_float, weft::float32},
                                               {data_double, weft::float64},
                                               {data_half, weft::float16},
                                               {data_bfloat16, weft::bfloat16}};
    dtype = types.at(tensor.number(attr_tensor_data_type));
    for (size_t axis = 2; axis < shape.size(); ++axis) points *= shape[axis];
    const Numbers& ids = pack.numbers.at(attr_variant_pack_unique_ids);
    const auto place = std::ranges::find(ids, tensor.number(attr_tensor_unique_id)) - ids.begin();
    const int64_t address = pack.numbers.at(attr_variant_pack_data_pointers).at(place);
    require(address % tensor.number(attr_tensor_byte_alignment) == 0,
            "a tensor is less aligned than it was said to be");
    data = device_bytes(address, (position(size() - 1) + 1) * weft::itemsize(dtype));
  }

  int64_t size() const { return shape[0] * points * shape[1]; }
  int64_t position(int64_t index) const {
    int64_t found = index % shape[1] * strides[1];
    index /= shape[1];
    for (size_t axis = shape.size() - 1; axis >= 2; index /= shape[axis--])
      found += index % shape[axis] * strides[axis];
    return found + index * strides[0];
  }
  double* at(int64_t first, int64_t point) { return &values[(first * points + point) * shape[1]]; }

  Numbers shape, strides;
  weft::DType dtype;
  int64_t points = 1;
  std::byte* data;
  std::vector<double> values;
};

// The point of x under a tap of a window; -1 in the padding.
int64_t point_under(const Object& settings, const std::array<Image, 3>& images, int64_t window, int64_t tap) {
  const auto& [x, w, y] = images;
  int64_t point = 0, step = 1;
  for (size_t axis = x.shape.size() - 1; axis >= 2; --axis) {
    const auto setting = [&](int attribute) { return settings.numbers.at(attribute).at(axis - 2); };
    const int64_t index = window % y.shape[axis] * setting(attr_convolution_filter_strides) +
                          tap % w.shape[axis] * setting(attr_convolution_dilations) -
                          setting(attr_convolution_pre_paddings);
    if (index < 0 || index >= x.shape[axis]) return -1;
    point += index * step;
    step *= x.shape[axis];
    window /= y.shape[axis];
    tap /= w.shape[axis];
  }
  return point;
}

// `images` are x, w and y, of which the one at `made` is computed from the others.
void convolve(const Object& settings, std::array<Image, 3> images, int made) {
  for (int i = 0; i < 3; ++i) {
    Image& image = images[i];
    image.values.resize(image.size());
    for (int64_t at = 0; at < image.size() && i != made; ++at)
      image.values[at] = weft::load(image.data, image.dtype, image.position(at)).real;
  }
  auto& [x, w, y] = images;
  const int64_t inputs = w.shape[1], outputs_a_group = w.shape[0] / (x.shape[1] / inputs);
  for (int64_t pair = 0; pair < y.points * w.points; ++pair) {
    const int64_t window = pair / w.points, tap = pair % w.points,
                  point = point_under(settings, images, window, tap);
    for (int64_t row = 0; row < x.shape[0] * w.shape[0] && point >= 0; ++row) {
      const int64_t n = row / w.shape[0], o = row % w.shape[0];
      double *xs = x.at(n, point) + o / outputs_a_group * inputs, *ws = w.at(o, tap),
             &result = y.at(n, window)[o];
      for (int64_t c = 0; c < inputs && made == 0; ++c) xs[c] += ws[c] * result;
      for (int64_t c = 0; c < inputs && made == 1; ++c) ws[c] += xs[c] * result;
      for (int64_t c = 0; c < inputs && made == 2; ++c) result += xs[c] * ws[c];
    }
  }
  const Image& out = images[made];
  for (int64_t at = 0; at < out.size(); ++at)
    weft::store(out.data, out.dtype, out.position(at), weft::real_number(out.values[at]));
}

Work convolution_work(const Object& operation, const Object& pack) {
  const auto work = [&](int settings, int x, int w, int y, int made) -> Work {
    const std::array images{Image(operation.part(x), pack), Image(operation.part(w), pack),
                            Image(operation.part(y), pack)};
    return [=, described = operation.part(settings)] { convolve(described, images, made); };
  };
  if (operation.kind == backend_operation_convolution_forward_descriptor) {
    return work(attr_operation_convolution_forward_conv_desc, attr_operation_convolution_forward_x,
                attr_operation_convolution_forward_w, attr_operation_convolution_forward_y, 2);
  }
  if (operation.kind == backend_operation_convolution_backward_data_descriptor) {
    return work(attr_operation_convolution_bwd_data_conv_desc, attr_operation_convolution_bwd_data_dx,
                attr_operation_convolution_bwd_data_w, attr_operation_convolution_bwd_data_dy, 0);
  }
  return work(attr_operation_convolution_bwd_filter_conv_desc, attr_operation_convolution_bwd_filter_x,
              attr_operation_convolution_bwd_filter_dw, attr_operation_convolution_bwd_filter_dy, 1);
}

}  // namespace

extern "C" {

int cuGetErrorString(int status, const char** text);

size_t cudnnGetVersion() { return 91900; }
size_t cudnnGetCudartVersion() { return 13000; }
void cudnnGetLastErrorString(char*, size_t) {}

const char* cudnnGetErrorString(int status) {
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  return text;
}

int cudnnCreate(cu::Stream** handle) {
  return call_in_context([&] {
    refuse_if_named("cudnnCreate");
    *handle = new cu::Stream();
  });
}

int cudnnSetStream(cu::Stream* handle, cu::Stream stream) {
  return call([&] { *handle = stream; });
}

int cudnnBackendCreateDescriptor(int kind, Object** object) {
  return call([&] { *object = new Object{kind}; });
}

int cudnnBackendDestroyDescriptor(Object* object) {
  delete object;
  return 0;
}

int cudnnBackendFinalize(Object* object) {
  return call([&] {
    refuse_if_named("cudnnBackendFinalize");
    finalize(*object);
  });
}

int cudnnBackendSetAttribute(Object* object, int attribute, int type, int64_t count,
                             const std::byte* values) {
  return call([&] {
    for (int64_t i = 0; i < count; ++i) {
      if (type == type_backend_descriptor) {
        const Object& part = *reinterpret_cast<Object* const*>(values)[i];
        require(part.is_final, "a part was not finalised");
        object->parts[attribute].push_back(part);
      } else {
        std::memcpy(&object->numbers[attribute].emplace_back(), values + i * width_of(type), width_of(type));
      }
    }
  });
}

int cudnnBackendGetAttribute(Object* object, int attribute, int type, int64_t room, int64_t* count,
                             std::byte* values) {
  const bool is_part = type == type_backend_descriptor;
  *count = is_part ? std::ssize(object->parts[attribute]) : std::ssize(object->numbers[attribute]);
  for (int64_t i = 0; i < std::min(room, *count); ++i) {
    if (is_part) {
      *reinterpret_cast<Object**>(values)[i] = object->parts[attribute][i];
    } else {
      std::memcpy(values + i * width_of(type), &object->numbers[attribute][i], width_of(type));
    }
  }
  return 0;
}

int cudnnBackendExecute(const cu::Stream* handle, const Object* plan, const Object* pack) {
  return call_in_context([&] {
    refuse_if_named("cudnnBackendExecute");
    device_bytes(pack->number(attr_variant_pack_workspace), engine_workspace);
    const Object& engine = plan->part(attr_execution_plan_engine_config).part(attr_enginecfg_engine);
    const Object& operation = engine.part(attr_engine_operation_graph).part(attr_operationgraph_ops);
    enqueue(*handle,
            engine.number(attr_engine_global_index) == 0 ? [] {} : convolution_work(operation, *pack));
  });
}

}  // extern "C"
}  // namespace weft_emulator
