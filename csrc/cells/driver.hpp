// Runs a cell's maths over the rows and units of a step, one vector of units at a time.
#pragma once

#include "cells/step.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

/// One vector of units in one row, as both passes see it.
template <class T, class Step>
struct Units {
  const Step& step;
  Index row, unit, count;

  PYRNN_INLINE Vec<T> read(Rows<const T> rows, Index offset = 0) const { return load(rows[row] + offset + unit); }
  PYRNN_INLINE void write(Rows<T> rows, Vec<T> v, Index offset = 0) const { store(rows[row] + offset + unit, v); }

  PYRNN_INLINE Vec<T> h_before() const { return read(step.h_before); }
  PYRNN_INLINE Vec<T> c_before() const { return read(step.c_before); }
  PYRNN_INLINE Vec<T> c() const { return read(step.c); }
  PYRNN_INLINE Vec<T> saved(int slot) const { return read(step.saved, slot * step.slot); }
  PYRNN_INLINE Vec<T> peephole(int gate) const { return load(step.peephole + gate * step.slot + unit); }
  PYRNN_INLINE Vec<T> masked(Vec<T> v) const { return step.mask ? v * read(step.mask) : v; }
};

template <class T>
struct Forward : Units<T, ForwardStep<T>> {
  const T *input_row, *later_input_row;

  PYRNN_INLINE Vec<T> input(int gate) const {
    const Index at = gate * this->step.width + this->unit;
    __builtin_prefetch(later_input_row + at);
    return load(input_row + at);
  }
  PYRNN_INLINE Vec<T> product(int gate) const { return this->read(this->step.product, gate * this->step.width); }
  PYRNN_INLINE Vec<T> gate(int gate) const { return input(gate) + product(gate); }
  PYRNN_INLINE void set_c(Vec<T> v) const { this->write(this->step.c, v); }
  PYRNN_INLINE void save(int slot, Vec<T> v) const { this->write(this->step.saved, v, slot * this->step.slot); }
};

template <class T>
struct Backward : Units<T, BackwardStep<T>> {
  PYRNN_INLINE Vec<T> out() const { return this->read(this->step.out); }
  PYRNN_INLINE Vec<T> carry_h() const { return this->read(this->step.carry_h); }
  PYRNN_INLINE Vec<T> carry_c() const { return this->read(this->step.carry_c); }
  PYRNN_INLINE void set_carry_h(Vec<T> v) const { this->write(this->step.carry_h, v); }
  PYRNN_INLINE void set_carry_c(Vec<T> v) const { this->write(this->step.carry_c, v); }
  PYRNN_INLINE void set_gradient(int gate, Vec<T> v) const {
    store(this->step.gradient[this->row] + gate * this->step.width + this->unit, v, this->count);
  }
  PYRNN_INLINE void report_delta_c(Vec<T> v) const {
    if (this->step.delta_c) this->write(this->step.delta_c, v);
  }
};

/// A cell may define `gates`, which runs over a few rows before `forward` does. Two short chains of dependent
/// instructions keep a core busier than one long one.
template <class T, class Cell>
void forward_step(const ForwardStep<T>& arguments) {
  constexpr Index kVectorsTogether = 32;  // few enough that the gates are still in L1
  const ForwardStep<T> step = arguments;  // a copy that no store can alias
  const Index together = most(1, kVectorsTogether * kLanes<T> / step.units.size());
  // A token's input and a sequence's y may lie anywhere, so the core cannot guess which to fetch next.
  const auto later = [&](Index row) { return least(row + 2, step.rows - 1); };
  for (Index first = 0; first < step.rows; first += together) {
    const Index last = least(step.rows, first + together);
    if constexpr (requires(Forward<T> at) { Cell::gates(at); }) {
      for (Index row = first; row < last; ++row) {
        const T *input = step.input[row], *later_input = step.input[later(row)];
        for (Index unit = step.units.begin; unit < step.units.end; unit += kLanes<T>) {
          Cell::gates(Forward<T>{{step, row, unit, kLanes<T>}, input, later_input});
        }
      }
    }
    for (Index row = first; row < last; ++row) {
      const T *input = step.input[row], *later_input = step.input[later(row)];
      T *y = step.y ? step.y[row] : nullptr, *later_y = step.y ? step.y[later(row)] : nullptr;
      each_vector<T>(step.units, [&](Index unit, Index count) PYRNN_LAMBDA {
        const Forward<T> at{{step, row, unit, count}, input, later_input};
        const Vec<T> out = Cell::forward(at);
        at.write(step.out, out);
        if (y) {
          __builtin_prefetch(later_y + unit, 1);
          store(y + unit, out, count);
        }
        if (step.masked_out) at.write(step.masked_out, out * at.read(step.mask));
      });
    }
  }
}

template <class T, class Cell>
void backward_step(const BackwardStep<T>& arguments) {
  const BackwardStep<T> step = arguments;
  for (Index row = 0; row < step.rows; ++row) {
    const T* dy = step.dy ? step.dy[row] : nullptr;
    each_vector<T>(step.units, [&](Index unit, Index count) PYRNN_LAMBDA {
      const Backward<T> at{{step, row, unit, count}};
      Vec<T> delta = at.read(step.product);
      if (step.last_phase) {  // delta_t = dE_t/dh_t + delta_{t+1} dh_{t+1}/dh_t
        delta = at.masked(delta) + at.carry_h();
        if (dy) delta += load(dy + unit, count);
        if (step.delta_h) at.write(step.delta_h, delta);
        at.set_carry_h(Vec<T>{});
      }
      Cell::backward(at, delta);
    });
  }
}

}  // namespace pyrnn::PYRNN_ISA
