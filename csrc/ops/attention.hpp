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
      for (Index row = own_queries.begin; row < own_queries.end; ++row) {
        k.copy(joined[row], queries[row], queries.columns);
        k.attend({queries[row], keys.slice(own_keys), scratch}, joined[row] + queries.columns);
      }
    });
  }

  /// Each key must belong to exactly one sequence.
  void backward(Rows<const T> d_joined, Rows<T> d_queries, Rows<T> d_keys) const {
    const Kernels<T>& k = kernels<T>();
    each_sequence([&](Range own_queries, Range own_keys, T* scratch) {
      for (Index row = own_keys.begin; row < own_keys.end; ++row) std::fill_n(d_keys[row], keys.columns, T{});
      for (Index row = own_queries.begin; row < own_queries.end; ++row) {
        k.copy(d_queries[row], d_joined[row], queries.columns);
        k.attend_backward({queries[row], keys.slice(own_keys), scratch}, d_joined[row] + queries.columns,
                          d_queries[row], d_keys.from(own_keys.begin), scratch + own_keys.size());
      }
    });
  }

 private:
  void each_sequence(const auto& body) const {
    Index longest = 0;
    for (const Range range : key_rows) longest = most(longest, range.size());
    parallel_ranges(std::ssize(key_rows), copy_work(queries.rows * queries.columns) * static_cast<double>(longest), 1,
                    [&](Range part) {
                      const Buffer<T> scratch(2 * longest);
                      for (auto i = static_cast<std::size_t>(part.begin); i < static_cast<std::size_t>(part.end); ++i) {
                        body(query_rows[i], key_rows[i], scratch.data());
                      }
                    });
  }
};

}  // namespace pyrnn
