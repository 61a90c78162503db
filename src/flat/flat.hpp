// All that a binding to another language needs beyond the public headers, in terms of their types alone.
// It is the only header of src that python/src includes, so the rest can change without touching the
// bindings.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "weft/data.hpp"
#include "weft/error.hpp"
#include "weft/nn/attention.hpp"
#include "weft/optim.hpp"

namespace weft::detail {
class DoubleTrace;
class TraceWatcher;
enum class Validity : uint8_t;
}  // namespace weft::detail

namespace weft::flat {

// Tensors and numbers (tensors.cpp).

/// Real or complex.
bool is_floating(DType dtype);
bool is_complex(DType dtype);
bool is_integer(DType dtype);
int64_t element_count(const Shape& shape);
/// "(2, 3)".
std::string shape_text(const Shape& shape);
/// Whether it is a stand-in, which has no values.
bool is_traced(const Tensor& x);
/// Whether it was given a device, and so does not follow the other operand.
bool is_placed(const Tensor& x);
/// Whether it comes from plain numbers alone, and so takes the type of what it meets.
bool is_plain_number(const Tensor& x);
/// A plain number in the default type, and any other tensor as it is.
Tensor with_own_type(const Tensor& x);
/// "float32(2, 3)".
std::string type_text(const Tensor& x);
/// Whether the error is about an axis that is out of range.
bool is_about_an_axis(const Error& error);

/// Raise where values that leave weft would lose a derivative: by a read that was asked for, or by a
/// conversion that another library makes by itself.
void check_read(const Tensor& x);
void check_conversion(std::string_view library, const Tensor& x);

/// For a language's blocks, which set this thread's math mode or precision and later put back the one that
/// these return.
std::optional<std::string> exchange_math_mode(const std::optional<std::string>& name);
std::string enter_precision(std::string_view name);
void leave_precision(std::string_view outer);

// Memory that other libraries share (memory.cpp).

/// Another library's array. Its strides count elements.
struct ForeignArray {
  const std::byte* data;
  DType dtype;
  Shape shape, strides;
  Device device;
};
Tensor copy_of(const ForeignArray& array);
/// Shares its memory, which lasts as long as `owner`. A ValueError unless it is dense and aligned.
Tensor borrow(const ForeignArray& array, std::shared_ptr<void> owner);
/// Dense elements in a shared mapping of a file, which lasts as long as `owner`.
Tensor mapped(const std::byte* data, DType dtype, const Shape& shape, std::shared_ptr<void> owner);

/// Where its elements lie on its device, for as long as it lives. An error for a stand-in.
std::byte* address_of(const Tensor& x);
/// The same values in memory that nothing else holds.
Tensor copied(const Tensor& x, Device device);
/// Such a copy on the host, with bfloat16 as float32.
Tensor portable_copy(const Tensor& x);
/// The CUDA stream on which a ForeignArray must be ready.
uintptr_t own_stream(Device card);
/// Makes weft's results ready for another library, on that CUDA stream if one is given. The host waits only
/// if queued work checks an index, since the other library could not raise the error.
void lend(Device device, std::optional<uintptr_t> stream);
/// Call it before lent memory is used again: weft's work then follows what other libraries have queued.
void take_back(Device device) noexcept;

std::vector<std::byte> to_bytes(const Tensor& x);
Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                  std::optional<Device> device);

/// Searches this folder for CUDA's libraries too.
void add_library_folder(std::string folder);
/// Prefers this copy of LAPACK, such as the one that NumPy brings.
void offer_lapack(std::string file);

// Modules (modules.cpp).

