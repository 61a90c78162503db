#include "interchange.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "bind.hpp"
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
    {uint16, Code::UInt, "H"},
    {uint32, Code::UInt, "ILQ"},
    {uint64, Code::UInt, "ILQ"},
    {int8, Code::Int, "b"},
    {int16, Code::Int, "h"},
    {int32, Code::Int, "ilq"},
    {int64, Code::Int, "ilq"},
    {float16, Code::Float, "e"},
    {bfloat16, Code::Bfloat, ""},
    {float32, Code::Float, "f"},
    {float64, Code::Float, "d"},
    {complex64, Code::Complex, "Z"},
    {complex128, Code::Complex, "Z"},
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

/// Its memory, kept alive by the result. Holding the tensor also keeps a Variable from writing there.
template <class Framework, class... Access>
nb::object exported(const Tensor& x) {
  std::byte* const data = flat::address_of(x);
  const nb::capsule owner(new Tensor(x), [](void* pointer) noexcept {
    const std::unique_ptr<Tensor> held(static_cast<Tensor*>(pointer));
    flat::take_back(held->device());
  });
  const std::vector<size_t> shape(x.shape().begin(), x.shape().end());
  return nb::ndarray<Framework, Access...>(data, shape.size(), shape.data(), owner, nullptr,
                                           dlpack_type(x.dtype()), dlpack_kind(x.device()),
                                           x.device().index())
      .cast();
}

nb::object numpy_copy(const Tensor& x) {
  flat::check_read(x);
  return exported<nb::numpy>(unlocked([&] { return flat::portable_copy(x); }));
}

nb::object to_numpy(Raw<Tensor> self) { return numpy_copy(as_shown(self.get())); }

nb::object array_protocol(Raw<Tensor> self, nb::handle dtype, nb::handle copy) {
  if (copy.is(Py_False)) throw ValueError("a tensor becomes an array by copying. Use numpy.from_dlpack.");
  flat::check_conversion("NumPy", self.get());
  return dtype.is_none() ? to_numpy(self) : numpy_copy(self.get()).attr("astype")(dtype, "copy"_a = false);
}

Device device_of(int64_t kind, int64_t index) {
  if (kind == dlpack_cpu || kind == dlpack_pinned) return {};
  if (kind == dlpack_cuda) return Device(Device::Kind::cuda, static_cast<int>(index));
  throw nb::buffer_error("weft shares memory only on a CPU or a CUDA card.");
}

/// None is CUDA's legacy default stream, and -1 asks for no order.
std::optional<uintptr_t> consumer_stream(nb::handle stream) {
  const int64_t number = stream.is_none() ? 1 : from<int64_t>(stream);
  if (number == -1) return std::nullopt;
  if (number > 0) return number;
  throw ValueError("__dlpack__: stream must be a CUDA stream, 1 or 2 for a default one, or -1 for none.");
}

nb::object to_dlpack(Raw<Tensor> self, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                     Raw<std::optional<bool>> copy) {
  Tensor x = as_shown(self.get());
  flat::check_read(x);
  const Device device =
      dl_device.is_none() ? x.device() : device_of(from<int64_t>(dl_device[0]), from<int64_t>(dl_device[1]));
  if (device != Device() && !is_gpu(device))
    throw nb::buffer_error("Vulkan's memory cannot be shared. Move the tensor to the CPU first.");
  if (device != x.device() && copy.get() == false) {
    throw nb::buffer_error("the tensor is on another device, so it must be copied.");
  }
  const bool copies = device != x.device() || copy.get() == true;
  const std::optional<uintptr_t> consumer = is_gpu(device) ? consumer_stream(stream) : std::nullopt;
  unlocked([&] {
    if (copies) x = flat::copied(x, device);
    flat::lend(device, consumer);
  });
  const nb::object view = copies ? exported<nb::array_api>(x) : exported<nb::array_api, nb::ro>(x);
  return view.attr("__dlpack__")("max_version"_a = max_version);
}

