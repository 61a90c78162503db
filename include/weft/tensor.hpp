#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "weft/device.hpp"
#include "weft/dtype.hpp"
#include "weft/error.hpp"
#include "weft/methods.hpp"

namespace weft {

namespace detail {
struct TensorState;
struct VariableState;
}  // namespace detail

class Index;
class IndexedUpdate;

/// An immutable array on a device. Copies are cheap and share the elements.
class Tensor : public ArrayMethods<Tensor> {
 public:
  /// No tensor: anything but `defined()` and assignment raises an error.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const detail::TensorState> state) : state_(std::move(state)) {}

  bool defined() const { return state_ != nullptr; }
  const Shape& shape() const;
  int64_t ndim() const { return static_cast<int64_t>(shape().size()); }
  /// The number of elements.
  int64_t size() const;
  DType dtype() const;
  Device device() const;

  /// The same values, placed on `device`.
  Tensor to(Device device) const;

  /// The only element, converted to T. Waits for the device.
  template <class T>
  T item() const {
    T value{};
    read(&value, detail::dtype_of<T>(), true);
    return value;
  }

  /// The elements in row-major order, converted to T. Waits for the device.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(size());
    read(values.data(), detail::dtype_of<T>(), false);
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// NumPy's indexing: `x(i, slice(a, b), all)`. Defined in weft/indexing.hpp.
  template <class... Indices>
  Tensor operator()(const Indices&... indices) const;

  /// `x.at(i).set(v)` and `x.at(i).add(v)` give changed copies. Defined in weft/indexing.hpp.
  template <class... Indices>
  IndexedUpdate at(const Indices&... indices) const;

  /// For weft's own use.
  const detail::TensorState& state() const;

 private:
  friend struct detail::VariableState;
  void read(void* destination, DType dtype, bool single) const;

  std::shared_ptr<const detail::TensorState> state_;
};

using Tensors = std::vector<Tensor>;
using TensorDict = std::map<std::string, Tensor>;

/// A mutable slot that holds a tensor. A copy is the same Variable.
class Variable : public ArrayMethods<Variable> {
 public:
  explicit Variable(const Tensor& value);
  explicit Variable(std::shared_ptr<detail::VariableState> state) : state_(std::move(state)) {}
  Variable(const Variable& other);
  Variable(Variable&& other) = default;
  Variable& operator=(const Variable& other) = default;
  Variable& operator=(Variable&& other) = default;
  ~Variable() = default;

  /// The current value; later assignments do not change it.
  Tensor value() const;
  operator Tensor() const { return value(); }

  /// Replaces the value by one of the same shape, type and device.
  void assign(const Tensor& value) const;

  const Shape& shape() const;
  int64_t ndim() const { return static_cast<int64_t>(shape().size()); }
  int64_t size() const;
  DType dtype() const;
  Device device() const;

  /// Whether both handles name one Variable.
  bool is(const Variable& other) const { return state_ == other.state_; }

  /// For weft's own use.
  detail::VariableState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::VariableState> state_;
};

/// A plain number. It has a kind but no width, so it never widens a tensor.
class Scalar {
 public:
  template <class T>
    requires(std::is_arithmetic_v<T> && !std::is_same_v<T, double>)
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(std::is_floating_point_v<T> ? 0 : static_cast<int64_t>(value)),
        dtype_(std::is_same_v<T, bool>                                    ? bool_
               : std::is_floating_point_v<T>                              ? float32
               : std::is_unsigned_v<T> && static_cast<int64_t>(value) < 0 ? uint64
                                                                          : int64) {}
  template <class T>
    requires std::is_same_v<std::remove_cvref_t<T>, double>
  constexpr Scalar(T&& value)  // NOLINT(bugprone-forwarding-reference-overload): it only takes doubles
      : real_(value), integer_(0), dtype_(float32), is_double_variable_(std::is_lvalue_reference_v<T>) {}

  template <detail::ComplexNumber T>
  constexpr Scalar(const T& value)
      : real_(value.real()), imag_(value.imag()), integer_(0), dtype_(complex64) {}

  /// The type that it takes when nothing else decides: bool, int64 (uint64 past its range), or the real or
  /// complex type of the default width.
  constexpr DType dtype() const {
    if (dtype_ == complex64) return default_dtype() == float32 ? complex64 : complex128;
    return dtype_ == float32 ? default_dtype() : dtype_;
  }
  constexpr double real() const { return real_; }
  constexpr double imag() const { return imag_; }
  /// The exact value of a bool or an integer; of a uint64, its bits.
  constexpr int64_t integer() const { return integer_; }

  /// For weft's own use.
  constexpr bool is_double_variable() const { return is_double_variable_; }

 private:
  double real_;
  double imag_ = 0;
  int64_t integer_;
  DType dtype_;
  bool is_double_variable_ = false;
};

/// An argument that may be a tensor, a Variable or a number.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(const Variable& variable) : tensor_(variable.value()) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
    requires(std::is_arithmetic_v<T> || detail::ComplexNumber<T>)
  Operand(T value) : scalar_(value) {}

  bool is_scalar() const { return scalar_.has_value(); }
  Scalar scalar() const { return scalar_.value_or(0); }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  std::optional<Scalar> scalar_;
};

/// The values as NumPy would show them, long axes shortened. Waits for the device.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace weft