using Member = std::variant<nn::Parameter, Variable, nn::Module>;
const nn::Named<Member>& members_of(const nn::Module& module);
/// The caller has ruled out cycles. Unlike `add`, this takes dotted names, for what lists and dicts hold.
void set_members(const nn::Module& module, nn::Named<Member> members);
/// For printing.
void set_kind(const nn::Module& module, std::string kind);
void set_details(const nn::Module& module, std::string details);
/// Of this module alone.
void set_training(const nn::Module& module, bool mode);
/// Makes the functions that have noted a use of the module trace again.
void revise(const nn::Module& module);
/// Also says whether its operations are to be named, by calling it through `in_layer`.
bool note_use(const nn::Module& module);
void in_layer(const nn::Module& module, const std::function<void()>& call);

/// MultiheadAttention, for a module whose output projection the other language holds: see nn/attention.hpp.
void add_projections(const nn::Module& module, const nn::Module& out_proj, int64_t embed_dim,
                     int64_t num_heads, const nn::MultiheadAttentionOptions& options);
std::tuple<Tensor, Tensor> attend(const nn::Module& module, const Tensors& inputs, int64_t num_heads,
                                  double dropout, const nn::AttendOptions& options);

/// TransformerEncoderLayer and Sequential, on members that the other language holds: see nn/composite.hpp.
/// A part is a name, a kind ("attention", "linear", "norm" or "dropout"), and its features in and out.
using EncoderPart = std::tuple<std::string, std::string, int64_t, int64_t>;
std::vector<EncoderPart> encoder_parts(int64_t d_model, int64_t dim_feedforward, bool has_memory);
Tensor encode(const Tensor& src, bool norm_first, bool has_memory,
              const std::function<Tensor(std::string_view name, const Tensor& input)>& apply);
void apply_in_turn(size_t layers, const std::function<void(size_t)>& apply,
                   const std::function<void(size_t)>& blame);
std::string message_in_layer(size_t position, std::string_view kind, std::string_view message);
size_t layer_position(int64_t position, int64_t layers);

// Optimisers (training.cpp).

/// Gives an option's value, which must be of the same kind as `like`.
using OptionReader = std::function<optim::Option(const char* name, const optim::Option& like)>;
/// An optimiser's options, all read but the rate.
template <class Options>
Options read_options(const OptionReader& read);

// Keeping cached traces true to the other language's state (watching.cpp; see tensor/watching.hpp).

/// Whether the state that a trace read is as it was. The traces share it.
class Validity {
 public:
  Validity();
  bool holds() const;
  /// Does nothing once it is abandoned.
  void set(bool holds) const;
  void abandon() const;
  /// Whether a trace still has it.
  bool is_used() const { return state_.use_count() > 1; }

 private:
  friend class Watcher;
  std::shared_ptr<std::atomic<detail::Validity>> state_;
};

/// The traces of one call of a function.
class Tracer {
 public:
  explicit Tracer(std::shared_ptr<detail::DoubleTrace> traces) : traces_(std::move(traces)) {}
  /// Makes the first trace, and then the second.
  void run() const;
  /// Whether both compute the same.
  bool agree() const;
  /// Whether a trace used a tensor that an earlier one had left without values.
  bool met_leftover() const;

 private:
  std::shared_ptr<detail::DoubleTrace> traces_;
};

/// While it lives, this thread's traces of a user's function are made through it.
class Watcher {
 public:
  struct Watched {
    Validity validity;
    std::string cause;                // what changed since the last trace, if anything
    std::vector<double> new_numbers;  // the new values of those numbers that did
  };

  Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  virtual ~Watcher();

  /// Runs the tracer. Raises if no trace can stand for every call.
  virtual Watched watch(const Tracer& tracer) = 0;
  /// Brings each Validity up to date.
  virtual void refresh() = 0;

 private:
  class Adapter;
  std::unique_ptr<Adapter> adapter_;
  detail::TraceWatcher* outer_;
};

/// Around a callback into the other language: takes this thread's watcher away, if it has one, and then
/// refreshes it and gives it back.
detail::TraceWatcher* pause_watcher();
void resume_watcher(detail::TraceWatcher* watcher);

}  // namespace weft::flat
