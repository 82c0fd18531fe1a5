# ferrule.jar, with its native library inside. It takes only a JDK, so that installing needs neither Maven nor a
# network. pom.xml packs the same files, and runs the tests.

find_package(Java 11 QUIET COMPONENTS Development)
if(Java_FOUND)
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  cmake_path(SET jdk NORMALIZE ${javac}/../../)
  find_path(JNI_INCLUDE_DIR jni.h HINTS ${jdk}/include ENV JAVA_HOME PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT Java_FOUND OR NOT JNI_INCLUDE_DIR)
  message(STATUS "Leaving out ferrule.jar, which needs a JDK, 11 or later. `make java` installs one.")
  return()
endif()

# The names that ferrule.internal.Library gives to the platform.
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
string(REGEX REPLACE "^(x86_64|amd64|AMD64)$" x64 processor ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE arm64 aarch64 processor ${processor})
set(resources ${CMAKE_CURRENT_BINARY_DIR}/resources)
add_custom_command(OUTPUT ${resources}/META-INF/NOTICES.txt DEPENDS ${notices}
                   COMMAND ${CMAKE_COMMAND} -E copy ${notices} ${resources}/META-INF/NOTICES.txt)

file(GLOB native_sources CONFIGURE_DEPENDS src/main/cpp/*.cpp)
add_library(ferrule_jni SHARED ${native_sources} $<TARGET_OBJECTS:ferrule_ort_objects>)
# The few types that depend on the system have the same sizes on all 64-bit ones, so the host's serve every target.
string(TOLOWER ${CMAKE_HOST_SYSTEM_NAME} host)
target_include_directories(ferrule_jni SYSTEM PRIVATE ${JNI_INCLUDE_DIR} ${JNI_INCLUDE_DIR}/${host})
target_link_libraries(ferrule_jni PRIVATE ferrule_engine)
set(native_folder ${resources}/ferrule/native/${system}-${processor})
set_target_properties(ferrule_jni PROPERTIES OUTPUT_NAME ferrule4j LIBRARY_OUTPUT_DIRECTORY ${native_folder})
set_source_files_properties(src/main/cpp/images.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(APPLE)
  target_link_options(ferrule_jni PRIVATE LINKER:-exported_symbols_list,${CMAKE_CURRENT_SOURCE_DIR}/src/main/cpp/exports.txt -s)
elseif(WIN32)
  set_target_properties(ferrule_jni PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${native_folder})
  target_sources(ferrule_jni PRIVATE src/main/cpp/exports.def)
  target_link_options(ferrule_jni PRIVATE -s)
else()
  target_link_options(ferrule_jni PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/main/cpp/exports.map
                      LINKER:-z,defs,--strip-all -static-libstdc++ -static-libgcc)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/main/java/*.java)
set(source_root ${CMAKE_CURRENT_SOURCE_DIR}/src/main/java)
set(manifest ${CMAKE_CURRENT_SOURCE_DIR}/src/main/MANIFEST.MF)
set(jar ${Java_JAR_EXECUTABLE} --create --file)
add_custom_command(
  OUTPUT classes.stamp ferrule-sources.jar ferrule-javadoc.jar
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes javadoc
  COMMAND ${Java_JAVAC_EXECUTABLE} --release 8 -Xlint:-options -encoding UTF-8 -g -d classes ${sources}
  # JDK 17's javadoc fails on the release 8.
  COMMAND ${Java_JAVADOC_EXECUTABLE} --release 11 -encoding UTF-8 -quiet -Xdoclint:all,-missing -d javadoc
          -sourcepath ${source_root} -subpackages ai:ferrule -exclude ferrule.internal
  COMMAND ${jar} ferrule-sources.jar -C ${source_root} .
  COMMAND ${jar} ferrule-javadoc.jar -C javadoc .
  COMMAND ${CMAKE_COMMAND} -E touch classes.stamp
  DEPENDS ${sources}
  COMMENT "Compiling the Java classes"
  VERBATIM)
add_custom_command(
  OUTPUT ferrule.jar
  COMMAND ${jar} ferrule.jar --manifest ${manifest} -C classes . -C ${resources} .
  DEPENDS classes.stamp ferrule_jni ${manifest} ${resources}/META-INF/NOTICES.txt
  VERBATIM)
add_custom_target(ferrule_jar ALL DEPENDS ferrule.jar)

foreach(name ferrule ferrule-sources ferrule-javadoc)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.jar DESTINATION ${CMAKE_INSTALL_DATADIR}/java)
endforeach()
