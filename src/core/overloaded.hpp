#pragma once

namespace weft {

/// Lambdas as one visitor of a variant. A kind that none of them takes does not compile.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace weft
