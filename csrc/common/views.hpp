// Non-owning views and index arithmetic, shared by every part of the core.
#pragma once

#include <cstddef>
#include <cstdint>

// Small shared functions are forced inline: an out-of-line copy compiled for AVX-512 could be linked into every caller.
#define PYRNN_INLINE inline __attribute__((always_inline))

namespace pyrnn {

using Index = std::ptrdiff_t;
using Id = std::int32_t;  // a token, a class or a row of a table

PYRNN_INLINE constexpr Index least(Index a, Index b) { return a < b ? a : b; }
PYRNN_INLINE constexpr Index most(Index a, Index b) { return a < b ? b : a; }
PYRNN_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
PYRNN_INLINE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
template <class T>
inline constexpr Index kBytes = sizeof(T);

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0, end = 0;

  PYRNN_INLINE Index size() const { return end - begin; }
};

/// Part `index` of `count` near-equal parts of [0, total), cut at multiples of `grain`.
PYRNN_INLINE Range part_of(Index total, Index index, Index count, Index grain = 1) {
  const Index grains = ceil_div(total, grain);
  return {least(total, grains * index / count * grain), least(total, grains * (index + 1) / count * grain)};
}

/// Rows of a matrix, `stride` elements apart. Null data means "absent"; stride 0 repeats one row.
template <class T>
struct Rows {
  T* data = nullptr;
  Index stride = 0;

  PYRNN_INLINE T* operator[](Index row) const { return data + row * stride; }
  PYRNN_INLINE explicit operator bool() const { return data != nullptr; }
  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer does
  PYRNN_INLINE operator Rows<const T>() const { return {data, stride}; }
  /// The block whose corner is at (row, column). Absent rows stay absent.
  PYRNN_INLINE Rows from(Index row, Index column = 0) const { return {data ? (*this)[row] + column : nullptr, stride}; }
};

/// Rows with their shape.
template <class T>
struct Matrix : Rows<T> {
  Index rows = 0, columns = 0;

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer does
  PYRNN_INLINE operator Matrix<const T>() const { return {{this->data, this->stride}, rows, columns}; }
  PYRNN_INLINE Matrix slice(Range range) const { return {this->from(range.begin), range.size(), columns}; }
};

template <class T>
PYRNN_INLINE Matrix<T> contiguous(T* data, Index rows, Index columns) {
  return {{data, columns}, rows, columns};
}

}  // namespace pyrnn
