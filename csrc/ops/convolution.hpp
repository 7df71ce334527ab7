// A convolution over time is the one matrix product, over rows that hold each output's steps side by side.
#pragma once

#include "ops/rows.hpp"

namespace pyrnn {

struct Taps {
  Index count, stride, dilation;
  Index first;  // the step that the first tap of a sequence's first output reads; below zero lies padding
};

/// For each output of each sequence, the row that each tap reads, or -1 outside its own sequence.
inline void tapped_rows(std::span<const Range> sequences, std::span<const Index> outputs, const Taps& taps, Id* rows) {
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    for (Index output = 0; output < outputs[i]; ++output) {
      for (Index tap = 0; tap < taps.count; ++tap) {
        const Index step = taps.first + output * taps.stride + tap * taps.dilation;
        *rows++ = step >= 0 && step < sequences[i].size() ? static_cast<Id>(sequences[i].begin + step) : -1;
      }
    }
  }
}

/// Swaps the last two axes of (matrices, rows, columns). PyTorch keeps a filter's taps last, and the product needs its
/// channels last.
template <class T>
void transpose_each(const T* from, Index matrices, Index rows, Index columns, T* to) {
  each_row(matrices, 4 * copy_work(rows * columns), [&](Index matrix) {
    const Index first = matrix * rows * columns;
    for (Index column = 0; column < columns; ++column) {
      for (Index row = 0; row < rows; ++row) to[first + column * rows + row] = from[first + row * columns + column];
    }
  });
}

}  // namespace pyrnn
