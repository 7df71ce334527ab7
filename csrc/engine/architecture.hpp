// Describes a stack of recurrent layers, and breaks its cell into the phases that the time loop runs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "cells/step.hpp"
#include "kernels/narrow.hpp"

namespace pyrnn {

enum class Cell : std::uint8_t { kElman, kGru, kLstm, kMinGru };
enum class Directions : std::uint8_t { kForward, kReverse, kBoth };

/// The parameters of one direction of one layer, or their gradients, in PyTorch's layout. Unused ones are null.
template <class T>
struct Parameters {
  T *weight_ih = nullptr, *weight_hh = nullptr, *bias_ih = nullptr, *bias_hh = nullptr;
  T *weight_hr = nullptr, *weight_peephole = nullptr;
  T *gain_ih = nullptr, *gain_hh = nullptr, *gain_c = nullptr, *bias_c = nullptr;  // under layer norm

  auto all() const {
    return std::array{weight_ih,       weight_hh, bias_ih, bias_hh, weight_hr,
                      weight_peephole, gain_ih,   gain_hh, gain_c,  bias_c};
  }
};

/// The parameters of gain * normalised(weight x) + bias. Without a gain there is no norm; without a weight, no product.
template <class T>
struct Affine {
  T *weight = nullptr, *bias = nullptr, *gain = nullptr;

  T* product_bias() const { return gain ? nullptr : bias; }
};

template <class T>
Affine<T> input_parameters(const Parameters<T>& p) {
  return {p.weight_ih, p.bias_ih, p.gain_ih};
}

/// Which parameters a phase has.
enum class Role : std::uint8_t { kRecurrent, kProjection, kCellNorm };

/// A product with recurrent weights, then pointwise maths. The first phase multiplies h; a second, the first's output.
struct Phase {
  Maths maths;
  Index gates, units;     // the product has gates * units columns
  Index operand;          // and this depth
  Index first_row;        // where its weights start in weight_hh and bias_hh
  Index gradient_column;  // where its gradient starts in a row of BackwardStep::gradient
  Role role = Role::kRecurrent;

  Index columns() const { return gates * units; }

  template <class T>
  Affine<T> parameters(const Parameters<T>& p) const {
    if (role == Role::kProjection) return {.weight = p.weight_hr};
    if (role == Role::kCellNorm) return {.bias = p.bias_c, .gain = p.gain_c};
    const auto from = [&](T* array, Index row_width) { return array ? array + first_row * row_width : nullptr; };
    return {from(p.weight_hh, operand), from(p.bias_hh, 1), from(p.gain_hh, 1)};
  }
};

struct Recipe {
  Index gates;           // of the input product, whose gradient starts each row of BackwardStep::gradient
  Index saved_slots;     // of `hidden` values each; the first `gates` hold the gates, if there are any
  Index gradient_width;  // a row of BackwardStep::gradient
  std::vector<Phase> phases;
  bool recalls_h = false;  // a tape need not keep h, since Kernels::recall_h can find it again
};

struct ParameterShape {
  std::string name;
  Index rows, columns;  // no columns for a vector

  Index size() const { return rows * most(columns, 1); }
};

struct Architecture {
  Cell cell = Cell::kLstm;
  Index inputs = 0, hidden = 0, layers = 1;
  Directions directions = Directions::kForward;
  bool bias = true;
  Activation activation = Activation::kTanh;  // of an Elman unit, a gated cell's candidate, and an LSTM's c
  bool reset_after = true;                    // GRU
  Index projection = 0;                       // LSTM
  bool peephole = false;                      // LSTM
  Precision precision = Precision::kFull;     // of the products
  bool layer_norm = false;                    // GRU and LSTM
  double gate_slope = 0;  // if above 0, a gate is that times its sum + 1/2, kept within [0, 1]; otherwise a sigmoid

  /// Throws std::invalid_argument for sizes out of range.
  void validate() const;
  Recipe recipe() const;
  /// The parameters that a direction of `layer` has, in the order of `Parameters`.
  std::vector<ParameterShape> parameter_shapes(Index layer) const;

  Index direction_count() const { return directions == Directions::kBoth ? 2 : 1; }
  Index pass_count() const { return layers * direction_count(); }  // a pass is one direction of one layer
  bool runs_backwards(Index direction) const { return direction == 1 || directions == Directions::kReverse; }
  Index h_width() const { return projection > 0 ? projection : hidden; }
  Index c_width() const { return cell == Cell::kLstm ? hidden : 0; }
  bool has_chosen_functions() const {
    return cell != Cell::kElman && (activation != Activation::kTanh || gate_slope > 0);
  }
  bool multiplies_state() const { return cell != Cell::kMinGru; }
  Index output_width() const { return direction_count() * h_width(); }
  Index recurrent_weights() const { return recipe().gates * hidden * h_width(); }  // of one pass
  Index input_width(Index layer) const { return layer == 0 ? inputs : output_width(); }

  /// Names the arrays that `next()` yields in the order of `parameter_shapes`.
  template <class T, class Next>
  Parameters<T> collect(Next next) const {
    const auto next_if = [&](bool present) -> T* { return present ? next() : nullptr; };
    const bool recurs = multiplies_state(), norms_c = layer_norm && cell == Cell::kLstm;
    return {.weight_ih = next(),
            .weight_hh = next_if(recurs),
            .bias_ih = next_if(bias),
            .bias_hh = next_if(bias && recurs),
            .weight_hr = next_if(projection > 0),
            .weight_peephole = next_if(peephole),
            .gain_ih = next_if(layer_norm),
            .gain_hh = next_if(layer_norm),
            .gain_c = next_if(norms_c),
            .bias_c = next_if(bias && norms_c)};
  }

  bool operator==(const Architecture&) const = default;
};

}  // namespace pyrnn
