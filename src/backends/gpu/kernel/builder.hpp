// Appends statements to a kernel.
//
//   b.loop(b.size(n), 0, [&](const Value& i) { b.store(y, i, {b.let(b.element(x, i) * 2)}); });
#pragma once

#include <functional>
#include <map>
#include <source_location>

#include "backends/gpu/kernel/kernel.hpp"

namespace weft::gpu {

class KernelBuilder {
 public:
  using Body = std::function<void()>;

  explicit KernelBuilder(Kernel& kernel) : kernel_(kernel), open_(&kernel.body) {}

  Kernel& kernel() const { return kernel_; }
  bool sizes_as_arguments() const { return kernel_.sizes_as_arguments; }

  /// A size, stride or offset.
  Value size(int64_t value, std::source_location where = std::source_location::current());
  Value constant(Number value, DType dtype);

  /// These define a variable, and convert the value to its type.
  Value let(const Value& value);
  Value let(Scalar type, const Value& value);
  Value index(const Value& value) { return let(Scalar::index, value); }
  Value variable(Scalar type, const Value& value, std::string_view hint, Define::Use use = Define::changing);
  /// It holds zeros.
  Value pack_variable(PackType type, std::string_view hint);
  void assign(const Value& variable, const Value& value) { add({Assign{variable, value}}); }

  void add(Statement statement) { open_->push_back(std::move(statement)); }
  void barrier(Barrier scope = Barrier::block) { add({scope}); }
  /// What `body` adds, apart from the kernel.
  Statements capture(const Body& body);
  void scope(const Body& body) { add({If{truth(true), capture(body)}}); }
  /// Adds the body as it is if the condition is always true.
  void when(const Value& condition, const Body& body, const Body& otherwise = {});
  void loop(const Value& count, int unroll, const std::function<void(const Value&)>& body,
            Scalar type = Scalar::index);

  Buffer operand(int number) const;
  Buffer shared(std::string_view hint, DType dtype, int64_t offset, int64_t bytes);

  static Value load_pack(const Buffer& from, const Value& address, int width);
  static Value element(const Buffer& from, const Value& address) {
    return unpack(load_pack(from, address, 1), 0);
  }
  static Value address_of(const Buffer& in, const Value& address);
  /// These move neighbouring values, in the widest packs that the buffer's alignment allows. Their number is
  /// a power of two that divides the address. Where the condition fails, a load gives zeros.
  Values load(const Buffer& from, const Value& address, int count, const Value& condition = truth(true));
  void store(const Buffer& to, const Value& address, const Values& values,
             const Value& condition = truth(true));

  /// Guarded buffers are written only while this holds.
  void set_guard(Value sound) { sound_ = std::move(sound); }
  const Value& guard() const { return sound_; }

 private:
  Value define(Expression variable, const Value& value, Define::Use use);
  Expression::Variable new_variable(std::string_view hint) { return {hint, kernel_.variables++}; }
  Value as_argument(uint64_t bits, Scalar type, std::source_location where = {});

  Kernel& kernel_;
  Statements* open_;
  Value sound_;
  std::map<std::pair<uint64_t, uint32_t>, int> arguments_;  // by their bits and the line that asks
};

}  // namespace weft::gpu
