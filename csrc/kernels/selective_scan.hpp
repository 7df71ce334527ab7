// Mamba's selective scan, a vector of channels at a time. kernels/table.hpp has the equations.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
void selective_scan(const Scan<T>& arguments, Rows<T> h, Rows<T> y) {
  const Scan<T> s = arguments;  // a copy that no store can alias
  for (Index t = 0; t < s.steps; ++t) {
    const T *b = s.x.b[t], *c = s.x.c[t];
    each_vector<T>({0, s.rates.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const Vec<T> u = load(s.x.u[t] + at, count), dt = softplus(load(s.x.step[t] + at, count)), drive = dt * u;
      const Vec<T> halvings = in_base_2(dt);
      Vec<T> out = u * load(s.skip + at, count);
      for (Index n = 0; n < s.rates.rows; ++n) {
        const Vec<T> decayed = exp2_of_negative(halvings * load(s.rates[n] + at, count)) * load(h[n] + at, count);
        const Vec<T> state = fma(drive, broadcast(b[n]), decayed);
        store(h[n] + at, state, count);
        out = fma(state, broadcast(c[n]), out);
      }
      if (!y) return;
      const Vec<T> gate = load(s.x.gate[t] + at, count);
      store(y[t] + at, out * gate * sigmoid(gate), count);
    });
  }
}

/// Backward for one vector of channels. It first runs forward again, and keeps each step's decays and decayed states.
template <class T>
class ScanBackward {
 public:
  using V = Vec<T>;

  ScanBackward(const Scan<T>& scan, const ScanGradients<T>& gradients, T* scratch)
      : s_(scan),
        d_(gradients),
        states_(scan.rates.rows),
        own_(reinterpret_cast<Own*>(scratch)),
        by_step_(reinterpret_cast<Step*>(own_ + states_)),
        kept_(reinterpret_cast<Pair*>(by_step_ + scan.steps)),
        lanes_(kept_ + scan.steps * states_) {}

  PYRNN_INLINE void run(Rows<const T> h) const {
    for (Index i = 0; i < s_.steps * states_; ++i) lanes_[i] = Pair{V{}, V{}};
    each_vector<T>({0, s_.rates.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      for (Index n = 0; n < states_; ++n)
        own_[n] = {load(s_.rates[n] + at, count), load(h[n] + at, count), load(d_.h[n] + at, count), V{}};
      prepare(at, count);
      recompute();
      retreat();
      finish(at, count);
      for (Index n = 0; n < states_; ++n) {
        store(d_.h[n] + at, own_[n].d_state, count);
        store(d_.rates[n] + at, load(d_.rates[n] + at, count) + own_[n].d_rate, count);
      }
    });
    for (Index t = 0; t < s_.steps; ++t) {
      for (Index n = 0; n < states_; ++n) {
        d_.x.b[t][n] = sum(lanes_[t * states_ + n].first);
        d_.x.c[t][n] = sum(lanes_[t * states_ + n].second);
      }
    }
  }

 private:
  struct Own {
    V rate, state, d_state, d_rate;
  };
  /// Each pass replaces what it has used: `d_out` by the gradient of dt u, and `drive` by that of dt in the decays.
  struct Step {
    V dt, drive, d_out, out;
  };
  struct Pair {
    V first, second;
  };

  PYRNN_INLINE void prepare(Index at, Index count) const {
    for (Index t = 0; t < s_.steps; ++t) {
      const V dt = softplus(load(s_.x.step[t] + at, count)), gate = load(s_.x.gate[t] + at, count);
      by_step_[t] = {dt, dt * load(s_.x.u[t] + at, count), load(d_.y[t] + at, count) * gate * sigmoid(gate), V{}};
    }
  }

  PYRNN_INLINE void recompute() const {
    for (Index t = 0; t < s_.steps; ++t) {
      const T *b = s_.x.b[t], *c = s_.x.c[t];
      Pair *kept = kept_ + t * states_, *lanes = lanes_ + t * states_;
      const V halvings = in_base_2(by_step_[t].dt), drive = by_step_[t].drive, d_out = by_step_[t].d_out;
      V out{};
      for (Index n = 0; n < states_; ++n) {
        const V decay = exp2_of_negative(halvings * own_[n].rate), decayed = decay * own_[n].state;
        const V state = own_[n].state = fma(drive, broadcast(b[n]), decayed);
        kept[n] = {decay, decayed};
        out = fma(state, broadcast(c[n]), out);
        lanes[n].second = fma(state, d_out, lanes[n].second);
      }
      by_step_[t].out = out;
    }
  }

  PYRNN_INLINE void retreat() const {
    for (Index t = s_.steps; t-- > 0;) {
      const T *b = s_.x.b[t], *c = s_.x.c[t];
      Pair *kept = kept_ + t * states_, *lanes = lanes_ + t * states_;
      const V dt = by_step_[t].dt, drive = by_step_[t].drive, d_out = by_step_[t].d_out;
      V d_drive{}, d_dt{};
      for (Index n = 0; n < states_; ++n) {
        const V d_state = fma(d_out, broadcast(c[n]), own_[n].d_state), d_exponent = d_state * kept[n].second;
        own_[n].d_state = d_state * kept[n].first;
        own_[n].d_rate = fma(d_exponent, dt, own_[n].d_rate);
        d_dt = fma(d_exponent, own_[n].rate, d_dt);
        d_drive = fma(d_state, broadcast(b[n]), d_drive);
        lanes[n].first = fma(d_state, drive, lanes[n].first);
      }
      by_step_[t].d_out = d_drive;
      by_step_[t].drive = d_dt;
    }
  }

  PYRNN_INLINE void finish(Index at, Index count) const {
    const V skip = load(s_.skip + at, count);
    V d_skip{};
    for (Index t = 0; t < s_.steps; ++t) {
      const V u = load(s_.x.u[t] + at, count), gate = load(s_.x.gate[t] + at, count), open = sigmoid(gate);
      const V dy = load(d_.y[t] + at, count), d_out = dy * gate * open;
      const V d_drive = by_step_[t].d_out, d_dt = fma(d_drive, u, by_step_[t].drive);
      store(d_.x.u[t] + at, fma(d_drive, by_step_[t].dt, d_out * skip), count);
      store(d_.x.step[t] + at, d_dt * sigmoid(load(s_.x.step[t] + at, count)), count);
      store(d_.x.gate[t] + at, dy * fma(u, skip, by_step_[t].out) * silu_slope(gate, open), count);
      d_skip = fma(d_out, u, d_skip);
    }
    store(d_.skip + at, load(d_.skip + at, count) + d_skip, count);
  }

  const Scan<T> s_;
  const ScanGradients<T> d_;
  const Index states_;
  Own* const own_;  // one a state
  Step* const by_step_;
  Pair* const kept_;   // the decay and the decayed state, by step and state
  Pair* const lanes_;  // the gradients of b and c in the same order, yet to be summed over the lanes
};

template <class T>
void selective_scan_backward(const Scan<T>& scan, Rows<const T> h, const ScanGradients<T>& gradients, T* scratch) {
  ScanBackward<T>(scan, gradients, scratch).run(h);
}

}  // namespace pyrnn::PYRNN_ISA
