// Every test program has the compiler check what each pass leaves.
#include <cstdlib>

namespace {

[[maybe_unused]] const int is_set = setenv("WEFT_VERIFY", "1", 0);

}  // namespace
