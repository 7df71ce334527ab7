#include "engine/architecture.hpp"

#include <stdexcept>

namespace pyrnn {
namespace {

void require_within(const char* name, Index value, Index low, Index high) {
  if (value >= low && value <= high) return;
  throw std::invalid_argument(std::string(name) + " must be from " + std::to_string(low) + " to " +
                              std::to_string(high) + ", got " + std::to_string(value));
}

}  // namespace

void Architecture::validate() const {
  require_within("input_size", inputs, 1, Index{1} << 26);
  require_within("hidden_size", hidden, 1, Index{1} << 16);
  require_within("num_layers", layers, 1, 1024);
  require_within("proj_size", projection, 0, cell == Cell::kLstm ? hidden - 1 : 0);
  if (peephole && cell != Cell::kLstm) throw std::invalid_argument("only an LSTM has peepholes");
  if (layer_norm && cell != Cell::kLstm && cell != Cell::kGru)
    throw std::invalid_argument("only a GRU or an LSTM has layer_norm");
  if (layer_norm && (peephole || projection > 0))
    throw std::invalid_argument("layer_norm goes with neither peephole nor proj_size; leave one of them out");
  if (has_chosen_functions() && (layer_norm || peephole))
    throw std::invalid_argument("layer_norm and peephole go only with the usual activation and recurrent_activation");
}

Recipe Architecture::recipe() const {
  const Index h = hidden;
  const bool chosen = has_chosen_functions();
  if (cell == Cell::kElman) return {1, 0, h, {{static_cast<Maths>(activation), 1, h, h, 0, 0}}};
  if (cell == Cell::kGru && reset_after)
    return {3, 4, 6 * h, {{chosen ? Maths::kChosenGru : Maths::kGru, 3, h, h, 0, 3 * h}}};
  if (cell == Cell::kGru) {
    return {3,
            3,
            3 * h,
            {{chosen ? Maths::kChosenGruGates : Maths::kGruGates, 2, h, h, 0, 0},
             {chosen ? Maths::kChosenGruCandidate : Maths::kGruCandidate, 1, h, h, 2 * h, 2 * h}}};
  }
  if (cell == Cell::kMinGru) return {2, 2, 2 * h, {{Maths::kMinGru, 0, h, h, 0, 0}}};
  if (layer_norm) {
    return {
        4, 5, 5 * h, {{Maths::kLstmState, 4, h, h, 0, 0}, {Maths::kLstmOutput, 1, h, h, 0, 4 * h, Role::kCellNorm}}};
  }
  const Maths maths = chosen ? Maths::kChosenLstm : peephole ? Maths::kLstmPeephole : Maths::kLstm;
  Recipe lstm{4, 4, (peephole ? 7 : 4) * h, {{maths, 4, h, h_width(), 0, 0}}};
  if (projection > 0) {
    lstm.phases.push_back({Maths::kProjection, 1, projection, h, 0, lstm.gradient_width, Role::kProjection});
    lstm.gradient_width += projection;
  }
  lstm.recalls_h = projection == 0 && !chosen;
  return lstm;
}

std::vector<ParameterShape> Architecture::parameter_shapes(Index layer) const {
  const Index rows = recipe().gates * hidden;
  std::vector<ParameterShape> shapes{{"weight_ih", rows, input_width(layer)}};
  if (multiplies_state()) shapes.push_back({"weight_hh", rows, h_width()});
  if (bias) shapes.push_back({"bias_ih", rows, 0});
  if (bias && multiplies_state()) shapes.push_back({"bias_hh", rows, 0});
  if (projection > 0) shapes.push_back({"weight_hr", projection, hidden});
  if (peephole) shapes.push_back({"weight_peephole", 3 * hidden, 0});
  if (layer_norm) shapes.insert(shapes.end(), {{"gain_ih", rows, 0}, {"gain_hh", rows, 0}});
  if (layer_norm && cell == Cell::kLstm) shapes.push_back({"gain_c", hidden, 0});
  if (layer_norm && cell == Cell::kLstm && bias) shapes.push_back({"bias_c", hidden, 0});
  return shapes;
}

}  // namespace pyrnn
