#include "interchange.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cuda/backend.hpp"
#include "bind.hpp"
#include "io/mapping.hpp"
#include "tensor/context.hpp"
#include "tensor/escapes.hpp"
#include "weft/ops.hpp"

namespace weft::python {
namespace {

using Foreign = nb::ndarray<nb::ro>;
using Code = nb::dlpack::dtype_code;
constexpr int dlpack_cpu = 1, dlpack_cuda = 2, dlpack_pinned = 3;

struct Spelling {
  DType dtype;
  Code code;
  const char* formats;  // the buffer protocol's letters for this kind of number
};
constexpr std::array<Spelling, detail::dtype_table.size()> spellings{{
    {bool_, Code::Bool, "?"},
    {uint8, Code::UInt, "B"},
    {int32, Code::Int, "ilq"},
    {int64, Code::Int, "ilq"},
    {float16, Code::Float, "e"},
    {bfloat16, Code::Bfloat, ""},
    {float32, Code::Float, "f"},
    {float64, Code::Float, "d"},
}};

nb::dlpack::dtype dlpack_type(DType dtype) {
  return {static_cast<uint8_t>(std::ranges::find(spellings, dtype, &Spelling::dtype)->code),
          static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

bool is_gpu(Device device) { return device.kind() == Device::Kind::cuda; }
int dlpack_kind(Device device) {
  constexpr int dlpack_vulkan = 7;
  return is_gpu(device) ? dlpack_cuda : (device == Device() ? dlpack_cpu : dlpack_vulkan);
}

/// Libraries queue work on streams of their own, so memory only changes hands while the card is idle.
void wait_for_all(Device device) {
  if (is_gpu(device)) cuda::wait_for_card(device.index());
}

/// For destructors. The failure of a card shows again at the next wait.
void wait_before_release(Device device) noexcept {
  try {
    wait_for_all(device);
  } catch (const DeviceError&) {
    return;
  }
}

/// Its memory, kept alive by the result. Holding the tensor also keeps a Variable from writing there.
template <class Framework, class... Access>
nb::object exported(const Tensor& x) {
  const std::shared_ptr<Buffer> buffer = detail::buffer_on(x, x.device());
  const nb::capsule owner(new Tensor(x), [](void* pointer) noexcept {
    const std::unique_ptr<Tensor> held(static_cast<Tensor*>(pointer));
    wait_before_release(held->device());
  });
  const std::vector<size_t> shape(x.shape().begin(), x.shape().end());
  return nb::ndarray<Framework, Access...>(buffer->data(), shape.size(), shape.data(), owner, nullptr,
                                           dlpack_type(x.dtype()), dlpack_kind(x.device()),
                                           x.device().index())
      .cast();
}

/// The same values in memory that nothing else holds.
Tensor copied(const Tensor& x, Device device) {
  std::shared_ptr<Buffer> buffer = detail::buffer_on(x, device);
  if (device != x.device()) return detail::wrap_buffer(buffer, detail::type_of(x), {device, true});
  Tensor copy = detail::allocate_tensor(detail::type_of(x), {device, true});
  const int64_t bytes = detail::type_of(x).bytes();
  if (bytes > 0) backend_for(device).copy(copy.state().buffer->data(), buffer->data(), bytes);
  return copy;
}

nb::object numpy_copy(const Tensor& x) {
  detail::check_read(x);
  return exported<nb::numpy>(unlocked([&] {
    const Tensor copy = copied(x, Device());
    const detail::EagerScope eager;
    return x.dtype() == bfloat16 ? astype(copy, float32) : copy;
  }));
}

nb::object to_numpy(Raw<Tensor> self) { return numpy_copy(as_shown(self.get())); }

nb::object array_protocol(Raw<Tensor> self, nb::handle dtype, nb::handle copy) {
  if (copy.is(Py_False)) throw ValueError("a tensor becomes an array by copying. Use numpy.from_dlpack.");
  detail::check_conversion("NumPy", self.get());
  return dtype.is_none() ? to_numpy(self) : numpy_copy(self.get()).attr("astype")(dtype, "copy"_a = false);
}

Device device_of(int64_t kind, int64_t index) {
  if (kind == dlpack_cpu || kind == dlpack_pinned) return {};
  if (kind == dlpack_cuda) return Device(Device::Kind::cuda, static_cast<int>(index));
  throw nb::buffer_error("weft shares memory only on a CPU or a CUDA card.");
}

nb::object to_dlpack(Raw<Tensor> self, nb::handle /*stream*/, nb::handle max_version, nb::handle dl_device,
                     Raw<std::optional<bool>> copy) {
  Tensor x = as_shown(self.get());
  detail::check_read(x);
  const Device device =
      dl_device.is_none() ? x.device() : device_of(from<int64_t>(dl_device[0]), from<int64_t>(dl_device[1]));
  if (device != Device() && !is_gpu(device))
    throw nb::buffer_error("Vulkan's memory cannot be shared. Move the tensor to the CPU first.");
  if (device != x.device() && copy.get() == false) {
    throw nb::buffer_error("the tensor is on another device, so it must be copied.");
  }
  const bool copies = device != x.device() || copy.get() == true;
  unlocked([&] {
    if (copies) x = copied(x, device);
    backend_for(device).synchronize();
  });
  const nb::object view = copies ? exported<nb::array_api>(x) : exported<nb::array_api, nb::ro>(x);
  return view.attr("__dlpack__")("max_version"_a = max_version);
}

/// A dense copy of memory with any strides.
Tensor gathered(const Foreign& array, const Type& type, detail::Placement placement, bool is_dense) {
  int64_t first = 0, last = 0;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    const int64_t reach = (type.shape[axis] - 1) * array.stride(axis);
    (reach < 0 ? first : last) += reach;
  }
  const Type span = is_dense ? type : Type{type.dtype, {last - first + 1}};
  Tensor copy = detail::allocate_tensor(span, placement);
  if (span.size() == 0) return copy;
  const auto* source = static_cast<const std::byte*>(array.data()) + first * itemsize(type.dtype);
  backend_for(placement.device).copy(copy.state().buffer->data(), source, span.bytes());
  wait_for_all(placement.device);
  if (is_dense) return copy;
  const detail::EagerScope eager;
  Tensor positions = asarray(-first, {.device = placement.device});
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    positions = expand_dims(positions, {-1}) + arange(type.shape[axis]) * array.stride(axis);
  }
  return detail::wrap_buffer(take(copy, positions).state().buffer, type, placement);
}

Tensor from_capsule(nb::handle capsule, bool copy) {
  Foreign array;
  if (!nb::try_cast(capsule, array, false)) unexpected("a DLPack capsule", capsule);
  const auto* spelling = std::ranges::find_if(
      spellings, [&](const Spelling& each) { return dlpack_type(each.dtype) == array.dtype(); });
  if (spelling == spellings.end()) {
    throw TypeError(
        "from_dlpack: convert the array to one of weft's types first: bool, uint8, int32, int64, float16, "
        "bfloat16, float32 or float64.");
  }
  const Type type{spelling->dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())};
  const Device device = device_of(array.device_type(), array.device_id());
  const detail::Placement placement{device, is_gpu(device)};
  const Shape strides = row_major_strides(type.shape);
  bool is_dense = true;
  for (size_t axis = 0; axis < array.ndim() && type.size() > 0; ++axis) {
    is_dense = is_dense && (type.shape[axis] == 1 || array.stride(axis) == strides[axis]);
  }
  auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
  const auto held = share(std::move(array));
  const Unlocked scope;
  backend_for(device);
  wait_for_all(device);
  if (copy || type.size() == 0) return gathered(*held, type, placement, is_dense);
  if (!is_dense || reinterpret_cast<uintptr_t>(data) % 16 != 0) {
    throw ValueError("copy=False needs a dense, row-major array that starts on a multiple of 16 bytes.");
  }
  auto buffer = std::make_shared<Buffer>(data, type.bytes(), [held, device] { wait_before_release(device); });
  return detail::wrap_buffer(std::move(buffer), type, placement);
}

/// Elements of the given type, from a buffer of any format.
Tensor from_bytes(nb::handle bytes, const Type& type, detail::Placement placement) {
  const auto data = nb::cast<nb::bytes>(bytes);
  if (static_cast<int64_t>(data.size()) != type.bytes()) throw ValueError("the tensor's bytes are damaged.");
  return detail::from_host(data.data(), type, placement);
}

std::optional<DType> dtype_of_view(const Py_buffer& view) {
  const auto* spelling = std::ranges::find_if(spellings, [&](const Spelling& each) {
    return itemsize(each.dtype) == view.itemsize && std::strlen(view.format) == 1 &&
           std::strchr(each.formats, view.format[0]) != nullptr;
  });
  return spelling == spellings.end() ? std::nullopt : std::optional(spelling->dtype);
}

}  // namespace

