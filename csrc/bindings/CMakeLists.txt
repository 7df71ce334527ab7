set(PYBIND11_NOPYTHON ON)  # only its headers are needed
find_package(pybind11 3 CONFIG REQUIRED)

# threadpoolctl recognises the module by this file name.
pyrnn_add_extension("" _pyrnn_core
  arrays.cpp crf.cpp elementwise.cpp mamba.cpp module.cpp ops.cpp program.cpp signals.cpp stack.cpp transcription.cpp)
target_compile_options(_pyrnn_core PRIVATE -O2)
target_link_libraries(_pyrnn_core PRIVATE pyrnn::core pybind11::headers)
