find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

function(pyrnn_add_cython folder name)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}${folder}/${name}.pyx)
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${source} ${ARGN} VERBATIM
    COMMAND Python::Interpreter -m cython --cplus -3 ${source} --output-file ${name}.cpp)
  Python_add_library(${name} MODULE WITH_SOABI ${name}.cpp)
  target_compile_options(${name} PRIVATE -O3 -fno-trapping-math -w)
  target_link_libraries(${name} PRIVATE Python::NumPy)
  install(TARGETS ${name} DESTINATION pyrnn${folder})
endfunction()

pyrnn_add_cython("/data" _loops)
pyrnn_add_cython("/data" _spelling)
pyrnn_add_cython("/nn" _batch_loops)
pyrnn_add_cython("/transcription" _frames)
pyrnn_add_cython("/transcription" _paths)
pyrnn_add_cython("" stream stream.pxd)
target_include_directories(stream PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
