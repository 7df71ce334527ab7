find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

# threadpoolctl recognises the module by this file name.
pybind11_add_module(_pyrnn_core NO_EXTRAS
  arrays.cpp crf.cpp elementwise.cpp mamba.cpp module.cpp ops.cpp signals.cpp stack.cpp transcription.cpp)
target_compile_options(_pyrnn_core PRIVATE -O2)
target_link_libraries(_pyrnn_core PRIVATE pyrnn::core)
install(TARGETS _pyrnn_core DESTINATION pyrnn)
