// The one way in which tensors are computed. An operation runs at once or joins the current trace, and is
// noted on the tapes of the gradients being taken.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "ir/builder.hpp"
#include "tensor/state.hpp"

namespace weft::detail {

/// Where an operation on these tensors runs; an error that names `function` if they are placed apart.
/// With no tensors, the default device.
Placement common_placement(std::string_view function, std::span<const Tensor> tensors);

/// Inputs that are not placed are copied to `placement.device` as needed.
Tensors apply(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
              bool weak = false);

/// The same values with another placement. Gradients pass through.
Tensor moved(const Tensor& tensor, Placement placement);

/// The same elements in a shape of equal size.
Tensor with_shape(const Tensor& tensor, const Shape& shape);

/// The same bytes in a type with the same stored one, such as complex numbers as pairs of real ones.
Tensor reinterpreted(const Tensor& tensor, const Type& type);

/// The elements in that type. The result is not weak.
Tensor converted(const Tensor& tensor, DType dtype);

/// A tensor that is not weak: a weak one takes the default floating type.
Tensor strengthened(const Tensor& tensor);
/// A float64 tensor as a plain number.
Tensor weakened(const Tensor& tensor);
/// Whether a result of this type is weak, because all of the floating inputs are.
bool stays_weak(DType result, std::span<const Tensor> inputs);
/// A transformation's results. Weak ones become float64 if one of them or of `arguments` has that type.
/// Otherwise scalars stay weak, and arrays take the default type.
Tensors with_widths(Tensors results, const Tensors& arguments);

/// Every element is `value`.
Tensor filled(const Type& type, double value, Placement placement);

/// Applies each node in turn. An output that is no_value gives an undefined Tensor.
Tensors replay(const ir::Graph& graph, std::span<const Tensor> inputs, Placement placement);

/// A Builder whose sources are tensors.
///
///   TensorNest nest("matvec");
///   const Expr i = nest.loop(m), k = nest.loop(n);
///   return nest.run({i}, nest.reduce(Op::add, {k}, nest.at(a, {i, k}) * nest.at(v, {k})), {a.dtype(), {m}});
class TensorNest : public ir::Builder {
 public:
  /// `function` is the user's call, for messages.
  explicit TensorNest(std::string_view function) : function_(function) {}

  ir::Expr at(const Tensor& tensor, const ir::Exprs& subscripts, const ir::ReadOptions& options = {});
  /// Reads with NumPy's broadcasting, given the indices of the broadcast shape.
  ir::Expr broadcast_at(const Tensor& tensor, const ir::Exprs& indices);

  /// Casts `result` to the type and stores it over `domain`. By default the placement is that of the
  /// tensors that were read.
  Tensor run(const ir::Exprs& domain, ir::Expr result, const Type& type,
             std::optional<Placement> placement = {});
  /// The same for several results of one type. They must come from a reduction with a rule, since a nest is
  /// otherwise differentiated for one output.
  Tensors run_all(const ir::Exprs& domain, ir::Exprs results, const Type& type,
                  std::optional<Placement> placement = {});
  /// The tensors that a node from `finish` reads.
  Tensors inputs_of(const ir::Node& node) const;

 private:
  std::string_view function_;
  Tensors tensors_;
};

}  // namespace weft::detail
