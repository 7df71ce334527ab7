// The operations around the recurrent layers: outputs against their definitions, gradients against finite differences.
#include <numeric>

#include "ops/attention.hpp"
#include "ops/dense.hpp"
#include "ops/embedding.hpp"
#include "ops/orthogonal.hpp"
#include "ops/pooling.hpp"
#include "tables.hpp"

namespace pyrnn::test {
namespace {

TEST_CASE("a dense layer, with and without tanh") {
  on_each_set([] {
    Random random;
    for (const Index outputs : kWidths) {
      for (const bool squash : {false, true}) {
        Table x(8, 5, random), weight(outputs, 5, random), bias(1, outputs, random), dy(8, outputs, random);
        const auto defined = [&] {
          Table y(x.rows, outputs);
          for (Index row = 0; row < x.rows; ++row) {
            for (Index unit = 0; unit < outputs; ++unit) {
              const double sum = dot(x[row], weight[unit], x.columns) + bias[0][unit];
              y[row][unit] = squash ? std::tanh(sum) : sum;
            }
          }
          return y;
        };
        const Linear<double> weights(weight.matrix(), bias[0], true, 1);
        Table y(8, outputs), dx(8, 5), d_weight(outputs, 5), d_bias(1, outputs);
        dense<double>(weights, x.matrix(), squash, y.matrix());
        CHECK_LE(largest_difference(y.values, defined().values), 1e-13);
        dense_backward<double>(weights, x.matrix(), squash ? y.matrix() : Matrix<double>{}, dy.matrix(),
                               {d_weight[0], d_bias[0], false, dx.matrix()});
        CHECK_LE(largest_difference(dx.values, finite_differences(x, dy, defined)), 1e-7);
        CHECK_LE(largest_difference(d_weight.values, finite_differences(weight, dy, defined)), 1e-7);
        CHECK_LE(largest_difference(d_bias.values, finite_differences(bias, dy, defined)), 1e-7);
      }
    }
  });
}

TEST_CASE("attention sees the keys of its own sequence, which may have none") {
  on_each_set([] {
    Random random;
    const std::vector<Range> query_rows = ranges_of(std::vector<Index>{2, 1, 0, 2});
    const std::vector<Range> key_rows = ranges_of(std::vector<Index>{5, 0, 2, 1});
    for (const Index width : kWidths) {
      Table queries(5, width, random), keys(8, width, random), d_joined(5, 2 * width, random);
      const auto defined = [&] {
        Table joined(queries.rows, 2 * width);
        for (std::size_t i = 0; i < key_rows.size(); ++i) {
          for (Index row = query_rows[i].begin; row < query_rows[i].end; ++row) {
            double* context = std::copy_n(queries[row], width, joined[row]);
            std::fill_n(context, width, 0);
            double total = 0;
            for (Index key = key_rows[i].begin; key < key_rows[i].end; ++key) {
              const double weight = std::exp(dot(queries[row], keys[key], width));
              total += weight;
              for (Index unit = 0; unit < width; ++unit) context[unit] += weight * keys[key][unit];
            }
            for (Index unit = 0; total > 0 && unit < width; ++unit) context[unit] /= total;
          }
        }
        return joined;
      };
      const Attention<double> attention{queries.matrix(), keys.matrix(), query_rows, key_rows};
      Table joined(5, 2 * width), d_queries(5, width), d_keys(8, width);
      attention.forward(joined.matrix());
      CHECK_LE(largest_difference(joined.values, defined().values), 1e-13);
      attention.backward(d_joined.matrix(), d_queries.matrix(), d_keys.matrix());
      CHECK_LE(largest_difference(d_queries.values, finite_differences(queries, d_joined, defined)), 1e-7);
      CHECK_LE(largest_difference(d_keys.values, finite_differences(keys, d_joined, defined)), 1e-7);
    }
  });
}

TEST_CASE("pooling takes the mean or the maximum, and zeros for an empty sequence") {
  on_each_set([] {
    Random random;
    const std::vector<Range> sequences = ranges_of(std::vector<Index>{3, 0, 1, 4});
    for (const Index width : kWidths) {
      for (const bool maximum : {false, true}) {
        Table x(8, width, random), dy(4, width, random);
        const auto defined = [&] {
          Table y(4, width);
          for (Index i = 0; const Range rows : sequences) {
            for (Index unit = 0; unit < width; ++unit) {
              double mean = 0, peak = rows.size() > 0 ? -HUGE_VAL : 0;
              for (Index row = rows.begin; row < rows.end; ++row) {
                mean += x[row][unit] / static_cast<double>(rows.size());
                peak = std::max(peak, x[row][unit]);
              }
              y[i][unit] = maximum ? peak : mean;
            }
            ++i;
          }
          return y;
        };
        Table y(4, width), steps(4, width), dx(8, width);
        const Pooling kind = maximum ? Pooling::kMax : Pooling::kMean;
        const Matrix<double> best = maximum ? steps.matrix() : Matrix<double>{};
        pool<double>(kind, x.matrix(), sequences, y.matrix(), best);
        CHECK_LE(largest_difference(y.values, defined().values), 1e-15);
        pool_backward<double>(kind, dy.matrix(), sequences, best, dx.matrix());
        CHECK_LE(largest_difference(dx.values, finite_differences(x, dy, defined)), 1e-7);
      }
    }
  });
}

TEST_CASE("an embedding sums the rows that are named, and skips negative ids") {
  on_each_set([] {
    Random random;
    const std::vector<Id> ids{0, 3, -1, 2, 3, 3, -1, -1};
    const Matrix<const Id> pairs = contiguous(ids.data(), 4, 2);
    for (const Index width : kWidths) {
      Table table(5, width, random), dy(4, width, random), y(4, width), d_table(5, width);
      const auto defined = [&] {
        Table sums(4, width);
        for (Index i = 0; i < 4 * width; ++i) {
          const auto value = [&](Id id) { return id < 0 ? 0 : table[id][i % width]; };
          sums.values[i] = value(pairs[i / width][0]) + value(pairs[i / width][1]);
        }
        return sums;
      };
      embed<double>(table.matrix(), pairs, y.matrix());
      CHECK_EQ(largest_difference(y.values, defined().values), 0);
      embed_backward<double>(pairs, dy.matrix(), d_table.matrix());
      CHECK_LE(largest_difference(d_table.values, finite_differences(table, dy, defined)), 1e-7);
    }
  });
}

TEST_CASE("distinct ids come in order of first use") {
  const std::vector<Id> ids{70'000, 0, -1, 70'000, 5, 0};
  std::vector<Id> places(ids.size());
  CHECK(distinct(ids, places.data()) == std::vector<Id>{70'000, 0, 5});
  CHECK(places == std::vector<Id>{0, 1, -1, 0, 2, 1});
}

TEST_CASE("orthonormalized rows are orthonormal") {
  Random random;
  for (const Index rows : kWidths) {
    Table m(rows, 70, random);
    orthonormalize(m.matrix());
    Values products, identity;
    for (Index i = 0; i < rows * rows; ++i) {
      products.push_back(dot(m[i / rows], m[i % rows], m.columns));
      identity.push_back(i / rows == i % rows);
    }
    CHECK_LE(largest_difference(products, identity), 1e-10);
  }
}

}  // namespace
}  // namespace pyrnn::test
