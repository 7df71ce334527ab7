// The parts of the extension module. Each is bound twice, into the submodules float32 and float64.
#pragma once

#include <pybind11/pybind11.h>

namespace pyrnn::bindings {

template <class T>
void bind_stack(pybind11::module_& module);
template <class T>
void bind_ops(pybind11::module_& module);
template <class T>
void bind_crf(pybind11::module_& module);
template <class T>
void bind_elementwise(pybind11::module_& module);
template <class T>
void bind_transcription(pybind11::module_& module);
template <class T>
void bind_mamba(pybind11::module_& module);
template <class T>
void bind_program(pybind11::module_& module);
template <class T>
void bind_signals(pybind11::module_& module);

}  // namespace pyrnn::bindings
