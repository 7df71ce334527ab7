// What the time loop hands to a cell for one phase of one step.
//
// "Padded" rows are the engine's own, readable and writable up to a whole vector past their width. The other rows
// are touched only within their width. Gate g of unit u is column g * width + u, as in PyTorch.
#pragma once

#include "common/views.hpp"

namespace pyrnn {

/// The pointwise maths of a phase. Each has a type of the same name in cells/.
enum class Maths : std::uint8_t {
  kElmanTanh,
  kElmanRelu,
  kElmanSigmoid,
  kElmanIdentity,
  kGru,
  kGruGates,
  kGruCandidate,
  kLstm,
  kLstmPeephole,
  kProjection,
  kLstmState,
  kLstmOutput,
  kMinGru,
  kChosenGru,
  kChosenGruGates,
  kChosenGruCandidate,
  kChosenLstm,
  kCount,
};

enum class Activation : std::uint8_t { kTanh, kRelu, kSigmoid, kIdentity };  // in the order of `Maths`

template <class T>
struct StepShape {
  Index rows = 0;
  Range units;                                // the units to compute; starts at a whole vector
  Index width = 0;                            // the units of the whole phase
  Index slot = 0;                             // the distance between the slots of `saved`, and of `peephole`
  Rows<const T> h_before{}, c_before{};       // padded
  Rows<const T> mask{};                       // padded; recurrent dropout, if any
  const T* peephole = nullptr;                // padded
  Activation activation = Activation::kTanh;  // with `gate_slope`, for the chosen cells
  T gate_slope = 0;
};

template <class T>
struct ForwardStep : StepShape<T> {
  const T* const* input = nullptr;  // U x + b_ih, a pointer a row; padded
  Rows<const T> product{};          // W h + b_hh; padded
  Rows<T> out{}, c{};               // padded; `out` is h in a step's last phase
  Rows<T> saved{};                  // padded; what backward needs, or the next phase
  Rows<T> masked_out{};             // padded; out * mask, the next step's operand
  T* const* y = nullptr;            // the caller's copy of `out`, a pointer a row
};

template <class T>
struct BackwardStep : StepShape<T> {
  Rows<const T> out{}, c{}, saved{};  // padded; as forward left them
  Rows<const T> product{};            // padded; the gradient of `out` through the product that read it
  bool last_phase = true;             // then `out` is h, which also receives dy and carry_h
  const T* const* dy = nullptr;       // a pointer a row
  Rows<T> carry_h{}, carry_c{};       // padded; gradients that skip the product. In: after this step. Out: before it
  Rows<T> gradient{};                 // of the pre-activations; the cell says which columns
  Rows<T> delta_h{}, delta_c{};       // padded; dE/dh and dE/dc, if wanted
};

}  // namespace pyrnn
