// The stand-in for cuBLASLt: plain loops in float64, with the real library's checks on layouts.
#include "backends/cuda/cublas/cublaslt.hpp"

#include <map>

#include "core/number.hpp"
#include "device.hpp"

namespace lt = weft::cuda::lt;

namespace weft_emulator {

using Attributes = std::map<int, int64_t>;

}  // namespace weft_emulator

struct lt::OperationObject {
  weft_emulator::Attributes attributes;
};

struct lt::PreferenceObject {
  weft_emulator::Attributes attributes;
};

struct lt::LayoutObject {
  DType dtype;
  int64_t rows, columns, leading;
  weft_emulator::Attributes attributes{{batch_count, 1}, {batch_stride, 0}};
};

namespace weft_emulator {
namespace {

constexpr int invalid_argument = 7;

int set(Attributes& attributes, int attribute, const void* value, size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? sizeof(int64_t) : sizeof(int32_t))) return invalid_argument;
  attributes[attribute] = is_wide ? *static_cast<const int64_t*>(value) : *static_cast<const int32_t*>(value);
  return 0;
}

// A batch of matrices on the device, seen through its transposition.
struct View {
  View(const void* start, lt::Layout layout, bool transposed, uint64_t alignment)
      : dtype(layout->dtype),
        batches(layout->attributes[lt::batch_count]),
        rows(layout->rows),
        columns(layout->columns),
        batch_stride(layout->attributes[lt::batch_stride]),
        column_stride(layout->leading) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    require(address % alignment == 0, "a matrix is less aligned than the algorithm was told");
    data = device_bytes(address, (position(batches - 1, rows - 1, columns - 1) + 1) * weft::itemsize(dtype));
    if (transposed) {
      std::swap(rows, columns);
      std::swap(row_stride, column_stride);
    }
  }

  int64_t position(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    return weft::load(data, dtype, position(batch, row, column)).real;
  }

  weft::DType dtype;
  int64_t batches, rows, columns, batch_stride, row_stride = 1, column_stride;
  std::byte* data = nullptr;
};

void multiply(const View& left, const View& right, const View& out, const std::byte* bias) {
  std::vector<double> lefts(left.rows * left.columns), sums(out.rows);
  for (int64_t batch = 0; batch < out.batches; ++batch) {
    for (int64_t i = 0; i < std::ssize(lefts); ++i) lefts[i] = left.at(batch, i % left.rows, i / left.rows);
    for (int64_t column = 0; column < out.columns; ++column) {
      for (int64_t row = 0; row < out.rows; ++row)
        sums[row] = bias != nullptr ? weft::load(bias, out.dtype, row).real : 0;
      for (int64_t k = 0; k < right.rows; ++k) {
        const double factor = right.at(batch, k, column);
        for (int64_t row = 0; row < out.rows; ++row) sums[row] += lefts[k * left.rows + row] * factor;
      }
      for (int64_t row = 0; row < out.rows; ++row) {
        weft::store(out.data, out.dtype, out.position(batch, row, column), weft::real_number(sums[row]));
      }
    }
  }
}

template <class Object>
int create(Object** handle, Object object = {}) {
  *handle = new Object(std::move(object));
  return 0;
}

template <class Object>
int destroy(Object* object) {
  delete object;
  return 0;
}

}  // namespace