std::optional<Tensor> share_memmap(nb::handle array) {
  const nb::object mmap = nb::module_::import_("mmap").attr("mmap");
  nb::object whole = nb::borrow(array), base;
  while (!(base = nb::getattr(whole, "base", nb::none())).is_none() && !nb::isinstance(base, mmap))
    whole = base;
  if (base.is_none() || !nb::hasattr(whole, "mode")) return std::nullopt;

  const auto memory = share(nb::steal(PyMemoryView_FromObject(array.ptr())));
  if (!memory->is_valid()) throw nb::python_error();
  const Py_buffer& view = *PyMemoryView_GET_BUFFER(memory->ptr());
  const std::optional<DType> dtype = dtype_of_view(view);
  // Dropping the pages of a private mapping would undo the changes to it.
  if (dtype && dtype != bool_ && PyBuffer_IsContiguous(&view, 'C') != 0 &&
      !whole.attr("mode").equal(nb::str("c"))) {
    return io::mapped_tensor(static_cast<const std::byte*>(view.buf),
                             {*dtype, Shape(view.shape, view.shape + view.ndim)}, memory);
  }
  if (PyErr_WarnEx(PyExc_UserWarning,
                   "Loader: this memmap is read into memory whole. To stay in its file, it must be "
                   "contiguous, of little-endian numbers, and not opened with mode 'c'.",
                   1) != 0) {
    throw nb::python_error();
  }
  return std::nullopt;
}

