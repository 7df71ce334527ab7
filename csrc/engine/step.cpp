#include "engine/step.hpp"

namespace pyrnn {

template <class T>
Stepper<T>::Stepper(const Pack<T>& pack, Index rows, Index team) : pack_(&pack) {
  for (Index member = 0; member < team; ++member) {
    products_.emplace_back(rows, pack.recipe.gates * pack.architecture.hidden);
  }
}

template <class T>
void Stepper<T>::step(Index pass, const StepRows<T>& rows) {
  const Kernels<T>& k = kernels<T>();
  const std::vector<Phase>& phases = pack_->recipe.phases;
  reversed_ = !reversed_;
  for (std::size_t index = 0; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    const Linear<T>& weights = pack_->pass(pass).phases[index];
    const bool last = index + 1 == phases.size();
    const Rows<const T> operand = index > 0   ? Rows<const T>(rows.middle)
                                  : rows.mask ? rows.masked_before
                                              : rows.h_before;
    spread<T>(std::ssize(products_), rows.count, phase.units, true, [&](const Block& block) {
      const Index first = block.rows.begin;
      const Rows<T> product = products_[static_cast<std::size_t>(block.member)].from(0);
      if (block.columns.size() == phase.units) {
        weights.forward(operand.from(first), block.rows.size(), product, {0, padded<T>(phase.columns())}, reversed_);
      } else {
        for (Index i = 0; i < phase.gates; ++i) {
          const Index start = (reversed_ ? phase.gates - 1 - i : i) * phase.units;
          const Range columns{(start + block.columns.begin) & -k.panel, padded<T>(start + block.columns.end)};
          weights.forward(operand.from(first), block.rows.size(), product, columns, reversed_);
        }
      }
      k.forward_step[static_cast<int>(phase.maths)](
          {step_shape(*pack_, pass, phase, block, rows), rows.input + first, product,
           (last ? rows.h : rows.middle).from(first), rows.c.from(first), rows.saved.from(first),
           last ? rows.masked.from(first) : Rows<T>{}, last && rows.y ? rows.y + first : nullptr});
    });
  }
}

template class Stepper<float>;
template class Stepper<double>;

}  // namespace pyrnn
