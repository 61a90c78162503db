# The library, its headers and the files behind find_package(weft).
include(CMakePackageConfigHelpers)

set(weft_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
get_target_property(weft_library_type weft TYPE)
configure_package_config_file(cmake/weftConfig.cmake.in weftConfig.cmake INSTALL_DESTINATION ${weft_package_dir})
write_basic_package_version_file(weftConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS weft EXPORT weftTargets)
install(DIRECTORY include/weft TYPE INCLUDE)
install(EXPORT weftTargets NAMESPACE weft:: DESTINATION ${weft_package_dir})
install(FILES ${PROJECT_BINARY_DIR}/weftConfig.cmake ${PROJECT_BINARY_DIR}/weftConfigVersion.cmake
              cmake/Findturbojpeg.cmake cmake/Finduchardet.cmake cmake/Findutf8proc.cmake cmake/plain_library.cmake
        DESTINATION ${weft_package_dir})
