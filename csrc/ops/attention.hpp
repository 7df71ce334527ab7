// Attention over ragged batches. Each query sees the keys of its own sequence, so there is no padding to mask.
#pragma once

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

template <class T>
struct Attention {
  Matrix<const T> queries, keys;
  std::span<const Range> query_rows, key_rows;  // an entry a sequence

  /// Each row of `joined` is the query and then its context.
  void forward(Rows<T> joined) const {
    const Kernels<T>& k = kernels<T>();
    each_sequence([&](Range own_queries, Range own_keys, T* scratch) {
      each_in(own_queries, query_work(own_keys.size()), [&](Index row) {
        k.copy(joined[row], queries[row], queries.columns);
        k.attend({queries[row], keys.slice(own_keys), scratch}, joined[row] + queries.columns);
      });
    });
  }

  /// Each key must belong to exactly one sequence.
  void backward(Rows<const T> d_joined, Rows<T> d_queries, Rows<T> d_keys) const {
    const Kernels<T>& k = kernels<T>();
    each_sequence([&](Range own_queries, Range own_keys, T* scratch) {
      for (Index row = own_keys.begin; row < own_keys.end; ++row) std::fill_n(d_keys[row], keys.columns, T{});
      each_in(own_queries, query_work(own_keys.size()), [&](Index row) {
        k.copy(d_queries[row], d_joined[row], queries.columns);
        k.attend_backward({queries[row], keys.slice(own_keys), scratch}, d_joined[row] + queries.columns,
                          d_queries[row], d_keys.from(own_keys.begin), scratch + own_keys.size());
      });
    });
  }

 private:
  double query_work(Index key_count) const { return copy_work(queries.columns) * static_cast<double>(key_count); }

  void each_sequence(const auto& body) const {
    const auto longest = [](std::span<const Range> sequences) {
      return sequences.empty() ? 0 : std::ranges::max(sequences, {}, &Range::size).size();
    };
    const Index most_keys = longest(key_rows);
    const double work = query_work(most_keys), sequence_work = work * static_cast<double>(longest(query_rows));
    parallel_ranges(std::ssize(key_rows), work * static_cast<double>(queries.rows), 1, [&](Range part) {
      const Buffer<T> scratch(2 * most_keys);
      each_in(part, sequence_work, [&](std::size_t i) { body(query_rows[i], key_rows[i], scratch.data()); });
    });
  }
};

}  // namespace pyrnn
