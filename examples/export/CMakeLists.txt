# See docs/guide/export.md for the commands.
cmake_minimum_required(VERSION 3.16)
project(export_example LANGUAGES CXX)

set(KERNELS "" CACHE PATH "The folder that `lanewise export kernels.py FOLDER` wrote")
if(NOT EXISTS "${KERNELS}/lw_scale_floats.cmake")
  message(FATAL_ERROR "Run `lanewise export kernels.py FOLDER`, and pass -DKERNELS=FOLDER.")
endif()
include("${KERNELS}/lw_scale_floats.cmake")
include("${KERNELS}/lw_normalize_rows.cmake")

add_executable(example main.cpp)
target_compile_features(example PRIVATE cxx_std_11)
target_link_libraries(example PRIVATE lw_scale_floats lw_normalize_rows)
