// Muon's step for matrices: Nesterov's momentum, with all of its singular values brought near 1.
#pragma once

#include "ops/optimizer.hpp"

namespace pyrnn {

/// Sets `to` to about U V^T, for x = U S V^T. A direction with under a hundredth of the largest's weight stays smaller.
template <class T>
void orthogonalize(Matrix<const T> x, Rows<T> to, Index threads);

/// Updates those of the parameters that are `orthogonal`, by their gradients times `scale`.
template <class T>
void muon_step(const OptimizerSettings& settings, double scale, std::span<const Trained<T>> parameters);

}  // namespace pyrnn
