#include "engine/pack.hpp"

#include <stdexcept>

namespace pyrnn {

template <class T>
Pack<T>::Pack(const Architecture& shape, std::span<const Parameters<const T>> parameters, bool for_training)
    : architecture(shape),
      recipe(shape.recipe()),
      slot(padded<T>(shape.hidden)),
      trainable(for_training),
      passes_(parameters.size()) {
  shape.validate();
  if (std::ssize(parameters) != shape.pass_count()) throw std::invalid_argument("expected parameters for each pass");
  const Index directions = shape.direction_count(), rows = recipe.gates * shape.hidden;
  for (Index layer = 0; layer < shape.layers; ++layer) {
    const Index inputs = shape.input_width(layer);
    const double work = 2 * kCopyWork * static_cast<double>(directions * rows * (inputs + shape.h_width()));
    each_direction(directions, threads_for(work), [&](Index direction, Index threads) {
      const auto index = static_cast<std::size_t>(layer * directions + direction);
      const Parameters<const T>& p = parameters[index];
      const auto linear = [&](const Affine<const T>& own, Index outputs, Index depth) {
        if (!own.weight) return Linear<T>();
        return Linear<T>(contiguous(own.weight, outputs, depth), own.product_bias(), trainable, threads,
                         shape.precision);
      };
      auto pass = std::make_unique<PassWeights<T>>(
          PassWeights<T>{linear(input_parameters(p), rows, inputs), Norm<T>(input_parameters(p), rows)});
      for (const Phase& phase : recipe.phases) {
        pass->phases.push_back(linear(phase.parameters(p), phase.columns(), phase.operand));
        pass->norms.emplace_back(phase.parameters(p), phase.columns());
      }
      if (shape.peephole) {
        pass->peephole = Grid<T>::zeros(1, 3 * slot);
        for (Index gate = 0; gate < 3; ++gate) {
          kernels<T>().copy(pass->peephole[0] + gate * slot, p.weight_peephole + gate * shape.hidden, shape.hidden);
        }
      }
      passes_[index] = std::move(pass);
    });
  }
}

template class Pack<float>;
template class Pack<double>;

}  // namespace pyrnn
