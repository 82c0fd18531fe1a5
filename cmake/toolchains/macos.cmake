# macOS on Arm, with the Clang, libc++ and linker of the Zig that `make macos` fetches. The libraries come from
# CMAKE_FIND_ROOT_PATH.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
cmake_path(SET FERRULE_ZIG_FOLDER NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/zig/ziglang)

# CMake and the libraries' own scripts want each tool to be one word.
function(ferrule_zig_tool variable command)
  set(tool ${FERRULE_ZIG_FOLDER}/zig-${command})
  if(NOT EXISTS ${tool})
    list(JOIN ARGN " " options)
    file(WRITE ${tool} "#!/bin/sh\nexec '${FERRULE_ZIG_FOLDER}/zig' ${command} ${options} \"$@\"\n")
    file(CHMOD ${tool} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endif()
  set(${variable} ${tool} CACHE FILEPATH "")
endfunction()
# With TARGET_OS_MAC, zlib and libpng take the system for the classic Mac OS.
ferrule_zig_tool(CMAKE_C_COMPILER cc -target aarch64-macos.13.3 -g0 -fno-define-target-os-macros)
# Zig turns UBSan on for each file that is not optimised.
ferrule_zig_tool(CMAKE_CXX_COMPILER c++ -target aarch64-macos.13.3 -g0 -fno-sanitize=undefined)
ferrule_zig_tool(CMAKE_AR ar)
ferrule_zig_tool(CMAKE_RANLIB ranlib)

# CMake looks for it at once, but would run it only to install.
set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
