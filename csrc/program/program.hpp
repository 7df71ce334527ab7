// One step of a whole model, as a list of instructions on rows. pyrnn/export/lowering.py writes it from a trace.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "engine/step.hpp"

namespace pyrnn {

/// The state has a row for each sequence, and the scratch space one for each that is being stepped. There is one row
/// of constants.
enum class Space : std::uint8_t { kState, kScratch, kConstants };

/// Some columns of a space. One that an instruction writes as a whole is followed by padding, up to a cache line.
struct Slot {
  Space space = Space::kScratch;
  Index offset = 0, width = 0;
};

/// What instructions work on: the latest step of some sequences.
template <class T>
struct Frame {
  Index rows = 0, threads = 1;
  Rows<const double> raw{};  // the caller's numbers and ids
  std::array<Rows<T>, 3> spaces{};
  Rows<double> totals{};                  // the steps that a sequence has taken, and then its pooled sums
  const Matrix<const T>* keys = nullptr;  // for attention, one a row
  T* weights = nullptr;                   // room for one a key
  Stepper<T>* steppers = nullptr;         // one a pack
  const T** pointers = nullptr;           // room for one a row

  Rows<T> operator[](Slot slot) const { return spaces[static_cast<std::size_t>(slot.space)].from(0, slot.offset); }
  Index steps_taken(Index row) const { return static_cast<Index>(totals[row][0]); }
};

template <class T>
using Instruction = std::function<void(const Frame<T>&)>;

/// It never changes once it is built, so any number of runners share it.
template <class T>
struct Program {
  Index inputs = 0, state_width = 0, scratch_width = 0, total_count = 1;
  std::vector<T> constants{};
  std::vector<std::shared_ptr<const Pack<T>>> packs{};
  Index products = 0;  // the multiply-adds of a step

  /// The instructions before `head` keep the state going. Those from there on find `scores`, whose highest is the
  /// model's choice. Those from `answer` on find `result`, and run only if it is wanted.
  std::vector<Instruction<T>> instructions{};
  std::size_t head = 0, answer = 0;
  Slot logits{}, scores{}, result{};
  std::vector<double> result_scales{}, result_offsets{};  // bring it to the caller's units
};

}  // namespace pyrnn