std::optional<Tensor> copy_buffer(nb::handle array, std::optional<DType> dtype,
                                  std::optional<Device> device) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  const std::optional<DType> held = dtype_of_view(view);
  if (!held) return std::nullopt;
  const Shape shape(view.shape, view.shape + view.ndim);
  const Unlocked scope;
  return detail::copy_elements(view.buf, view.len / view.itemsize, *held, shape, {dtype, device});
}

Pickled pickled(const Tensor& given) {
  const Tensor tensor = as_shown(given);
  detail::check_read(tensor);
  const HostArray host = unlocked([&] { return detail::to_host(tensor); });
  return nb::make_tuple(nb::bytes(host.bytes.data(), host.bytes.size()),
                        std::string(to_string(tensor.dtype())), to_tuple(tensor.shape()),
                        tensor.device().name(), detail::placement_of(tensor).placed);
}

Tensor unpickled(const Pickled& state) {
  const OptionalDevice device = from<bool>(state[4]) ? from<OptionalDevice>(state[3]) : std::nullopt;
  return from_bytes(state[0], {from<DType>(state[1]), from<Shape>(state[2])}, detail::placement_for(device));
}

void bind_interchange(nb::module_& core, ArrayClass& array) {
  array.def("numpy", to_numpy, nb::sig("def numpy(self) -> weft._types.NumPyArray"),
            "A copy as a NumPy array; bfloat16 becomes float32. Waits for the device.");
  array.def(
      "tolist", [](Raw<Tensor> self) { return numpy_copy(self.get()).attr("tolist")(); },
      nb::sig("def tolist(self) -> typing.Any"), "The elements as nested lists. Waits for the device.");
  array.def("__array__", array_protocol, "dtype"_a = nb::none(), "copy"_a = nb::none(),
            nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                    "weft._types.NumPyArray"));
  // With this, NumPy's operators leave the work to a tensor on their right.
  array.attr("__array_priority__") = 100;
  array.def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
            "dl_device"_a = nb::none(), "copy"_a = nb::none());
  array.def(
      "__dlpack_device__",
      [](Raw<Tensor> self) {
        const Device device = self.get().device();
        return nb::make_tuple(dlpack_kind(device), device.index());
      },
      nb::sig("def __dlpack_device__(self) -> tuple[int, int]"));

  core.def("from_capsule", from_capsule, "capsule"_a, "copy"_a);
  core.def(
      "from_bytes",
      [](const nb::bytes& bytes, DType dtype, Raw<Shape> shape) {
        return from_bytes(bytes, {dtype, shape.get()}, detail::placement_for({}));
      },
      "data"_a, "dtype"_a, "shape"_a);
  core.def(
      "to_tensor",
      [](nb::handle object, Raw<OptionalType> dtype, Raw<OptionalDevice> device) {
        return to_tensor(object, dtype.get(), device.get());
      },
      "obj"_a.none(), "dtype"_a = nb::none(), "device"_a = nb::none());
}

}  // namespace weft::python
