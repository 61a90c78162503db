// From SPIR-V to Metal's language, by SPIRV-Cross, as MoltenVK does it.
#include <spirv_cross_c.h>

#include <cstring>
#include <memory>
#include <vector>

#include "interface.hpp"

bool weft_translate(const std::string& input, std::string& output) {
  std::vector<SpvId> words(input.size() / sizeof(SpvId));
  std::memcpy(words.data(), input.data(), input.size());
  spvc_context context = nullptr;
  if (spvc_context_create(&context) != SPVC_SUCCESS) return false;
  const std::unique_ptr<spvc_context_s, void (*)(spvc_context)> owner(context, spvc_context_destroy);
  spvc_parsed_ir parsed = nullptr;
  spvc_compiler compiler = nullptr;
  spvc_compiler_options options = nullptr;
  const char* text = nullptr;
  const bool translated =
      spvc_context_parse_spirv(context, words.data(), words.size(), &parsed) == SPVC_SUCCESS &&
      spvc_context_create_compiler(context, SPVC_BACKEND_MSL, parsed, SPVC_CAPTURE_MODE_TAKE_OWNERSHIP,
                                   &compiler) == SPVC_SUCCESS &&
      spvc_compiler_create_compiler_options(compiler, &options) == SPVC_SUCCESS &&
      spvc_compiler_options_set_uint(options, SPVC_COMPILER_OPTION_MSL_VERSION,
                                     SPVC_MAKE_MSL_VERSION(3, 0, 0)) == SPVC_SUCCESS &&
      spvc_compiler_install_compiler_options(compiler, options) == SPVC_SUCCESS &&
      spvc_compiler_compile(compiler, &text) == SPVC_SUCCESS;
  output = translated ? text : spvc_context_get_last_error_string(context);
  return translated;
}
