find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)  # scripts/check fetches it if it is not installed

set(suites activations bptt cells cores crf ctc dropout elementwise losses mamba memory narrow ops optimizer pool
  product program signals stream threads)
list(TRANSFORM suites REPLACE "(.+)" "test_\\1.cpp" OUTPUT_VARIABLE sources)
add_executable(pyrnn_tests main.cpp network.cpp ${sources})
target_link_libraries(pyrnn_tests PRIVATE pyrnn::core)
target_include_directories(pyrnn_tests SYSTEM PRIVATE ${DOCTEST_INCLUDE_DIR})
target_compile_definitions(pyrnn_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)  # they also compile faster
if(PYRNN_SANITIZE MATCHES address)
  set_source_files_properties(test_memory.cpp PROPERTIES COMPILE_DEFINITIONS PYRNN_ADDRESS_SANITIZER)
endif()

# GCC takes the test's own operator new, which counts allocations, for the standard one.
set_source_files_properties(test_stream.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-mismatched-new-delete>)

# AVX-512's vector width and tiles without its instructions, so that every CPU tests them.
pyrnn_add_kernels(pyrnn_tests wide 64)
pyrnn_add_kernels(pyrnn_tests wide_bf16 64 -DPYRNN_DOT=Bfloat16Pairs)
pyrnn_add_kernels(pyrnn_tests wide_vnni 64 -DPYRNN_DOT=OffsetByteQuads)

function(add_cases name)
  add_test(NAME ${name} COMMAND pyrnn_tests ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

# This case stands apart because neither qemu nor the thread sanitizer can start threads after a fork.
add_cases(fork --test-case=*forked*)
foreach(suite IN LISTS suites)
  add_cases(${suite} --source-file=*test_${suite}.cpp --test-case-exclude=*forked*)
endforeach()
