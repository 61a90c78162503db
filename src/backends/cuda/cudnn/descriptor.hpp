// cuDNN describes everything with one kind of object, whose attributes are set and which is then finalised.
#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "backends/cuda/cudnn/api.hpp"

namespace weft::cuda::dnn {

template <class T>
constexpr AttributeType attribute_type() {
  if (std::is_same_v<T, Handle>) return type_handle;
  if (std::is_same_v<T, DataType>) return type_data_type;
  if (std::is_same_v<T, bool>) return type_boolean;
  if (std::is_same_v<T, float>) return type_float;
  if (std::is_same_v<T, double>) return type_double;
  if (std::is_same_v<T, void*>) return type_void_ptr;
  if (std::is_same_v<T, ConvolutionMode>) return type_convolution_mode;
  if (std::is_same_v<T, Heuristics>) return type_heur_mode;
  if (std::is_same_v<T, Knob>) return type_knob_type;
  if (std::is_same_v<T, Nans>) return type_nan_propogation;
  if (std::is_same_v<T, NumericalNote>) return type_numerical_note;
  if (std::is_same_v<T, Pointwise>) return type_pointwise_mode;
  if (std::is_same_v<T, Reduction>) return type_reduction_operator_type;
  if (std::is_same_v<T, Behavior>) return type_behavior_note;
  if (std::is_same_v<T, char>) return type_char;
  static_assert(!std::is_same_v<T, int>, "cuDNN's integers have 64 bits");
  return type_int64;
}

/// A shared reference, which keeps alive the descriptors that it was given. Failures raise DeviceError.
class Descriptor {
 public:
  Descriptor(const Cudnn& library, Kind kind);

  RawDescriptor raw() const { return state_->raw; }

  template <class T>
  Descriptor& set(Attribute attribute, const T& value) {
    state_->library.set(raw(), attribute, attribute_type<T>(), 1, static_cast<const void*>(&value));
    return *this;
  }
  template <class T>
  Descriptor& set(Attribute attribute, const std::vector<T>& values) {
    state_->library.set(raw(), attribute, attribute_type<T>(), std::ssize(values),
                        static_cast<const void*>(values.data()));
    return *this;
  }
  Descriptor& set(Attribute attribute, const Descriptor& part) { return set(attribute, std::vector{part}); }
  Descriptor& set(Attribute attribute, const std::vector<Descriptor>& parts);
  Descriptor finalized() const;

  template <class T>
  T get(Attribute attribute) const {
    T value{};
    int64_t count = 0;
    state_->library.get(raw(), attribute, attribute_type<T>(), 1, &count, &value);
    return value;
  }
  template <class T>
  std::vector<T> get_all(Attribute attribute) const {
    int64_t count = 0;
    state_->library.get(raw(), attribute, attribute_type<T>(), 0, &count, nullptr);
    std::vector<T> values(count);
    if (count > 0) state_->library.get(raw(), attribute, attribute_type<T>(), count, &count, values.data());
    values.resize(count);
    return values;
  }
  std::vector<Descriptor> get_parts(Attribute attribute, Kind kind, int64_t most) const;

 private:
  struct State {
    explicit State(const Cudnn& owner) : library(owner) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
      if (raw != nullptr) library.destroy_descriptor.status(raw);
    }

    const Cudnn& library;
    RawDescriptor raw = nullptr;
    std::vector<Descriptor> parts;
  };

  std::shared_ptr<State> state_;
};

}  // namespace weft::cuda::dnn
