# NOTICES.txt, which goes into everything that is installed or packed: the terms of the code of others that is linked in.

set(notices ${PROJECT_BINARY_DIR}/NOTICES.txt)
set_property(GLOBAL PROPERTY FERRULE_NOTICES [[
ferrule contains the software that is named below, under the terms given for each.
Debian's notices cover whole source packages, with files that ferrule does not contain.

This software is based in part on the work of the Independent JPEG Group.
Where GCC built it, it contains parts of libstdc++ and libgcc, under the GCC Runtime Library Exception.
]])

# The first file that one of the patterns matches, and only up to the text UNTIL.
function(ferrule_add_notice name)
  cmake_parse_arguments(PARSE_ARGV 1 notice "" UNTIL "")
  set(files "")
  foreach(pattern IN LISTS notice_UNPARSED_ARGUMENTS)
    cmake_path(NORMAL_PATH pattern)
    file(GLOB found ${pattern})
    list(APPEND files ${found})
  endforeach()
  if(files)
    list(GET files 0 first)
    file(READ ${first} text)
    if(notice_UNTIL)
      string(FIND "${text}" "${notice_UNTIL}" end)
      string(SUBSTRING "${text}" 0 ${end} text)
    endif()
  else()
    message(STATUS "NOTICES.txt only names ${name}, whose terms this system does not have as a file")
    set(text "The system that built this had no copy of its terms. They come with its source.\n")
  endif()
  string(REPEAT = 80 rule)
  set_property(GLOBAL APPEND_STRING PROPERTY FERRULE_NOTICES "\n${rule}\n${name}\n${rule}\n\n${text}")
endfunction()

function(ferrule_write_notices)
  ferrule_add_notice(ggml ${PROJECT_SOURCE_DIR}/src/ops/quantize/codebooks.license)
  # Debian's notices refer to it by this path.
  ferrule_add_notice(/usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/Apache-2.0)
  get_property(text GLOBAL PROPERTY FERRULE_NOTICES)
  file(WRITE ${notices}.new "${text}")
  file(COPY_FILE ${notices}.new ${notices} ONLY_IF_DIFFERENT)
endfunction()

# Any folder may still add one.
cmake_language(DEFER CALL ferrule_write_notices)
