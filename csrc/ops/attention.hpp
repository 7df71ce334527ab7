// Attention over ragged batches. Each query sees the keys of its own sequence, so there is no padding to mask.
#pragma once

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// One sequence's attention at a time, as matrix products over blocks of its queries. It holds one thread's scratch.
template <class T>
class AttentionProducts {
 public:
  static constexpr Index kBlock = 48;  // queries; their scores for a thousand keys stay in L2

  AttentionProducts(Index most_keys, Index width)
      : width_(width),
        pointers_(most(most_keys, kBlock)),
        keys_(checked_product(most_keys, round_up(width, k_.panel))),
        keys_transposed_(checked_product(round_up(most_keys, k_.panel), width)),
        block_(kBlock * round_up(width, k_.panel)),
        weights_(kBlock, most_keys),
        d_scores_(kBlock, most_keys) {}

  void use_keys(Matrix<const T> keys) {
    count_ = keys.rows;
    pack(keys, keys_);
    k_.pack_transposed(keys, keys_transposed_.data());
  }

  void forward(Matrix<const T> queries, Rows<T> contexts) const {
    weigh(queries);
    mix_keys(weights_, queries.rows, {}, contexts);
  }

  /// Adds to both gradients. The weights are found again: keeping them would take memory for every pair of steps.
  void backward(Matrix<const T> queries, Rows<const T> d_contexts, Rows<T> d_queries, Rows<T> d_keys) const {
    weigh(queries);
    dot_keys({d_contexts, queries.rows, width_}, d_scores_);
    for (Index row = 0; row < queries.rows; ++row)
      k_.softmax_backward(d_scores_[row], weights_[row], d_scores_[row], count_);
    mix_keys(d_scores_, queries.rows, d_queries, d_queries);
    add_to_keys(d_scores_, queries, d_keys);
    add_to_keys(weights_, {d_contexts, queries.rows, width_}, d_keys);
  }

 private:
  void pack(Matrix<const T> rows, const Buffer<T>& panels) const {
    for (Index row = 0; row < rows.rows; ++row) pointers_[row] = rows[row];
    k_.pack(pointers_.data(), rows.rows, {0, width_}, panels.data());
  }

  void dot_keys(Matrix<const T> vectors, const Grid<T>& dots) const {
    k_.multiply({.m = vectors.rows,
                 .n = round_up(count_, k_.lanes),
                 .k = width_,
                 .a = vectors.data,
                 .a_row = vectors.stride,
                 .b = keys_transposed_.data(),
                 .c = dots.from(0)});
  }

  void weigh(Matrix<const T> queries) const {
    dot_keys(queries, weights_);
    for (Index row = 0; row < queries.rows; ++row) k_.softmax(weights_[row], count_, T{1});
  }

  /// to = seed + factors K.
  void mix_keys(const Grid<T>& factors, Index rows, Rows<const T> seed, Rows<T> to) const {
    k_.multiply({.m = rows,
                 .n = width_,
                 .k = count_,
                 .a = factors[0],
                 .a_row = factors.from(0).stride,
                 .b = keys_.data(),
                 .seed = seed,
                 .c = to});
  }

  /// d_keys += factors^T vectors.
  void add_to_keys(const Grid<T>& factors, Matrix<const T> vectors, Rows<T> d_keys) const {
    pack(vectors, block_);
    k_.multiply({.m = count_,
                 .n = width_,
                 .k = vectors.rows,
                 .a = factors[0],
                 .a_row = 1,
                 .a_depth = factors.from(0).stride,
                 .b = block_.data(),
                 .seed = d_keys,
                 .c = d_keys});
  }

  const Kernels<T>& k_ = kernels<T>();
  Index width_, count_ = 0;
  Buffer<const T*> pointers_;
  Buffer<T> keys_, keys_transposed_, block_;  // packed
  Grid<T> weights_, d_scores_;
};

template <class T>
struct Attention {
  Matrix<const T> queries, keys;
  std::span<const Range> query_rows, key_rows;  // an entry a sequence

  /// Each row of `joined` is the query and then its context.
  void forward(Rows<T> joined) const {
    const Kernels<T>& k = kernels<T>();
    const Rows<T> contexts = joined.from(0, queries.columns);
    each_sequence([&](Range own_queries, Range own_keys, AttentionProducts<T>& products, T* weights) {
      for (Index row = own_queries.begin; row < own_queries.end; ++row)
        k.copy(joined[row], queries[row], queries.columns);
      if (own_queries.size() == 1 || own_keys.size() == 0) {
        for (Index row = own_queries.begin; row < own_queries.end; ++row)
          k.attend({queries[row], keys.slice(own_keys), weights}, contexts[row]);
        return;
      }
      each_block(own_queries, own_keys, products,
                 [&](Range block) { products.forward(queries.slice(block), contexts.from(block.begin)); });
    });
  }

  /// Each key must belong to exactly one sequence.
  void backward(Rows<const T> d_joined, Rows<T> d_queries, Rows<T> d_keys) const {
    each_sequence([&](Range own_queries, Range own_keys, AttentionProducts<T>& products, T* /*weights*/) {
      for (Index row = own_keys.begin; row < own_keys.end; ++row) std::fill_n(d_keys[row], keys.columns, T{});
      for (Index row = own_queries.begin; row < own_queries.end; ++row)
        kernels<T>().copy(d_queries[row], d_joined[row], queries.columns);
      if (own_keys.size() == 0) return;
      each_block(own_queries, own_keys, products, [&](Range block) {
        products.backward(queries.slice(block), d_joined.from(block.begin, queries.columns),
                          d_queries.from(block.begin), d_keys.from(own_keys.begin));
      });
    });
  }

 private:
  double query_work(Index key_count) const { return copy_work(queries.columns) * static_cast<double>(key_count); }

  void each_block(Range own_queries, Range own_keys, AttentionProducts<T>& products, const auto& body) const {
    constexpr Index kBlock = AttentionProducts<T>::kBlock;
    products.use_keys(keys.slice(own_keys));
    each_in({0, ceil_div(own_queries.size(), kBlock)}, kBlock * query_work(own_keys.size()), [&](Index block) {
      const Index first = own_queries.begin + block * kBlock;
      body(Range{first, least(first + kBlock, own_queries.end)});
    });
  }

  void each_sequence(const auto& body) const {
    const auto longest = [](std::span<const Range> sequences) {
      return sequences.empty() ? 0 : std::ranges::max(sequences, {}, &Range::size).size();
    };
    const Index most_keys = longest(key_rows);
    const double work = query_work(most_keys), sequence_work = work * static_cast<double>(longest(query_rows));
    parallel_ranges(std::ssize(key_rows), work * static_cast<double>(queries.rows), 1, [&](Range part) {
      AttentionProducts<T> products(most_keys, keys.columns);
      const Buffer<T> weights(most_keys);
      each_in(part, sequence_work, [&](std::size_t i) { body(query_rows[i], key_rows[i], products, weights.data()); });
    });
  }
};

}  // namespace pyrnn
