#include "ops/optimizer.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "ops/muon.hpp"
#include "ops/rows.hpp"

namespace pyrnn {
namespace {

/// Calls body(parameter, range) on part `part` of the work: elements of the whole parameters, rows of the tables.
/// The whole ones are cut as if joined, so that a thread mostly gets the direction that it has just computed.
template <class T, class Body>
void each_piece(std::span<const Trained<T>> parameters, Index part, Index parts, bool with_orthogonal,
                const Body& body) {
  const auto size_of = [&](const Trained<T>& p) {
    return p.rows || (p.orthogonal && !with_orthogonal) ? 0 : p.count * p.width;
  };
  Index total = 0;
  for (const Trained<T>& p : parameters) total += size_of(p);
  const Range own = part_of(total, part, parts);
  for (Index first = 0; const Trained<T>& p : parameters) {
    const Index size = size_of(p);
    const Range range =
        p.rows ? part_of(p.count, part, parts) : Range{most(own.begin - first, 0), least(own.end - first, size)};
    if (range.size() > 0) body(p, range);
    first += size;
  }
}

template <class T>
Update<T> make_update(const OptimizerSettings& s, Index step, double scale, bool by_rows) {
  const bool adam = s.rule == Rule::kAdam;
  const double square_correction = adam ? std::sqrt(1 - std::pow(s.square_decay, step)) : 1;
  double rate = s.learning_rate * square_correction;
  if (adam && !by_rows) rate /= 1 - std::pow(s.momentum, step);
  return {.rule = s.rule,
          .scale = static_cast<T>(scale),
          .keep = static_cast<T>(1 - s.learning_rate * s.weight_decay),
          .rate = static_cast<T>(rate),
          .mean_decay = static_cast<T>(s.momentum),
          .mean_gain = static_cast<T>(adam ? 1 - s.momentum : 1),
          .square_decay = static_cast<T>(s.square_decay),
          .square_gain = static_cast<T>(1 - s.square_decay),
          .epsilon = static_cast<T>(s.epsilon * square_correction)};
}

template <class T>
void update_rows(const Update<T>& update, Index step, const Trained<T>& p, Range range) {
  for (Index i = range.begin; i < range.end; ++i) {
    const Index row = p.rows[i], at = row * p.width;
    const auto gap = static_cast<T>(step - std::exchange(p.last_step[row], step));
    Update<T> caught_up = update;
    caught_up.square_decay = std::pow(update.square_decay, gap);
    if (update.keep != 1) caught_up.keep = std::pow(update.keep, gap);
    kernels<T>().update(caught_up, p.weights + at, p.gradient + i * p.width, nullptr,
                        p.square ? p.square + at : nullptr, p.width);
  }
}

}  // namespace

template <class T>
double optimizer_step(const OptimizerSettings& settings, Index step, std::span<const Trained<T>> parameters) {
  const Kernels<T>& k = kernels<T>();
  Index elements = 0;
  for (const Trained<T>& p : parameters) elements += p.count * p.width;
  const double work = 2 * copy_work(elements);
  const Index parts = threads_for(work);

  const double norm = std::sqrt(sum_over_rows(parts, work, [&](Index part) {
    double squares = 0;
    each_piece(parameters, part, parts, true, [&](const Trained<T>& p, Range range) {
      const Index width = p.rows ? p.width : 1;
      squares += k.sum_of_squares(p.gradient + range.begin * width, range.size() * width);
    });
    return squares;
  }));
  if (!std::isfinite(norm)) return norm;
  const double scale = settings.clip_norm > 0 && norm > settings.clip_norm ? settings.clip_norm / norm : 1;
  constexpr double kHeadroom = 1e4;  // momentum and RMS scaling can lengthen a step
  if (settings.learning_rate * std::max(norm * scale, 1.0) * kHeadroom > std::numeric_limits<T>::max()) return HUGE_VAL;

  const Update<T> whole = make_update<T>(settings, step, scale, false),
                  by_rows = make_update<T>(settings, step, scale, true);
  parallel_for(parts, [&](Index part) {
    each_piece(parameters, part, parts, false, [&](const Trained<T>& p, Range range) {
      Update<T> update = p.rows ? by_rows : whole;
      if (!p.decays) update.keep = 1;
      if (p.rows) return update_rows(update, step, p, range);
      const auto from = [&](T* array) { return array ? array + range.begin : nullptr; };
      k.update(update, from(p.weights), p.gradient + range.begin, from(p.mean), from(p.square), range.size());
    });
  });
  if (std::ranges::any_of(parameters, &Trained<T>::orthogonal)) muon_step(settings, scale, parameters);
  return norm;
}

template double optimizer_step(const OptimizerSettings&, Index, std::span<const Trained<float>>);
template double optimizer_step(const OptimizerSettings&, Index, std::span<const Trained<double>>);

}  // namespace pyrnn
