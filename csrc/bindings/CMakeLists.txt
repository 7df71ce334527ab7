set(PYBIND11_NOPYTHON ON)  # only its headers are needed
find_package(pybind11 3 CONFIG REQUIRED)

# threadpoolctl recognises the module by this file name.
pyrnn_add_extension("" _pyrnn_core
  arrays.cpp crf.cpp elementwise.cpp mamba.cpp module.cpp ops.cpp program.cpp signals.cpp stack.cpp transcription.cpp)
# In two halves, since each file alone spends most of its time on pybind11's headers.
set_target_properties(_pyrnn_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
target_compile_options(_pyrnn_core PRIVATE -O2)
target_link_libraries(_pyrnn_core PRIVATE pyrnn::core pybind11::headers)
