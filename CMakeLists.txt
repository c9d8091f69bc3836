cmake_minimum_required(VERSION 3.22)
project(lanewise LANGUAGES C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# -O3 takes a third longer to build, and kernels are not this compiler's work.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

option(LANEWISE_PYTHON "Build the Python extension" OFF)
option(LANEWISE_TESTS "Build the C++ tests" ON)
option(LANEWISE_UNITY "Compile several files as one unit" ON)
set(LANEWISE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(LANEWISE_SANITIZE)
  add_compile_options(-fsanitize=${LANEWISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${LANEWISE_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Most of a small file's build goes to the standard headers, so compiling files together halves a
# clean build. No unit has two files of one folder, and so of one namespace.
function(build_in_units target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(units 1)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" key)
    list(APPEND folders ${key})
    list(APPEND ${key} "${source}")
    list(LENGTH ${key} count)
    if(count GREATER units)
      set(units ${count})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(unit 0)
  foreach(key IN LISTS folders)
    foreach(source IN LISTS ${key})
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP unit${unit})
      math(EXPR unit "(${unit} + 1) % ${units}")
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LANEWISE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

add_library(lanewise_options INTERFACE)
target_include_directories(lanewise_options INTERFACE src)
# The simulator and the constant folder must round a product before they add to it.
target_compile_options(lanewise_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                                                  -ffp-contract=off)
# GCC takes a source file that a unit includes for a header.
target_compile_options(lanewise_options INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
target_link_libraries(lanewise_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB rt_sources CONFIGURE_DEPENDS src/rt/*.c)
add_library(lanewise_rt STATIC ${rt_sources})
target_compile_definitions(lanewise_rt PRIVATE _GNU_SOURCE)
target_link_libraries(lanewise_rt PUBLIC lanewise_options)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(bindings|interpreter)/[^/]*$")
add_library(lanewise_core STATIC ${core_sources})
target_link_libraries(lanewise_core PUBLIC lanewise_rt)
build_in_units(lanewise_core)
# A vector load of fields that a callee has just stored one by one stalls, and slows a launch.
set(scalar_loads -fno-tree-vectorize -fno-tree-slp-vectorize)
set_source_files_properties(src/calls/kernel_call.cpp src/calls/array_call.cpp
                            PROPERTIES COMPILE_OPTIONS "${scalar_loads}")

if(LANEWISE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp src/interpreter/*.cpp)
  nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
  target_link_libraries(_core PRIVATE lanewise_core)
  target_compile_options(_core PRIVATE ${scalar_loads})
  if(SKBUILD)
    install(TARGETS _core LIBRARY DESTINATION lanewise)
    install(DIRECTORY src/rt DESTINATION lanewise/_export/runtime)
  else()
    set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                           "${PROJECT_SOURCE_DIR}/python/lanewise")
  endif()
endif()

add_subdirectory(tools)

if(LANEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
