# Precompiles the libraries' headers that nearly every file of a target includes, and any others that are named. That
# saves about a quarter of a clean build. Our own headers stay out, so a change to one rebuilds only its users.
function(precompile_library_headers target)
  set(headers algorithm atomic cmath filesystem functional map memory mutex numeric optional ranges set span string
    unordered_map variant vector boost/container/small_vector.hpp fmt/ranges.h ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # Without this, ccache cannot cache what GCC compiles against a precompiled header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)
endfunction()
