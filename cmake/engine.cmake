# The engine: every layer from libnd4j/ to checks/, as one static library.
find_package(dnnl CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(flatbuffers CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(BOOST_INCLUDE_DIR boost/container/small_vector.hpp REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

set(generated "${PROJECT_BINARY_DIR}/generated")

# Sets `variable` to the text of some files, and configures again when one changes.
function(read_sources variable)
  set(joined "")
  foreach(file IN LISTS ARGN)
    file(READ "${file}" text)
    string(APPEND joined "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()
read_sources(SCALAR_SOURCE loops/scalar_types.h loops/scalar_math.h
  loops/cuda/approximations.cuh loops/cuda/conversions.cuh loops/cuda/dependent_launch.cuh)
read_sources(SPECIAL_AND_RANDOM_SOURCE loops/scalar_special.h loops/scalar_random.h)
read_sources(FORMULA_KERNEL_SOURCE loops/cuda/formula_kernel.cuh)
configure_file(loops/cuda/embedded_sources.h.in "${generated}/loops/cuda/embedded_sources.h" @ONLY)
file(GLOB_RECURSE helper_kernels CONFIGURE_DEPENDS helpers/cuda/*.cuh)
foreach(file IN LISTS helper_kernels)
  cmake_path(GET file STEM name)
  read_sources(text "${file}")
  string(APPEND HELPER_KERNEL_SOURCES "inline constexpr std::string_view ${name} = R\"source(${text})source\";\n")
endforeach()
configure_file(helpers/cuda/kernel_sources.h.in "${generated}/helpers/cuda/kernel_sources.h" @ONLY)

set(schema_header "${generated}/formats/samediff/schema_generated.h")
add_custom_command(OUTPUT "${schema_header}"
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o "${generated}/formats/samediff" "${PROJECT_SOURCE_DIR}/formats/samediff/schema.fbs"
  DEPENDS formats/samediff/schema.fbs)

# Protobuf's C runtime, upb, reads a model's weights in place, and needs no other library.
set(onnx_sources "${generated}/formats/onnx/schema.upb.h" "${generated}/formats/onnx/schema.upb_minitable.c")
add_custom_command(OUTPUT ${onnx_sources}
  COMMAND protobuf::protoc -I "${PROJECT_SOURCE_DIR}" "--upb_out=${generated}" "--upb_minitable_out=${generated}"
    "--plugin=protoc-gen-upb=$<TARGET_FILE:protobuf::protoc-gen-upb>"
    "--plugin=protoc-gen-upb_minitable=$<TARGET_FILE:protobuf::protoc-gen-upb_minitable>" formats/onnx/schema.proto
  DEPENDS formats/onnx/schema.proto)

add_library(ndgraph_headers INTERFACE)
target_include_directories(ndgraph_headers INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_include_directories(ndgraph_headers SYSTEM INTERFACE "${generated}" "${BOOST_INCLUDE_DIR}")
target_compile_definitions(ndgraph_headers INTERFACE NDGRAPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(ndgraph_headers INTERFACE fmt::fmt)

# Sanitized kernels take minutes each to compile at -O3.
set(kernel_optimization -O3)
if(NDGRAPH_SANITIZE)
  set(kernel_optimization -O1)
endif()

# No contraction, so that every instruction set and CUDA round alike. The rest let loops with selects vectorise.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS loops/cpu/*_kernels.cpp helpers/cpu/*_kernels.cpp)
add_library(ndgraph_kernels OBJECT ${kernel_sources})
target_compile_options(ndgraph_kernels PRIVATE ${kernel_optimization}
  -ffp-contract=off -fno-math-errno -fno-trapping-math)
# This leaves AVX-512, AVX2, NEON and the baseline. The others would add build time and no speed.
target_compile_definitions(ndgraph_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_NEON_BF16)")
target_link_libraries(ndgraph_kernels PRIVATE ndgraph_headers hwy::hwy)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS
  libnd4j/*.cpp loops/*.cpp helpers/*.cpp ir/*.cpp ops/*.cpp graph/*.cpp formats/*.cpp checks/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "helpers/[a-z/]+/module/")

# A dialect's ops only trace calls to the core, and DL4J's reader only adds nodes. So compiling them for size costs no
# speed, and takes 40% less time. The exceptions have kernels for the host.
file(GLOB_RECURSE dialect_sources formats/dl4j/*.cpp ops/cntk/*.cpp ops/dl4j/*.cpp ops/nd4j/*.cpp ops/onnx/*.cpp ops/systemml/*.cpp)
list(FILTER dialect_sources EXCLUDE REGEX "/(binding|boxes|ctc_decoding|forest|suppression|text|text/.*|tsne|word2vec).cpp$")
add_library(ndgraph_dialects OBJECT ${dialect_sources})
if(NOT NDGRAPH_SANITIZE)
  target_compile_options(ndgraph_dialects PRIVATE -Os)
endif()
target_link_libraries(ndgraph_dialects PRIVATE ndgraph_headers nlohmann_json::nlohmann_json)
precompile_library_headers(ndgraph_dialects)

list(REMOVE_ITEM engine_sources ${kernel_sources} ${dialect_sources})
add_library(ndgraph_engine STATIC ${engine_sources} "${schema_header}" ${onnx_sources})
target_link_libraries(ndgraph_engine
  PUBLIC ndgraph_headers flatbuffers::flatbuffers
  PRIVATE ndgraph_kernels ndgraph_dialects DNNL::dnnl hwy::hwy miniz::miniz nlohmann_json::nlohmann_json protobuf::libupb OpenMP::OpenMP_CXX
    Eigen3::Eigen "${PCRE2_LIBRARY}" "${UTF8PROC_LIBRARY}" ${CMAKE_DL_LIBS})
target_include_directories(ndgraph_engine SYSTEM PRIVATE "${PCRE2_INCLUDE_DIR}" "${UTF8PROC_INCLUDE_DIR}")
precompile_library_headers(ndgraph_engine)