extern "C" {

int cuGetErrorString(int status, const char** text);

const char* cublasLtGetStatusString(int status) {
  const char* text = "CUBLAS_STATUS_INVALID_VALUE";
  if (status != invalid_argument) cuGetErrorString(status, &text);
  return text;
}

size_t cublasLtGetVersion() { return 130000; }

int cublasLtCreate(lt::Handle* handle) {
  return call_in_context([&] { *handle = nullptr; });
}

int cublasLtMatmulDescCreate(lt::Operation* operation, int, int) {
  const int status = call([] { refuse_if_named("cublasLtMatmulDescCreate"); });
  return status != 0 ? status : create(operation);
}
int cublasLtMatmulDescDestroy(lt::Operation operation) { return destroy(operation); }
int cublasLtMatmulDescSetAttribute(lt::Operation operation, int attribute, const void* value, size_t bytes) {
  return set(operation->attributes, attribute, value, bytes, attribute == lt::bias_pointer);
}

int cublasLtMatrixLayoutCreate(lt::Layout* layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading) {
  const std::map<int, weft::DType> types{{lt::real16, weft::float16},
                                         {lt::real_brain16, weft::bfloat16},
                                         {lt::real32, weft::float32},
                                         {lt::real64, weft::float64}};
  if (!types.contains(type) || leading < static_cast<int64_t>(rows)) return invalid_argument;
  return create(layout, {types.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
int cublasLtMatrixLayoutDestroy(lt::Layout layout) { return destroy(layout); }
int cublasLtMatrixLayoutSetAttribute(lt::Layout layout, int attribute, const void* value, size_t bytes) {
  return set(layout->attributes, attribute, value, bytes, attribute == lt::batch_stride);
}

int cublasLtMatmulPreferenceCreate(lt::Preference* preference) { return create(preference); }
int cublasLtMatmulPreferenceDestroy(lt::Preference preference) { return destroy(preference); }
int cublasLtMatmulPreferenceSetAttribute(lt::Preference preference, int attribute, const void* value,
                                         size_t bytes) {
  return set(preference->attributes, attribute, value, bytes, attribute == lt::max_workspace_bytes);
}

// The algorithm is the alignments that it may count on.
int cublasLtMatmulAlgoGetHeuristic(lt::Handle, lt::Operation, lt::Layout, lt::Layout, lt::Layout, lt::Layout,
                                   lt::Preference preference, int, lt::Heuristic* result, int* count) {
  const auto alignment = [&](int attribute) -> uint64_t {
    return preference->attributes.emplace(attribute, 256).first->second;
  };
  *result = {.algorithm = {alignment(lt::left_alignment), alignment(lt::right_alignment),
                           alignment(lt::out_alignment)},
             .workspace_bytes = 1};
  *count = 1;
  return call([] { refuse_if_named("cublasLtMatmulAlgoGetHeuristic"); });
}

int cublasLtMatmul(lt::Handle, lt::Operation operation, const void* alpha, const void* a, lt::Layout a_layout,
                   const void* b, lt::Layout b_layout, const void* beta, const void*, lt::Layout, void* d,
                   lt::Layout d_layout, const lt::Algorithm* algorithm, void* workspace,
                   size_t workspace_bytes, cu::Stream stream) {
  return call_in_context([&] {
    refuse_if_named("cublasLtMatmul");
    const View left(a, a_layout, operation->attributes[lt::transpose_left] != 0, (*algorithm)[0]);
    const View right(b, b_layout, operation->attributes[lt::transpose_right] != 0, (*algorithm)[1]);
    const View out(d, d_layout, false, (*algorithm)[2]);
    require(left.rows == out.rows && left.columns == right.rows && right.columns == out.columns &&
                left.batches == out.batches && right.batches == out.batches,
            "the matrices do not fit together");
    const auto number = [&](const void* at) {
      return weft::load(static_cast<const std::byte*>(at),
                        out.dtype == weft::float64 ? out.dtype : weft::float32, 0)
          .real;
    };
    require(number(alpha) == 1 && number(beta) == 0, "only a plain product is emulated");
    device_bytes(reinterpret_cast<uintptr_t>(workspace), workspace_bytes);
    const bool has_bias = operation->attributes[lt::epilogue] == lt::add_bias;
    const std::byte* bias =
        has_bias ? device_bytes(operation->attributes[lt::bias_pointer], out.rows * weft::itemsize(out.dtype))
                 : nullptr;
    enqueue(stream, [=] { multiply(left, right, out, bias); });
  });
}

}  // extern "C"
}  // namespace weft_emulator
