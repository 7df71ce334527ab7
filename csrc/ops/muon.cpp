#include "ops/muon.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/linear.hpp"

namespace pyrnn {
namespace {

/// Maps a singular value s to s (a + b s^2 + c s^4).
struct Quintic {
  double a, b, c;
};
/// Each is the minimax fit to 1 over what the one before leaves. Together they take [0.01, 1] into [0.72, 1.28].
constexpr std::array kRounds{Quintic{8.0172, -22.941, 16.6113}, Quintic{3.6119, -2.6521, 0.5123},
                             Quintic{2.661, -1.9451, 0.4357}};
constexpr double kMomentum = 0.95;
constexpr double kStepSize = 0.2;  // of a weight, in learning rates: about that of Adam's steps

/// c = a b.
template <class T>
void multiply(Matrix<const T> a, Matrix<const T> b, Rows<T> c, Index threads) {
  const Buffer<const T*> rows = row_pointers(b);
  spread<T>(threads, a.rows, b.columns, true, [&](const Block& block) {
    Packed<T>::plain(rows.data(), b.rows, block.columns, Precision::kFull, 1)
        .multiply(a.from(block.rows.begin), block.rows.size(), nullptr, c.from(block.rows.begin, block.columns.begin),
                  {0, block.columns.size()}, false);
  });
}

/// A square matrix.
template <class T>
class Square {
 public:
  Square(Index size, Index threads) : size_(size), threads_(threads), values_(size, size) {}

  Matrix<T> matrix() const { return {values_.from(0), size_, size_}; }

  Square operator*(const Square& other) const {
    Square product(size_, threads_);
    multiply<T>(matrix(), other.matrix(), product.matrix(), threads_);
    return product;
  }

  double norm() const {
    double squares = 0;
    for (Index row = 0; row < size_; ++row) squares += kernels<T>().sum_of_squares(values_[row], size_);
    return std::sqrt(squares);
  }

  /// this = own this + factor other + diagonal I.
  void mix(double own, double factor, const Square& other, double diagonal) const {
    const Update<T> sum{.keep = static_cast<T>(own), .rate = static_cast<T>(-factor)};
    for (Index row = 0; row < size_; ++row) {
      kernels<T>().update(sum, values_[row], other.values_[row], nullptr, nullptr, size_);
      values_[row][row] += static_cast<T>(diagonal);
    }
  }

  void scale(double factor) const { mix(factor, 0, *this, 0); }

 private:
  Index size_, threads_;
  Grid<T> values_;
};

/// About gram^(-1/2), by Newton and Schulz's iteration. It runs on the Gram matrix, which is the smaller.
template <class T>
Square<T> inverse_root(Square<T> gram) {
  constexpr double kFaintest = 1e-30;            // its inverse must not overflow
  const double bound = gram.norm() + kFaintest;  // on the largest eigenvalue
  gram.scale(1 / bound);
  Square<T> root(0, 1);
  for (const Quintic& round : kRounds) {
    Square<T> factor = gram * gram;
    factor.mix(round.c, round.b, gram, round.a);
    if (&round != &kRounds.back()) gram = factor * (gram * factor);
    root = &round == &kRounds.front() ? std::move(factor) : root * factor;
  }
  root.scale(1 / std::sqrt(bound));
  return root;
}

template <class T>
double work_of(const Trained<T>& p) {
  const auto side = static_cast<double>(least(p.count, p.width));
  return side * side *
         (2 * static_cast<double>(most(p.count, p.width)) + 4 * static_cast<double>(kRounds.size()) * side);
}

template <class T>
void update_matrix(const OptimizerSettings& settings, double scale, const Trained<T>& p, Index threads) {
  const Kernels<T>& k = kernels<T>();
  const Index size = p.count * p.width;
  const Buffer<T> ahead(size), direction(size);
  const auto each_part = [&](const auto& body) {
    parallel_for(threads, [&](Index part) { body(part_of(size, part, threads, Grid<T>::kLine)); });
  };
  // With g = scale gradient: mean = momentum mean + g, and ahead = g + momentum mean.
  const Update<T> nesterov{.scale = static_cast<T>(scale),
                           .keep = static_cast<T>(scale),
                           .rate = static_cast<T>(-kMomentum),
                           .mean_decay = static_cast<T>(kMomentum)};
  each_part([&](Range part) {
    k.copy(ahead.data() + part.begin, p.gradient + part.begin, part.size());
    k.update(nesterov, ahead.data() + part.begin, p.gradient + part.begin, p.mean + part.begin, nullptr, part.size());
  });
  orthogonalize<T>(contiguous(ahead.data(), p.count, p.width), {direction.data(), p.width}, threads);
  const double rate = settings.learning_rate * kStepSize * std::sqrt(static_cast<double>(most(p.count, p.width)));
  const Update<T> descent{.keep = static_cast<T>(p.decays ? 1 - settings.learning_rate * settings.weight_decay : 1),
                          .rate = static_cast<T>(rate)};
  each_part([&](Range part) {
    k.update(descent, p.weights + part.begin, direction.data() + part.begin, nullptr, nullptr, part.size());
  });
}

}  // namespace

template <class T>
void orthogonalize(Matrix<const T> x, Rows<T> to, Index threads) {
  const bool tall = x.rows >= x.columns;
  const Index side = least(x.rows, x.columns);
  const auto cube = static_cast<double>(side * side * side);
  Square<T> gram(side, least(threads, threads_for(cube / 8)));
  if (tall) weight_gradient<T>(x, row_pointers(x).data(), gram.matrix(), nullptr, false, threads);
  else Linear<T>(x, nullptr, false, threads).forward(x, gram.matrix(), threads);
  const Square<T> root = inverse_root(std::move(gram));
  if (tall) multiply<T>(x, root.matrix(), to, threads);
  else multiply<T>(root.matrix(), x, to, threads);
}

/// Threads share a matrix only if it is too large a part of the work for one. The result is the same either way.
template <class T>
void muon_step(const OptimizerSettings& settings, double scale, std::span<const Trained<T>> parameters) {
  std::vector<const Trained<T>*> matrices;
  double work = 0;
  for (const Trained<T>& p : parameters) {
    if (!p.orthogonal) continue;
    matrices.push_back(&p);
    work += work_of(p);
  }
  std::ranges::stable_sort(matrices, std::greater{}, [](const Trained<T>* p) { return work_of(*p); });
  const Index threads = threads_for(work / 8);
  struct Share {
    std::vector<const Trained<T>*> matrices;
    double work = 0;
  };
  std::vector<Share> shares(static_cast<std::size_t>(threads));
  for (const Trained<T>* p : matrices) {
    if (work_of(*p) > 1.2 * work / static_cast<double>(threads)) {
      update_matrix(settings, scale, *p, least(threads, threads_for(work_of(*p) / 64)));
      continue;
    }
    Share& lightest = *std::ranges::min_element(shares, {}, &Share::work);
    lightest.matrices.push_back(p);
    lightest.work += work_of(*p);
  }
  parallel_for(std::ranges::count_if(shares, &Share::work), [&](Index share) {
    for (const Trained<T>* p : shares[static_cast<std::size_t>(share)].matrices) update_matrix(settings, scale, *p, 1);
  });
}

template void orthogonalize(Matrix<const float>, Rows<float>, Index);
template void orthogonalize(Matrix<const double>, Rows<double>, Index);
template void muon_step(const OptimizerSettings&, double, std::span<const Trained<float>>);
template void muon_step(const OptimizerSettings&, double, std::span<const Trained<double>>);

}  // namespace pyrnn
