cmake_minimum_required(VERSION 3.22)
project(pyrnn VERSION 0.1.0 LANGUAGES CXX)

if(MSVC)  # which clang-cl sets too
  message(FATAL_ERROR "pyrnn's kernels need GCC's vector extensions and options, which this compiler lacks. Install "
    "MinGW-w64 GCC 12 or later, put its g++ on the PATH, and build with CMAKE_GENERATOR=Ninja and CXX=g++ set.")
endif()

option(PYRNN_TESTS "Build the C++ tests" OFF)
option(PYRNN_SIMULATE "Let benchmarks/many_cores.py simulate more cores" OFF)
set(PYRNN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Multiply-adds are fused only where the source says so, or results would depend on what the compiler inlined.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off)
if(MINGW)
  # GCC cannot align the stack for AVX on Windows, so no move of a vector may count on that.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  add_link_options(-static)  # so that the wheel needs none of the compiler's DLLs
endif()
if(PYRNN_SANITIZE)
  add_compile_options(-fsanitize=${PYRNN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PYRNN_SANITIZE})
endif()

add_subdirectory(csrc)
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

  # The folder starts with a slash, or is empty for the package's own.
  function(pyrnn_add_extension folder name)
    if(NOT CMAKE_CROSSCOMPILING)  # or the name would have the host's tag
      set(tagged WITH_SOABI)
    endif()
    Python_add_library(${name} MODULE ${tagged} ${ARGN})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
    target_compile_definitions(${name} PRIVATE $<$<BOOL:${MINGW}>:MS_WIN64>)  # Python.h knows that only of MSVC
    install(TARGETS ${name} DESTINATION pyrnn${folder})
  endfunction()

  add_subdirectory(csrc/bindings)
  add_subdirectory(pyrnn)
  if(PYRNN_SIMULATE)
    set_source_files_properties(csrc/runtime/pool.cpp csrc/bindings/module.cpp DIRECTORY csrc csrc/bindings
      PROPERTIES COMPILE_DEFINITIONS PYRNN_SIMULATE)
  endif()
endif()
if(PYRNN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
