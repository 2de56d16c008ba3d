# These replace the commands that CMake would choose for a system's own tools.
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_APPEND "\"${ZIG}\" ar qs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
  if(APPLE)
    set(CMAKE_SHARED_MODULE_CREATE_${language}_FLAGS -shared)
  endif()
endforeach()
