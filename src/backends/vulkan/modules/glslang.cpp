// From a compute shader in GLSL to SPIR-V.
#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>

#include <memory>

#include "interface.hpp"

bool weft_translate(const std::string& input, std::string& output) {
  [[maybe_unused]] static const int started = glslang_initialize_process();
  // Only the software float64 is called from outside the text.
  const bool keeps_all = input.find("soft_add") != std::string::npos;
  const int messages = GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT |
                       (keeps_all ? GLSLANG_MSG_KEEP_UNCALLED_BIT : 0);
  const glslang_input_t source{.language = GLSLANG_SOURCE_GLSL,
                               .stage = GLSLANG_STAGE_COMPUTE,
                               .client = GLSLANG_CLIENT_VULKAN,
                               .client_version = GLSLANG_TARGET_VULKAN_1_2,
                               .target_language = GLSLANG_TARGET_SPV,
                               .target_language_version = GLSLANG_TARGET_SPV_1_5,
                               .code = input.c_str(),
                               .default_version = 460,
                               .default_profile = GLSLANG_NO_PROFILE,
                               .messages = static_cast<glslang_messages_t>(messages),
                               .resource = glslang_default_resource()};
  const std::unique_ptr<glslang_shader_t, void (*)(glslang_shader_t*)> shader(glslang_shader_create(&source),
                                                                              glslang_shader_delete);
  if (glslang_shader_preprocess(shader.get(), &source) == 0 ||
      glslang_shader_parse(shader.get(), &source) == 0) {
    output = glslang_shader_get_info_log(shader.get());
    return false;
  }
  const std::unique_ptr<glslang_program_t, void (*)(glslang_program_t*)> program(glslang_program_create(),
                                                                                 glslang_program_delete);
  glslang_program_add_shader(program.get(), shader.get());
  if (glslang_program_link(program.get(), messages) == 0) {
    output = glslang_program_get_info_log(program.get());
    return false;
  }
  glslang_spv_options_t options{.disable_optimizer = true};
  glslang_program_SPIRV_generate_with_options(program.get(), GLSLANG_STAGE_COMPUTE, &options);
  output.assign(reinterpret_cast<const char*>(glslang_program_SPIRV_get_ptr(program.get())),
                4 * glslang_program_SPIRV_get_size(program.get()));
  return true;
}
