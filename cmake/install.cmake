# The libraries, their headers, and the files behind find_package(weft) and pkg-config.
include(CMakePackageConfigHelpers)

set(weft_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
get_target_property(weft_library_type weft TYPE)
configure_package_config_file(cmake/weftConfig.cmake.in weftConfig.cmake INSTALL_DESTINATION ${weft_package_dir})
write_basic_package_version_file(weftConfigVersion.cmake COMPATIBILITY SameMinorVersion)

# Its paths start from its own place, so the installation can be moved.
file(RELATIVE_PATH weft_pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" weft_pc_to_prefix ${weft_pc_to_prefix})
file(RELATIVE_PATH weft_pc_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/weft.pc.in weft.pc @ONLY)
if(NOT SKBUILD)  # a wheel cannot hold the links that go with a version
  set_target_properties(weft PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(TARGETS weft weft_c EXPORT weftTargets)
install(DIRECTORY include/weft TYPE INCLUDE)
install(EXPORT weftTargets NAMESPACE weft:: DESTINATION ${weft_package_dir})
install(FILES ${PROJECT_BINARY_DIR}/weftConfig.cmake ${PROJECT_BINARY_DIR}/weftConfigVersion.cmake
              cmake/Findturbojpeg.cmake cmake/Finduchardet.cmake cmake/Findutf8proc.cmake cmake/plain_library.cmake
        DESTINATION ${weft_package_dir})
