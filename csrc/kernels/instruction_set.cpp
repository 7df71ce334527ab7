// Fills the table of kernels. The build compiles this file once for each instruction set.
#include "cells/elman.hpp"
#include "cells/gru.hpp"
#include "cells/lstm.hpp"
#include "cells/min_gru.hpp"
#include "kernels/attention.hpp"
#include "kernels/channel_filter.hpp"
#include "kernels/crf.hpp"
#include "kernels/ctc.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/filter_bank.hpp"
#include "kernels/gemm.hpp"
#include "kernels/image_pooling.hpp"
#include "kernels/losses.hpp"
#include "kernels/normalization.hpp"
#include "kernels/pack.hpp"
#include "kernels/rowwise.hpp"
#include "kernels/selective_scan.hpp"
#include "kernels/updates.hpp"

namespace pyrnn::PYRNN_ISA {
namespace {

template <class T, class... Cells>
constexpr Kernels<T> table_of() {
  static_assert(sizeof...(Cells) == static_cast<int>(Maths::kCount));
  return {.lanes = kLanes<T>,
          .panel = kPanel<T>,
          .multiply = multiply<T>,
          .spin = spin<T>,
          .pack = pack<T>,
          .pack_transposed = pack_transposed<T>,
          .forward_step = {forward_step<T, Cells>...},
          .backward_step = {backward_step<T, Cells>...},
          .recall_h = recall_h<T>,
          .copy = copy<T>,
          .add = add<T>,
          .add_rows = add_rows<T>,
          .sum_down = sum_down<T>,
          .apply = apply<T>,
          .apply_backward = apply_backward<T>,
          .combine = combine<T>,
          .total = total<T>,
          .normalize = normalize<T>,
          .normalize_backward = normalize_backward<T>,
          .dropout = dropout<T>,
          .running_max = running_max<T>,
          .softmax = softmax<T>,
          .softmax_backward = softmax_backward<T>,
          .log_softmax = log_softmax<T>,
          .pointwise_loss = pointwise_loss<T>,
          .ctc_step = ctc_step<T>,
          .attend = attend<T>,
          .filter_channels = filter_channels<T>,
          .filter_channels_backward = filter_channels_backward<T>,
          .selective_scan = selective_scan<T>,
          .selective_scan_backward = selective_scan_backward<T>,
          .add_below_peak = add_below_peak<T>,
          .best_moves = best_moves<T>,
          .sum_moves = sum_moves<T>,
          .spread_mass = spread_mass<T>,
          .max_of_squares = max_of_squares<T>,
          .max_of_squares_backward = max_of_squares_backward<T>,
          .filter_responses = filter_responses<T>,
          .filter_features = filter_features<T>,
          .sum_of_squares = sum_of_squares<T>,
          .update = update<T>};
}

template <class T>
constexpr Kernels<T> table() {  // in the order of `Maths`
  using Usual = UsualFunctions;
  using Chosen = ChosenFunctions;
  return table_of<T, Elman<Tanh>, Elman<Relu>, Elman<Sigmoid>, Elman<Identity>, Gru<Usual>, GruGates<Usual>,
                  GruCandidate<Usual>, Lstm<Usual, false>, Lstm<Usual, true>, Projection, LstmState, LstmOutput, MinGru,
                  Gru<Chosen>, GruGates<Chosen>, GruCandidate<Chosen>, Lstm<Chosen, false>>();
}

}  // namespace

// Constant-initialised, so that loading the library runs no instruction of this set.
extern constinit const InstructionSet kInstructionSet{PYRNN_ISA_NAME, table<float>(), table<double>()};

}  // namespace pyrnn::PYRNN_ISA
