// Splits work on rows over the pool.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "runtime/cpu.hpp"
#include "runtime/pool.hpp"

namespace pyrnn {

/// Calls body(row) for each row. `work` is a row's cost in multiply-adds.
template <class Body>
void each_row(Index rows, double work, const Body& body) {
  parallel_ranges(rows, static_cast<double>(rows) * work, 1, [&](Range part) { each_in(part, work, body); });
}

/// The sum of body(row), added in an order that depends only on the number of threads.
template <class Body>
double sum_over_rows(Index rows, double work, const Body& body) {
  const Index parts = most(1, least(rows, threads_for(static_cast<double>(rows) * work)));
  std::vector<double> sums(static_cast<std::size_t>(parts));
  parallel_for(parts, [&](Index index) {
    double sum = 0;
    each_in(part_of(rows, index, parts), work, [&](Index row) { sum += body(row); });
    sums[static_cast<std::size_t>(index)] = sum;
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// The rows of sequences that lie end to end.
inline std::vector<Range> ranges_of(std::span<const Index> lengths) {
  std::vector<Range> ranges;
  ranges.reserve(lengths.size());
  for (Index first = 0; const Index length : lengths) {
    ranges.push_back({first, first + length});
    first += length;
  }
  return ranges;
}

/// Part `index` of `count` runs of the sequences, with about as many rows in each.
inline Range even_share(std::span<const Range> sequences, Index index, Index count) {
  const auto boundary = [&](Index part) -> Index {
    if (part == count) return std::ssize(sequences);
    const Index doubled_row = sequences.empty() ? 0 : 2 * sequences.back().end * part / count;
    const auto is_before = [&](Range rows) { return rows.begin + rows.end < doubled_row; };
    return std::ranges::partition_point(sequences, is_before) - sequences.begin();
  };
  return {boundary(index), boundary(index + 1)};
}

inline double copy_work(Index elements) { return kCopyWork * static_cast<double>(elements); }

}  // namespace pyrnn
