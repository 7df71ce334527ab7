// One step of a linear-chain CRF's recursions. ops/crf.hpp has the equations.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

/// Some columns of a vector-matrix product in any semiring: `fold(total, factor, row)` takes in a row, and `join`
/// makes one of two totals.
template <class T, class Fold, class Join>
PYRNN_INLINE Vec<T> fold_rows(Matrix<const T> rows, const T* factors, Index at, Index count, Vec<T> nothing, Fold fold,
                              Join join) {
  constexpr Index kTogether = 4;  // independent totals hide the latency
  Vec<T> totals[kTogether] = {nothing, nothing, nothing, nothing};
  Index row = 0;
  for (; row + kTogether <= rows.rows; row += kTogether) {
    PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) {
      totals[i] = fold(totals[i], broadcast(factors[row + i]), load(rows[row + i] + at, count));
    }
  }
  for (; row < rows.rows; ++row) totals[0] = fold(totals[0], broadcast(factors[row]), load(rows[row] + at, count));
  return join(join(totals[0], totals[1]), join(totals[2], totals[3]));
}

template <class T>
PYRNN_INLINE Vec<T> sum_of_rows(Matrix<const T> rows, const T* factors, Index at, Index count) {
  using V = Vec<T>;
  const auto fold = [](V total, V factor, V row) PYRNN_LAMBDA { return fma(factor, row, total); };
  return fold_rows(rows, factors, at, count, V{}, fold, [](V a, V b) PYRNN_LAMBDA { return a + b; });
}

template <class T>
void best_moves(Matrix<const T> moves, const T* scores, T* best) {
  using V = Vec<T>;
  const V impossible = broadcast(-std::numeric_limits<T>::infinity());
  const auto fold = [](V total, V score, V move) PYRNN_LAMBDA { return at_least(score + move, total); };
  const auto join = [](V a, V b) PYRNN_LAMBDA { return at_least(a, b); };
  each_vector<T>({0, moves.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
    store(best + at, fold_rows(moves, scores, at, count, impossible, fold, join), count);
  });
}

template <class T>
T add_below_peak(T* to, const T* a, const T* b, Index n) {
  const Vec<T> lowest = broadcast(std::numeric_limits<T>::lowest());
  const auto added = [&](Index at, Index count) PYRNN_LAMBDA { return load(a + at, count) + load(b + at, count); };
  Vec<T> peaks = lowest;
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    peaks = at_least(first_lanes<T>(count) ? added(at, count) : lowest, peaks);
  });
  const T peak = largest(peaks);
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA { store(to + at, added(at, count) - peak, count); });
  return peak;
}

template <class T>
bool sum_moves(Matrix<const T> move_odds, const T* odds, const T* peaks, T* sums, T* log_sums) {
  Vec<T> faint{};
  each_vector<T>({0, move_odds.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> total = sum_of_rows(move_odds, odds, at, count);
    faint = (first_lanes<T>(count) & (total < kFaint<T>)) ? broadcast(T{1}) : faint;
    store(sums + at, total, count);
    store(log_sums + at, log(total) + load(peaks + at, count), count);
  });
  return sum(faint) > 0;
}

template <class T>
void spread_mass(Matrix<const T> move_odds, const T* odds, const T* mass, T* sums, T* next) {
  each_vector<T>({0, move_odds.rows}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> total = load(sums + at, count);
    store(sums + at, total < kFaint<T> ? Vec<T>{} : load(mass + at, count) / total, count);
  });
  each_vector<T>({0, move_odds.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
    store(next + at, sum_of_rows(move_odds, sums, at, count) * load(odds + at, count), count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
