// Compares a hand-written declaration with a library's own. tests/python/test_declarations.py writes the
// rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/library.hpp"

namespace weft::testing {

template <class T>
concept Whole = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T>
concept Sized = requires { sizeof(T); };

/// Whether a function that takes `Theirs` can be given `Ours`. An address may be held in an integer, and
/// MPICH's handles are the low ends of ours.
template <class Ours, class Theirs, bool HasWideHandles>
constexpr bool passes_as() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using Their = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    if constexpr (std::is_void_v<Our> || std::is_void_v<Their>) {
      return true;
    } else if constexpr (!Sized<Our> || !Sized<Their>) {
      return !std::is_scalar_v<Our> && !std::is_scalar_v<Their>;
    } else if constexpr (std::is_class_v<Our> && std::is_class_v<Their>) {
      return sizeof(Our) >= sizeof(Their);
    } else {
      return passes_as<Our, Their, HasWideHandles>();
    }
  } else if constexpr (HasWideHandles && std::is_same_v<Ours, uintptr_t> && std::is_same_v<Theirs, int>) {
    return true;
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): either may be a pointer
    return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class Ours, class Theirs, bool HasWideHandles>
inline constexpr bool same_abi = false;

/// Some return a version, of which an int is enough.
template <class... Ours, Whole Result, class... Theirs, bool HasWideHandles>
  requires(sizeof...(Ours) == sizeof...(Theirs))
inline constexpr bool same_abi<dynamic::Function<Ours...>, Result(Theirs...), HasWideHandles> =
    (passes_as<Ours, Theirs, HasWideHandles>() && ...);

template <class Our, class... Ours, class Their, class... Theirs, bool HasWideHandles>
  requires(sizeof...(Ours) == sizeof...(Theirs))
inline constexpr bool same_abi<Our (*)(Ours...), Their(Theirs...), HasWideHandles> =
    passes_as<Our, Their, HasWideHandles>() && (passes_as<Ours, Theirs, HasWideHandles>() && ...);

template <class Ours, class Theirs, bool HasWideHandles>
inline constexpr bool same_abi<std::optional<Ours>, Theirs, HasWideHandles> =
    same_abi<Ours, Theirs, HasWideHandles>;

}  // namespace weft::testing
