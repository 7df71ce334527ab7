find_package(Threads REQUIRED)

add_library(pyrnn_core STATIC
  engine/architecture.cpp engine/backward.cpp engine/forward.cpp engine/linear.cpp engine/pack.cpp engine/packed.cpp
  engine/schedule.cpp engine/stack_backward.cpp engine/stack_forward.cpp engine/step.cpp engine/stream.cpp
  ops/muon.cpp ops/optimizer.cpp
  runtime/cores.cpp runtime/cpu.cpp runtime/memory.cpp runtime/pool.cpp)
add_library(pyrnn::core ALIAS pyrnn_core)
target_compile_features(pyrnn_core PUBLIC cxx_std_20)
target_include_directories(pyrnn_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
  $<INSTALL_INTERFACE:include/pyrnn>)
target_link_libraries(pyrnn_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# Compiles the kernels for one instruction set, in a namespace of that name, and adds them to a target.
# With -DPYRNN_DOT among the flags, they are the narrow kernels for that dot product.
function(pyrnn_add_kernels target name vector_bytes)
  set(source instruction_set.cpp)
  if(ARGN MATCHES PYRNN_DOT)
    set(source narrow.cpp)
  endif()
  add_library(pyrnn_${name} OBJECT ${PROJECT_SOURCE_DIR}/csrc/kernels/${source})
  target_include_directories(pyrnn_${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
  target_compile_definitions(pyrnn_${name} PRIVATE
    PYRNN_ISA=${name} PYRNN_ISA_NAME="${name}" PYRNN_VECTOR_BYTES=${vector_bytes})
  target_compile_options(pyrnn_${name} PRIVATE -fno-math-errno ${ARGN})
  if(PYRNN_SANITIZE MATCHES address)  # tracking the scope of every inlined vector is slow to compile and to run
    target_compile_options(pyrnn_${name} PRIVATE -fno-sanitize-address-use-after-scope)
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:pyrnn_${name}>)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PYRNN_ON_X86)
check_cxx_symbol_exists(__aarch64__ "" PYRNN_ON_ARM)
pyrnn_add_kernels(pyrnn_core baseline 16)
if(PYRNN_ON_X86)
  set(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # GCC 12 warns about its own AVX-512 header
  if(PYRNN_SANITIZE)  # instrumenting takes a minute, which is wasted on kernels that this CPU cannot run
    include(CheckCXXSourceRuns)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512f"); }]] PYRNN_RUNS_AVX512)
    list(APPEND avx512 $<$<NOT:$<BOOL:${PYRNN_RUNS_AVX512}>>:-fno-sanitize=all>)
  endif()
  pyrnn_add_kernels(pyrnn_core avx2 32 -mavx2 -mfma)
  pyrnn_add_kernels(pyrnn_core avx2_int8 32 -mavx2 -mfma -DPYRNN_DOT=ShortPairs)
  pyrnn_add_kernels(pyrnn_core avx2_vnni 32 -mavx2 -mfma -mavxvnni -DPYRNN_DOT=OffsetByteQuads)
  pyrnn_add_kernels(pyrnn_core avx512 64 ${avx512})
  pyrnn_add_kernels(pyrnn_core avx512_int8 64 ${avx512} -DPYRNN_DOT=ShortPairs)
  pyrnn_add_kernels(pyrnn_core avx512_vnni 64 ${avx512} -mavx512vnni -DPYRNN_DOT=OffsetByteQuads)
  pyrnn_add_kernels(pyrnn_core avx512_bf16 64 ${avx512} -mavx512bf16 -DPYRNN_DOT=Bfloat16Pairs)
elseif(PYRNN_ON_ARM)
  pyrnn_add_kernels(pyrnn_core neon 16 -DPYRNN_NEON)
  pyrnn_add_kernels(pyrnn_core neon_dotprod 16 -DPYRNN_NEON -march=armv8.2-a+dotprod -DPYRNN_DOT=ByteQuads)
  pyrnn_add_kernels(pyrnn_core neon_bf16 16 -DPYRNN_NEON -march=armv8.2-a+bf16 -DPYRNN_DOT=Bfloat16Pairs)
endif()

if(NOT SKBUILD)  # for C++ programs: find_package(pyrnn), then link pyrnn::core
  set_target_properties(pyrnn_core PROPERTIES EXPORT_NAME core)
  install(TARGETS pyrnn_core EXPORT pyrnn_targets)
  install(EXPORT pyrnn_targets NAMESPACE pyrnn:: FILE pyrnnTargets.cmake DESTINATION lib/cmake/pyrnn)
  install(FILES pyrnnConfig.cmake DESTINATION lib/cmake/pyrnn)
  install(DIRECTORY common cells engine kernels ops program runtime DESTINATION include/pyrnn FILES_MATCHING PATTERN *.hpp)
endif()
