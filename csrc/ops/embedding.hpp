// Looks up rows of a table, and sums gradients back into the rows that were used.
#pragma once

#include <bit>

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// y[i] is the sum of the table's rows ids[i][0], ids[i][1], ... A negative id adds nothing.
template <class T>
void embed(Matrix<const T> table, Matrix<const Id> ids, Rows<T> y) {
  const Kernels<T>& k = kernels<T>();
  each_row(ids.rows, copy_work(ids.columns * table.columns), [&](Index row) {
    if (ids[row][0] >= 0) k.copy(y[row], table[ids[row][0]], table.columns);
    else std::fill_n(y[row], table.columns, T{});
    for (Index i = 1; i < ids.columns; ++i) {
      if (ids[row][i] >= 0) k.add(y[row], table[ids[row][i]], table.columns);
    }
  });
}

template <class T>
void embed_backward(Matrix<const Id> ids, Rows<const T> dy, Matrix<T> d_table) {
  const Kernels<T>& k = kernels<T>();
  // Each thread owns some rows of the table, so every row's sum keeps its order.
  parallel_ranges(d_table.rows, copy_work(ids.rows * ids.columns * d_table.columns) / 2, 1, [&](Range own) {
    for (Index row = own.begin; row < own.end; ++row) std::fill_n(d_table[row], d_table.columns, T{});
    each_in({0, ids.rows}, copy_work(ids.columns * d_table.columns), [&](Index row) {
      for (const Id id : std::span(ids[row], ids[row] + ids.columns)) {
        if (id >= own.begin && id < own.end) k.add(d_table[id], dy[row], d_table.columns);
      }
    });
  });
}

/// Returns the distinct ids in order of first use, and writes each id's place among them. Negative ids stay as they
/// are.
inline std::vector<Id> distinct(std::span<const Id> ids, Id* places) {
  const std::size_t size = std::bit_ceil(2 * ids.size() + 2);
  const int shift = 64 - std::countr_zero(size);
  std::vector<Id> found, slots(size, -1);  // open addressing, so the cost does not grow with the vocabulary
  for (const Id id : ids) {
    std::size_t slot = (static_cast<std::uint64_t>(id) * 0x9E3779B97F4A7C15ULL) >> shift;
    while (slots[slot] >= 0 && found[static_cast<std::size_t>(slots[slot])] != id) slot = (slot + 1) & (size - 1);
    if (id >= 0 && slots[slot] < 0) {
      slots[slot] = static_cast<Id>(found.size());
      found.push_back(id);
    }
    *places++ = id < 0 ? id : slots[slot];
  }
  return found;
}

}  // namespace pyrnn
