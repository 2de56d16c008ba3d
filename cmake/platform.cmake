# What differs between the systems: the folders of sources, the names of binaries, and the linker's options.
if(WIN32)
  set(platform_folders windows)
  set(origin "")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
elseif(APPLE)
  set(platform_folders posix macos)
  set(origin @loader_path)
  set(CMAKE_SHARED_MODULE_SUFFIX .dylib)
  # With modules, Apple's math.h takes a part of float.h, after which libc++'s include guard keeps the rest out.
  add_compile_options(-fno-cxx-modules)
  add_compile_definitions(_REENTRANT)  # This declares lgamma_r.
else()
  set(platform_folders posix linux)
  set(origin $ORIGIN)
  set(is_linux ON)
endif()
set(CMAKE_INSTALL_RPATH ${origin})
if(NDGRAPH_OPENMP)
  list(APPEND platform_folders openmp)
else()
  list(APPEND platform_folders pool)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(is_arm ON)
endif()

# The library stays loaded once it is, and a function that it lacks fails the link or the load, and not a call.
function(keep_loaded target)
  if(is_linux)
    target_link_options(${target} PRIVATE "LINKER:-z,nodelete,-z,now")
  endif()
endfunction()

# Elsewhere hidden visibility is enough, but libstdc++'s templates escape it.
function(export_only_the_c_interface target)
  if(is_linux)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  endif()
endfunction()

# On Windows, a library has the names that MSVC's programs expect: ndgraph.dll and ndgraph.lib.
function(name_natively)
  if(WIN32)
    set_target_properties(${ARGN} PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  endif()
endfunction()
