# The engine: every layer from libnd4j/ to checks/, as one static library.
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
  COMMAND "${FLATC}" --cpp --scoped-enums -o "${generated}/formats/samediff" "${PROJECT_SOURCE_DIR}/formats/samediff/schema.fbs"
  DEPENDS formats/samediff/schema.fbs)

# Protobuf's C runtime, upb, reads a model's weights in place, and needs no other library.
set(onnx_sources "${generated}/formats/onnx/schema.upb.h" "${generated}/formats/onnx/schema.upb_minitable.c")
add_custom_command(OUTPUT ${onnx_sources}
  COMMAND "${PROTOC}" -I "${PROJECT_SOURCE_DIR}" "--upb_out=${generated}" "--upb_minitable_out=${generated}"
    "--plugin=protoc-gen-upb=${PROTOC_UPB}"
    "--plugin=protoc-gen-upb_minitable=${PROTOC_UPB_MINITABLE}" formats/onnx/schema.proto
  DEPENDS formats/onnx/schema.proto)

add_library(ndgraph_headers INTERFACE)
target_include_directories(ndgraph_headers INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_include_directories(ndgraph_headers SYSTEM INTERFACE "${generated}")
target_compile_definitions(ndgraph_headers INTERFACE NDGRAPH_VERSION="${PROJECT_VERSION}"
  NDGRAPH_OPENMP=$<BOOL:${NDGRAPH_OPENMP}> NDGRAPH_ONEDNN=$<BOOL:${NDGRAPH_ONEDNN}>)
target_link_libraries(ndgraph_headers INTERFACE fmt)

# Sanitized kernels take minutes each to compile at -O3.
set(kernel_optimization -O3)
if(NDGRAPH_SANITIZE)
  set(kernel_optimization -O1)
endif()

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS
  libnd4j/*.cpp loops/*.cpp helpers/*.cpp ir/*.cpp ops/*.cpp graph/*.cpp formats/*.cpp checks/*.cpp)
# Modules are built apart, and the other files here are for builds unlike this one.
set(unused_folders linux macos openmp pool posix windows)
list(REMOVE_ITEM unused_folders ${platform_folders})
list(JOIN unused_folders | unused_folders)
set(unused "helpers/[a-z/]+/module/|libnd4j/platform/(${unused_folders})/")
if(is_arm)
  string(APPEND unused "|/x86_[a-z_]+.cpp$")
else()
  string(APPEND unused "|/neon_[a-z_]+.cpp$")
endif()
if(NDGRAPH_OPENMP)
  string(APPEND unused "|/threaded_library.cpp$")
else()
  string(APPEND unused "|/openmp_library.cpp$")
endif()
if(NOT NDGRAPH_ONEDNN)
  string(APPEND unused "|helpers/cpu/onednn/")
endif()
list(FILTER engine_sources EXCLUDE REGEX "${unused}")

set(kernel_sources ${engine_sources})
list(FILTER kernel_sources INCLUDE REGEX "/(loops|helpers)/cpu/.*_kernels.cpp$")
add_library(ndgraph_kernels OBJECT ${kernel_sources})
# These let loops with selects vectorise.
target_compile_options(ndgraph_kernels PRIVATE ${kernel_optimization} -fno-math-errno -fno-trapping-math)
if(is_arm)
  # Apple's baseline has more, but its sources are then the same as those that run on Linux.
  target_compile_definitions(ndgraph_kernels PRIVATE HWY_COMPILE_ONLY_STATIC "HWY_DISABLED_TARGETS=(HWY_ALL_SVE|HWY_NEON_BF16)")
else()
  # This leaves AVX-512, AVX2 and SSE2. The others would add build time and no speed.
  target_compile_definitions(ndgraph_kernels PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
endif()
target_link_libraries(ndgraph_kernels PRIVATE ndgraph_headers)

# A dialect's ops only trace calls to the core, and DL4J's reader only adds nodes. So compiling them for size costs no
# speed, and takes 40% less time. The exceptions have kernels for the host.
file(GLOB_RECURSE dialect_sources formats/dl4j/*.cpp ops/cntk/*.cpp ops/dl4j/*.cpp ops/nd4j/*.cpp ops/onnx/*.cpp ops/systemml/*.cpp)
list(FILTER dialect_sources EXCLUDE REGEX "/(binding|boxes|ctc_decoding|forest|suppression|text|text/.*|tsne|word2vec).cpp$")
add_library(ndgraph_dialects OBJECT ${dialect_sources})
if(NOT NDGRAPH_SANITIZE)
  target_compile_options(ndgraph_dialects PRIVATE -Os)
endif()
target_link_libraries(ndgraph_dialects PRIVATE ndgraph_headers third_party_libraries)
precompile_library_headers(ndgraph_dialects)

list(REMOVE_ITEM engine_sources ${kernel_sources} ${dialect_sources})
add_library(ndgraph_engine STATIC ${engine_sources} "${schema_header}" ${onnx_sources})
target_link_libraries(ndgraph_engine
  PUBLIC ndgraph_headers
  PRIVATE ndgraph_kernels ndgraph_dialects third_party_libraries ${CMAKE_DL_LIBS}
    $<$<BOOL:${NDGRAPH_OPENMP}>:OpenMP::OpenMP_CXX> $<$<BOOL:${NDGRAPH_ONEDNN}>:DNNL::dnnl>)
precompile_library_headers(ndgraph_engine)
