// How far results may stray for the sake of speed.
#pragma once

namespace weft {

/// `standard`, which Python and messages call "default", keeps float32 accuracy. `fast` allows TF32,
/// approximate functions and sums in any order. `pedantic` keeps denormals and a fixed choice of kernels.
enum class MathMode { pedantic, standard, fast };

}  // namespace weft