Tensor from_capsule(nb::handle capsule, bool copy) {
  Foreign array;
  if (!nb::try_cast(capsule, array, false)) unexpected("a DLPack capsule", capsule);
  const auto* spelling = std::ranges::find_if(
      spellings, [&](const Spelling& each) { return dlpack_type(each.dtype) == array.dtype(); });
  if (spelling == spellings.end()) {
    throw TypeError(
        "from_dlpack: weft does not have the array's type. Convert it first, such as to float32.");
  }
  const flat::ForeignArray elements{static_cast<const std::byte*>(array.data()), spelling->dtype,
                                    Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                                    Shape(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                                    device_of(array.device_type(), array.device_id())};
  const auto held = share(std::move(array));
  const Unlocked scope;
  return copy ? flat::copy_of(elements) : flat::borrow(elements, held);
}

Tensor from_bytes(nb::handle bytes, DType dtype, const Shape& shape, std::optional<Device> device) {
  const auto data = nb::cast<nb::bytes>(bytes);
  return flat::from_bytes({static_cast<const std::byte*>(data.data()), data.size()}, dtype, shape, device);
}

std::optional<DType> dtype_of_view(const Py_buffer& view) {
  const auto* spelling = std::ranges::find_if(spellings, [&](const Spelling& each) {
    return itemsize(each.dtype) == view.itemsize &&
           std::strlen(view.format) == (flat::is_complex(each.dtype) ? 2 : 1) &&
           std::strchr(each.formats, view.format[0]) != nullptr;
  });
  return spelling == spellings.end() ? std::nullopt : std::optional(spelling->dtype);
}

}  // namespace

std::optional<Tensor> share_memmap(nb::handle array) {
  const nb::object mmap = import_module("mmap").attr("mmap");
  nb::object whole = nb::borrow(array), base;
  while (!(base = nb::getattr(whole, "base", nb::none())).is_none() && !nb::isinstance(base, mmap))
    whole = base;
  if (base.is_none() || !nb::hasattr(whole, "mode")) return std::nullopt;

  const auto memory = share(nb::steal(PyMemoryView_FromObject(array.ptr())));
  if (!memory->is_valid()) throw nb::python_error();
  Py_buffer view;
  if (PyObject_GetBuffer(memory->ptr(), &view, PyBUF_FULL_RO) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  const std::optional<DType> dtype = dtype_of_view(view);
  // Dropping the pages of a private mapping would undo the changes to it.
  if (dtype && dtype != bool_ && PyBuffer_IsContiguous(&view, 'C') != 0 &&
      !whole.attr("mode").equal(nb::str("c"))) {
    return flat::mapped(static_cast<const std::byte*>(view.buf), *dtype,
                        Shape(view.shape, view.shape + view.ndim), memory);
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
  flat::check_read(tensor);
  const std::vector<std::byte> bytes = unlocked([&] { return flat::to_bytes(tensor); });
  return nb::make_tuple(nb::bytes(bytes.data(), bytes.size()), std::string(to_string(tensor.dtype())),
                        to_tuple(tensor.shape()), tensor.device().name(), flat::is_placed(tensor));
}

Tensor unpickled(const Pickled& state) {
  const OptionalDevice device = from<bool>(state[4]) ? from<OptionalDevice>(state[3]) : std::nullopt;
  return from_bytes(state[0], from<DType>(state[1]), from<Shape>(state[2]), device);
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

  def(
      core, "own_stream", [](int64_t card) { return flat::own_stream(device_of(dlpack_cuda, card)); },
      "card"_a);
  core.def("from_capsule", from_capsule, "capsule"_a, "copy"_a);
  core.def(
      "from_bytes",
      [](const nb::bytes& bytes, DType dtype, Raw<Shape> shape) {
        return from_bytes(bytes, dtype, shape.get(), std::nullopt);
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
