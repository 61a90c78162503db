# The C interface is a library of its own, which exports the functions of weft.h and nothing else. Its version
# is that of the interface, and changes only when a program built for the old one would break.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_c SHARED ${sources})
add_library(weft::c ALIAS weft_c)
weft_compile_by_folder(weft_c)
target_include_directories(weft_c
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(weft_c PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_c PRIVATE weft fmt::fmt)
if(APPLE)
  target_link_options(weft_c PRIVATE "LINKER:-exported_symbol,_weft_*")
else()
  target_link_options(weft_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbols.map")
endif()
set_target_properties(weft_c PROPERTIES
  EXPORT_NAME c
  SOVERSION 1
  VERSION 1.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
