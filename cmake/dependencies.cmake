# Other projects' code. Most of it is headers alone, which serve every platform. The rest is either installed, or is
# built here from the sources in NDGRAPH_SOURCES and linked statically.
add_library(third_party_headers INTERFACE)
foreach(header boost/container/small_vector.hpp CLI/CLI.hpp dlpack/dlpack.h Eigen/Core flatbuffers/flatbuffers.h
    fmt/format.h hwy/highway.h nlohmann/json.hpp)
  string(REGEX REPLACE "/.*" "_INCLUDE_DIR" variable ${header})
  find_path(${variable} ${header} PATH_SUFFIXES eigen3 REQUIRED)
  target_include_directories(third_party_headers SYSTEM INTERFACE "${${variable}}")
endforeach()
target_compile_definitions(third_party_headers INTERFACE HWY_HEADER_ONLY)

add_library(fmt STATIC cmake/fmt.cpp)
target_link_libraries(fmt PUBLIC third_party_headers)

find_program(FLATC flatc REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_UPB protoc-gen-upb REQUIRED)
find_program(PROTOC_UPB_MINITABLE protoc-gen-upb_minitable REQUIRED)

if(NDGRAPH_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()
if(NDGRAPH_ONEDNN)
  find_package(dnnl CONFIG REQUIRED)
endif()

add_library(third_party_libraries INTERFACE)
if(NOT NDGRAPH_SOURCES)
  find_package(protobuf CONFIG REQUIRED)
  target_link_libraries(third_party_libraries INTERFACE protobuf::libupb)
  foreach(name deflate pcre2-8 utf8proc)
    find_library(${name}_LIBRARY ${name} REQUIRED)
    target_link_libraries(third_party_libraries INTERFACE "${${name}_LIBRARY}")
  endforeach()
  if(NDGRAPH_TESTS)
    find_package(GTest CONFIG REQUIRED)
  endif()
  return()
endif()

set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
foreach(option BUILD_SHARED_LIBS INSTALL_GTEST LIBDEFLATE_BUILD_GZIP LIBDEFLATE_BUILD_SHARED_LIB PCRE2_BUILD_PCRE2GREP
    PCRE2_BUILD_TESTS PCRE2_SHOW_REPORT UTF8PROC_INSTALL)
  set(${option} OFF CACHE BOOL "")
endforeach()
foreach(name libdeflate pcre2 utf8proc)
  add_subdirectory("${NDGRAPH_SOURCES}/${name}" third_party/${name} EXCLUDE_FROM_ALL SYSTEM)
endforeach()
# This release asks for AVX-512 in a way that Clang no longer takes.
target_compile_definitions(libdeflate_static PRIVATE
  LIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_AVX512VNNI LIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_VPCLMULQDQ)
# These two mark their functions for export even in a static library, and Zig's linker for macOS takes no list of exports.
foreach(library libdeflate_static pcre2-8-static)
  target_compile_options(${library} PRIVATE "-Dvisibility(kind)=")
endforeach()
if(NDGRAPH_TESTS)
  add_subdirectory("${NDGRAPH_SOURCES}/googletest" third_party/googletest EXCLUDE_FROM_ALL SYSTEM)
  target_compile_options(gtest PRIVATE -w)
endif()

# These parts of upb read and write messages by generated tables.
set(upb_folders base hash mem message mini_descriptor mini_table wire)
list(TRANSFORM upb_folders REPLACE "(.+)" "${NDGRAPH_SOURCES}/protobuf/upb/\\1/*.c")
file(GLOB_RECURSE upb_sources ${upb_folders})
add_library(upb STATIC ${upb_sources} "${NDGRAPH_SOURCES}/protobuf/utf8_range/utf8_range.c")
target_include_directories(upb PUBLIC "${NDGRAPH_SOURCES}/protobuf" PRIVATE "${NDGRAPH_SOURCES}/protobuf/utf8_range")

target_link_libraries(third_party_libraries INTERFACE libdeflate_static pcre2-8-static upb utf8proc)
