// The right-hand side of a product, packed into panels in some precision.
#pragma once

#include "kernels/narrow.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// A narrow product of up to this many rows of that depth allocates nothing.
Index narrow_rows_at_once(Index depth);

/// B, of shape (depth, columns). Where the CPU has no dot product for the precision, or B is too shallow to gain from
/// one, its values are rounded to the precision and multiplied in float32.
template <class T>
class Packed {
 public:
  Packed() = default;
  /// B is the transpose of `w`.
  static Packed transposed(Matrix<const T> w, Precision precision, Index threads);
  /// B is `columns` of the rows that `rows` points to. Not for int8, which has a scale for each of B's columns.
  static Packed plain(const T* const* rows, Index depth, Range columns, Precision precision, Index threads);

  explicit operator bool() const { return panels_.data() != nullptr; }

  /// The given columns of C = bias + A B. They start at a panel, and may run into the padding of C and the bias.
  void multiply(Rows<const T> a, Index rows, const T* bias, Rows<T> c, Range columns, bool reversed) const;
  /// C = seed + A^T B, where A has a row for each of B's.
  void multiply_transposed(Matrix<const T> a, Rows<const T> seed, Matrix<T> c) const;

 private:
  Packed(Index depth, Index columns, Precision precision);
  void multiply_narrow(Product<T> product, Index column) const;

  const NarrowKernels* narrow_ = nullptr;
  Index depth_ = 0, words_ = 0;  // a column holds `depth_` values in `words_` elements
  Buffer<T> panels_;
  Grid<T> scales_, seeds_;  // for int8: one row, with a value a column
};

/// A pointer to each row.
template <class T>
Buffer<const T*> row_pointers(Matrix<const T> matrix) {
  Buffer<const T*> pointers(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) pointers[row] = matrix[row];
  return pointers;
}

}  // namespace pyrnn
