// Dropout on a matrix. It is its own backward: the same seed gives the same mask.
#pragma once

#include "common/keys.hpp"
#include "ops/rows.hpp"

namespace pyrnn {

template <class T>
void dropout(Matrix<const T> x, double rate, std::uint64_t seed, Rows<T> y) {
  each_row(x.rows, 2 * copy_work(x.columns),
           [&](Index row) { kernels<T>().dropout(y[row], x[row], x.columns, rate, derive_key(seed, row)); });
}

}  // namespace pyrnn
