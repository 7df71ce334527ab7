// Runs the core without the GIL. Nothing else in the bindings lets go of it or takes it.
#pragma once

#include <pybind11/pybind11.h>

#include "runtime/interrupt.hpp"
#include "runtime/memory.hpp"

namespace pyrnn::bindings {

class ReleasedGil {
 public:
  ReleasedGil() {
    prepare_to_throw();
    state_ = PyEval_SaveThread();
  }
  ~ReleasedGil() { PyEval_RestoreThread(state_); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Runs the handlers of pending signals, and says whether one raised.
  bool signal_raised() {
    PyEval_RestoreThread(state_);
    const bool raised = PyErr_CheckSignals() != 0;
    state_ = PyEval_SaveThread();
    return raised;
  }

 private:
  PyThreadState* state_;
};

/// Runs `work` to its end, for calls that are brief or must not be left half done.
template <class Work>
auto without_gil(const Work& work) {
  const ReleasedGil released;
  return work();
}

/// Runs `work` until it ends or a signal handler raises, and then raises that.
template <class Work>
void interruptibly(const Work& work) {
  {
    ReleasedGil released;
    Interrupt interrupt([&] { return released.signal_raised(); });
    const Interrupt::Scope scope(&interrupt);
    try {
      work();
    } catch (...) {
      if (!interrupt.stopped()) throw;
    }
    if (!interrupt.stopped()) return;
  }
  throw pybind11::error_already_set();
}

}  // namespace pyrnn::bindings
