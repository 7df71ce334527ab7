#include "engine/packed.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "engine/spread.hpp"

namespace pyrnn {
namespace {

constexpr Index kShallowest = 32;    // below this depth, narrowing the inputs costs more than it saves
constexpr Index kStackWords = 8192;  // of narrowed inputs
constexpr Index kStackRows = 128;

template <class T>
constexpr bool kCanNarrow = std::is_same_v<T, float>;

/// The values that the narrow kernels would multiply.
void round_row(float* to, const float* from, Index n, Precision precision) {
  if (precision == Precision::kBfloat16) {
    std::transform(from, from + n, to, [](float value) {
      const auto bits = std::bit_cast<std::uint32_t>(value);
      return std::isnan(value) ? value : std::bit_cast<float>((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
    });
    return;
  }
  float peak = 1e-30F;
  for (Index i = 0; i < n; ++i) peak = std::max(peak, std::abs(from[i]));
  std::transform(from, from + n, to,
                 [peak](float value) { return std::nearbyint(value * (127 / peak)) * (peak / 127); });
}

/// Words that each hold a column of two consecutive rows.
Grid<float> paired(const NarrowKernels& narrow, const auto& row_at, Index rows, Index columns) {
  Grid<float> words(ceil_div(rows, 2), columns);
  for (Index row = 0; row < rows; row += 2)
    narrow.pair(row_at(row), row + 1 < rows ? row_at(row + 1) : nullptr, columns, words[row / 2]);
  return words;
}

}  // namespace

Index narrow_rows_at_once(Index depth) { return most(1, least(kStackRows, kStackWords / ceil_div(depth, 2))); }

template <class T>
Packed<T>::Packed(Index depth, Index columns, Precision precision)
    : narrow_(kCanNarrow<T> && depth >= kShallowest ? narrow_kernels(precision) : nullptr),
      depth_(depth),
      words_(narrow_ ? ceil_div(depth, narrow_->per_word) : depth),
      panels_(checked_product(round_up(columns, kernels<T>().panel), words_)) {}

template <class T>
Packed<T> Packed<T>::transposed(Matrix<const T> w, Precision precision, Index threads) {
  Packed b(w.columns, w.rows, precision);
  const Kernels<T>& k = kernels<T>();
  if (b.narrow_ && b.narrow_->widen) {
    b.scales_ = Grid<T>::zeros(1, w.rows);
    b.seeds_ = Grid<T>::zeros(1, w.rows);
  }
  spread<T>(threads, 1, w.rows, true, [&](const Block& block) {
    T* panels = b.panels_.data() + block.columns.begin * b.words_;
    if (precision == Precision::kFull) return k.pack_transposed(w.slice(block.columns), panels);
    if constexpr (kCanNarrow<T>) {
      const Grid<T> words(k.panel, b.words_);
      for (Index first = block.columns.begin; first < block.columns.end;
           first += k.panel, panels += k.panel * b.words_) {
        const Matrix<const T> part = w.slice({first, least(first + k.panel, block.columns.end)});
        if (b.narrow_)
          b.narrow_->narrow(part, words.from(0), b.scales_.from(0, first).data, b.seeds_.from(0, first).data);
        for (Index row = 0; !b.narrow_ && row < part.rows; ++row)
          round_row(words[row], part[row], w.columns, precision);
        k.pack_transposed({words.from(0), part.rows, b.words_}, panels);
      }
    }
  });
  return b;
}

template <class T>
Packed<T> Packed<T>::plain(const T* const* rows, Index depth, Range columns, Precision precision, Index threads) {
  Packed b(depth, columns.size(), precision);
  spread<T>(threads, 1, columns.size(), true, [&](const Block& block) {
    const Index first = columns.begin + block.columns.begin, width = block.columns.size();
    T* panels = b.panels_.data() + block.columns.begin * b.words_;
    if (precision == Precision::kFull) return kernels<T>().pack(rows, depth, {first, first + width}, panels);
    if constexpr (kCanNarrow<T>) {
      const auto row_at = [&](Index row) { return rows[row] + first; };
      const Grid<T> words = b.narrow_ ? paired(*b.narrow_, row_at, depth, width) : Grid<T>(depth, width);
      for (Index row = 0; !b.narrow_ && row < depth; ++row) round_row(words[row], row_at(row), width, precision);
      kernels<T>().pack(row_pointers<T>({words.from(0), b.words_, width}).data(), b.words_, {0, width}, panels);
    }
  });
  return b;
}

template <class T>
void Packed<T>::multiply(Rows<const T> a, Index rows, const T* bias, Rows<T> c, Range columns, bool reversed) const {
  const Product<T> product{.m = rows,
                           .n = columns.size(),
                           .k = words_,
                           .a = a.data,
                           .a_row = a.stride,
                           .b = panels_.data() + columns.begin * words_,
                           .seed = {bias ? bias + columns.begin : nullptr, 0},
                           .c = c.from(0, columns.begin),
                           .reversed = reversed};
  if (narrow_) multiply_narrow(product, columns.begin);
  else kernels<T>().multiply(product);
}

template <class T>
void Packed<T>::multiply_narrow(Product<T> product, Index column) const {
  if constexpr (kCanNarrow<T>) {
    alignas(64) std::array<T, kStackWords> stack;
    std::array<T, kStackRows> row_scales;
    const Matrix<const T> a{{product.a, product.a_row}, product.m, depth_};
    const Rows<T> c = product.c;
    const T* bias = product.seed.data;
    const Index most_rows = least(a.rows, kStackRows);
    const Grid<T> heap(most_rows, most_rows * words_ > kStackWords ? words_ : 0);
    const Rows<T> words = heap ? heap.from(0) : Rows<T>{stack.data(), words_};
    product.a = words.data;
    product.a_row = words.stride;
    if (scales_) product.seed = {seeds_[0] + column, 0};
    for (Index first = 0; first < a.rows; first += kStackRows) {
      product.m = least(kStackRows, a.rows - first);
      product.c = c.from(first);
      narrow_->narrow(a.slice({first, first + product.m}), words, row_scales.data(), nullptr);
      narrow_->multiply(product);
      if (scales_) narrow_->widen({product.c, product.m, product.n}, row_scales.data(), scales_[0] + column, bias);
    }
  }
}

template <class T>
void Packed<T>::multiply_transposed(Matrix<const T> a, Rows<const T> seed, Matrix<T> c) const {
  Product<T> product{.m = c.rows,
                     .n = c.columns,
                     .k = words_,
                     .a = a.data,
                     .a_row = 1,
                     .a_depth = a.stride,
                     .b = panels_.data(),
                     .seed = seed,
                     .c = c};
  if (!narrow_) return kernels<T>().multiply(product);
  if constexpr (kCanNarrow<T>) {
    const Grid<T> words = paired(*narrow_, [&](Index row) { return a[row]; }, a.rows, a.columns);
    product.a = words[0];
    product.a_depth = words.from(0).stride;
    narrow_->multiply(product);
  }
}

template class Packed<float>;
template class Packed<double>;

}  // namespace pyrnn
