# A toolchain file for Zig's distribution of Clang, which has libc++ and each system's headers and link libraries. So the
# same compiler builds for a platform from that platform or from another. libc++ is linked statically, and hidden.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${ZIG_TARGET})
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target ${ZIG_TARGET})
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/zig_rules.cmake")

# Zig adds debugging information unless it is told not to.
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT -g0)
endforeach()
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# Binaries are never rewritten as they are installed, so they need no tool for that.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_NAME_TOOL "${ZIG}" CACHE FILEPATH "")
