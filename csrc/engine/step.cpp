#include "engine/step.hpp"

namespace pyrnn {

template <class T>
Stepper<T>::Stepper(const Pack<T>& pack, Index rows, Index team) : pack_(&pack) {
  const Architecture& shape = pack.architecture;
  for (Index member = 0; member < team; ++member) {
    products_.emplace_back(rows, shape.multiplies_state() ? pack.recipe.gates * shape.hidden : 0);
  }
}

template <class T>
void Stepper<T>::step(Index pass, const StepRows<T>& rows) {
  reversed_ = !reversed_;
  for (std::size_t index = 0; index < pack_->recipe.phases.size(); ++index) {
    const Rows<const T> state = rows.mask ? rows.masked_before : rows.h_before;
    const Task task{pass, index, rows, index > 0 ? Rows<const T>(rows.middle) : state};
    if (pack_->architecture.layer_norm) run_normalized(task);
    else run_in_blocks(task);
  }
}

/// Each member of the team takes its units through both the product and the maths.
template <class T>
PYRNN_INLINE void Stepper<T>::run_in_blocks(const Task& task) const {
  const Phase& phase = pack_->recipe.phases[task.index];
  const Linear<T>& weights = pack_->pass(task.pass).phases[task.index];
  spread<T>(std::ssize(products_), task.rows.count, phase.units, true, [&](const Block& block) {
    const Rows<const T> operand = task.operand.from(block.rows.begin);
    const Rows<T> product = products_[static_cast<std::size_t>(block.member)].from(0);
    if (weights && block.columns.size() == phase.units) {
      weights.forward(operand, block.rows.size(), product, {0, padded<T>(phase.columns())}, reversed_);
    } else {
      for (Index i = 0; i < phase.gates; ++i) {
        const Index start = (reversed_ ? phase.gates - 1 - i : i) * phase.units;
        const Range columns{(start + block.columns.begin) & -kernels<T>().panel, padded<T>(start + block.columns.end)};
        weights.forward(operand, block.rows.size(), product, columns, reversed_);
      }
    }
    apply_maths(task, block, product);
  });
}

/// A norm needs whole rows, so the team shares the product by columns, and then the rest by rows.
template <class T>
void Stepper<T>::run_normalized(const Task& task) const {
  const Phase& phase = pack_->recipe.phases[task.index];
  const PassWeights<T>& pass = pack_->pass(task.pass);
  const Linear<T>& weights = pass.phases[task.index];
  const Index team = std::ssize(products_);
  const Rows<T> normalized = products_[0].from(0);
  const Rows<T> raw = task.rows.raw ? task.rows.raw.from(0, pack_->raw_column(task.index)) : normalized;
  if (weights) {
    spread<T>(team, task.rows.count, padded<T>(phase.columns()), true, [&](const Block& block) {
      const Index first = block.rows.begin;
      weights.forward(task.operand.from(first), block.rows.size(), raw.from(first), block.columns, reversed_);
    });
  }
  spread<T>(team, task.rows.count, 1, false, [&](const Block& block) {
    const Index first = block.rows.begin;
    const Rows<const T> x = weights ? Rows<const T>(raw) : task.operand;
    const Rows<T> moments = task.rows.moments.from(first, static_cast<Index>(task.index) * Norm<T>::kMoments);
    pass.norms[task.index].forward(x.from(first), block.rows.size(), normalized.from(first), moments);
    apply_maths(task, {block.member, block.rows, {0, phase.units}}, normalized.from(first));
  });
}

template <class T>
PYRNN_INLINE void Stepper<T>::apply_maths(const Task& task, const Block& block, Rows<const T> product) const {
  const StepRows<T>& rows = task.rows;
  const Phase& phase = pack_->recipe.phases[task.index];
  const bool last = &phase == &pack_->recipe.phases.back();
  const Index first = block.rows.begin;
  kernels<T>().forward_step[static_cast<int>(phase.maths)](
      {step_shape(*pack_, task.pass, phase, block, rows), rows.input + first, product,
       (last ? rows.h : rows.middle).from(first), rows.c.from(first), rows.saved.from(first),
       last ? rows.masked.from(first) : Rows<T>{}, last && rows.y ? rows.y + first : nullptr});
}

template class Stepper<float>;
template class Stepper<double>;

}  // namespace pyrnn
