include(${CMAKE_CURRENT_LIST_DIR}/plain_library.cmake)
weft_find_plain_library(utf8proc utf8proc.h)
