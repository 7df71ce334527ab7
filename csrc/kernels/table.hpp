// The kernels of one instruction set, as a table of functions. Everything above this file is compiled only once.
#pragma once

#include "cells/step.hpp"
#include "common/views.hpp"

namespace pyrnn {

/// C = seed + A B, for A (m, k) and a packed B (k, n). Each sum starts at its seed and runs over k in ascending
/// order, whatever m, n and the tiling are: that is why batching and threads cannot change a bit of the result.
///
/// B is cut into panels of `Kernels::panel` columns, the last padded with zeros to a whole vector. A panel's
/// rows lie end to end:
///
///     panel 0: b[0][0..P) b[1][0..P) ... b[k-1][0..P)    panel 1: b[0][P..2P) b[1][P..2P) ...
template <class T>
struct Product {
  Index m = 0, n = 0, k = 0;
  const T* a = nullptr;
  Index a_row = 0, a_depth = 1;  // A's strides along m and k
  const T* b = nullptr;
  Rows<const T> seed{};  // absent for zero, stride 0 for a bias, or C itself to accumulate
  Rows<T> c{};
  bool reversed = false;  // last panel first, to start with what the previous product left in cache
};

enum class Loss : std::uint8_t { kSigmoidCrossEntropy, kSquared, kAbsolute, kQuantile, kHuber };
enum class Function : std::uint8_t { kRelu, kTanh, kSigmoid, kSilu, kExp, kLog, kAbs };
enum class Operator : std::uint8_t { kAdd, kSubtract, kMultiply, kDivide };
enum class Rule : std::uint8_t { kSgd, kRmsprop, kAdam };

/// One optimiser step: w = keep w - rate direction, where the direction comes from g = scale * gradient.
template <class T>
struct Update {
  Rule rule = Rule::kSgd;
  T scale = 1, keep = 1, rate = 0;
  T mean_decay = 0, mean_gain = 1;      // mean = mean_decay mean + mean_gain g
  T square_decay = 0, square_gain = 1;  // square = square_decay square + square_gain g^2
  T epsilon = 0;
};

/// One query and the keys that it attends over. Scores are dot products, and the keys are also the values.
template <class T>
struct Attending {
  const T* query = nullptr;
  Matrix<const T> keys{};
  T* weights = nullptr;  // out: keys.rows of them
};

/// A line of `count` squares of `size` by `size` pixels, in an image whose lines are `line` numbers long.
struct Squares {
  Index count, size, channels, line;
};

/// The rows of a bank of filters, which has a column for each. With u = mix . x, and v = u - u's first value:
///
///     z[mode] = pole[mode] z[mode] + v        response = level (u's first value) + direct v + sum Re(gain z)
struct FilterRows {
  static constexpr Index kModes = 3, kThresholds = 4;
  enum Row : std::uint8_t {
    kPoleReal = 0,
    kPoleImaginary = kModes,
    kGainReal = 2 * kModes,
    kGainImaginary = 3 * kModes,
    kDirect = 4 * kModes,
    kLevel = kDirect + 1,
    kThreshold = kLevel + 1,
    kMix = kThreshold + kThresholds  // and on, a row for each channel
  };
};

/// One sequence, and the filters to run over it.
template <class T>
struct Filtering {
  Matrix<const T> x, filters;
};

/// One sequence, and a causal filter for each of its channels: y[t] = silu(bias + sum of taps[k] x[t - reach + k]).
template <class T>
struct ChannelFilter {
  Matrix<const T> x;
  Matrix<const T> taps;  // reach + 1 rows
  const T* bias;
  Rows<const T> earlier;  // the `reach` steps before x
};

template <class T>
struct ChannelFilterGradients {
  Rows<const T> y;
  Rows<T> x, earlier;  // `earlier` is added to
  Rows<T> taps;        // added to, as is `bias`
  T* bias;
};

/// Steps of one sequence under Mamba's selective scan. For each channel and each of its states n:
///
///     dt = softplus(step)     h[n] = exp(dt rates[n]) h[n] + dt b[n] u     y = (sum of c[n] h[n] + skip u) silu(gate)
template <class T>
struct ScanSteps {
  Rows<T> u, step, gate;  // a column a channel
  Rows<T> b, c;           // a column a state

  PYRNN_INLINE ScanSteps from(Index row, Index channel = 0) const {
    return {u.from(row, channel), step.from(row, channel), gate.from(row, channel), b.from(row), c.from(row)};
  }
};

template <class T>
struct Scan {
  Index steps;
  ScanSteps<const T> x;
  Matrix<const T> rates;  // a row a state, and a column a channel
  const T* skip;
};

template <class T>
struct ScanGradients {
  Rows<const T> y;
  ScanSteps<T> x;
  Rows<T> h;      // in: after the last step. Out: before the first
  Rows<T> rates;  // added to, as is `skip`
  T* skip;
};

/// The vectors of scratch space that the scan's backward needs.
constexpr Index scan_scratch(Index steps, Index states) { return 4 * (steps + 1) * (states + 1); }

/// A run of values, or one value that stands for each of them.
template <class T>
struct Operand {
  const T* values;
  bool repeated;
};

/// A row's mean, and 1 / its deviation.
template <class T>
struct Moments {
  T mean, scale;
};

/// The logarithm of 0 in a trellis. It is finite, so that the difference of two is not NaN.
template <class T>
inline constexpr T kImpossible = static_cast<T>(-1e30);

/// From the scores of CTC's states to those of entering each at the next step, or `backward` at the one before.
/// A row has `pairs` blanks, an unused state, and `pairs` labels; blank i comes before label i.
template <class T>
struct CtcStep {
  T* to = nullptr;
  const T* from = nullptr;
  const T* repeats = nullptr;  // 1 where a label equals the one before, and else 0
  Index pairs = 0;             // a multiple of the lanes
  bool backward = false;
};

/// A sum of odds below this may have lost terms to underflow. It is the root of the smallest normal number.
template <class T>
inline constexpr T kFaint = static_cast<T>(sizeof(T) == 4 ? 0x1p-63 : 0x1p-511);

template <class T>
struct Kernels {
  Index lanes, panel;

  void (*multiply)(const Product<T>&);
  /// For benchmarks: `rounds` of multiply-adds on registers alone. Returns how many operations that was.
  double (*spin)(Index rounds);
  /// Packs `columns` of the k rows that `rows` points to.
  void (*pack)(const T* const* rows, Index k, Range columns, T* panels);
  /// Packs the transpose of `w`.
  void (*pack_transposed)(Matrix<const T> w, T* panels);

  void (*forward_step[static_cast<int>(Maths::kCount)])(const ForwardStep<T>&);
  void (*backward_step[static_cast<int>(Maths::kCount)])(const BackwardStep<T>&);
  void (*recall_h)(Matrix<T> h, Rows<const T> saved, Index slot, Rows<const T> c);

  void (*copy)(T* to, const T* from, Index n);
  void (*add)(T* to, const T* from, Index n);
  void (*add_rows)(T* to, Matrix<const T> from);
  void (*sum_down)(T* to, Matrix<const T> from, double divisor);
  void (*apply)(Function, T* y, const T* x, Index n);
  /// `kept` is x for silu, log and abs, and y for the others.
  void (*apply_backward)(Function, T* dx, const T* kept, const T* dy, Index n);
  void (*combine)(Operator, T* to, Operand<T> a, Operand<T> b, Index n);
  T (*total)(const T* values, Index n);
  Moments<T> (*normalize)(T* y, const T* x, const T* gain, const T* bias, Index n, T epsilon);
  /// Adds to d_gain, and to d_bias if that is not null.
  void (*normalize_backward)(T* dx, T* d_gain, T* d_bias, const T* x, const T* gain, const T* dy, Index n, Moments<T>);
  /// Zeroes a share `rate` of the values and scales the rest up. The mask depends on `key` and the column alone.
  void (*dropout)(T* to, const T* from, Index n, double rate, std::uint64_t key);
  /// Keeps each column's running maximum, and the step that it came from.
  void (*running_max)(T* best, T* best_step, const T* row, Index n, T step);

  /// Replaces logits by scale * softmax, and returns log(sum(exp(logits))).
  T (*softmax)(T* logits, Index n, T scale);
  void (*softmax_backward)(T* dx, const T* y, const T* dy, Index n);
  void (*log_softmax)(T* logits, Index n);
  /// Replaces outputs by scale * dE/doutput, and returns E. NaN targets are skipped.
  T (*pointwise_loss)(Loss, T* outputs, const T* targets, const T* quantiles, Index n, T scale);
  /// Returns the highest score in `from`, which it takes off the results.
  T (*ctc_step)(const CtcStep<T>&);

  void (*attend)(const Attending<T>&, T* context);

  void (*filter_channels)(const ChannelFilter<T>&, Rows<T> y);
  void (*filter_channels_backward)(const ChannelFilter<T>&, const ChannelFilterGradients<T>&);
  /// Updates h, which is laid out as the rates are. y may be absent.
  void (*selective_scan)(const Scan<T>&, Rows<T> h, Rows<T> y);
  /// Finds the states again from `h`, which is that before the first step.
  void (*selective_scan_backward)(const Scan<T>&, Rows<const T> h, const ScanGradients<T>&, T* scratch);

  /// to = a + b - peak. Returns the peak: the largest of a + b, and at least the lowest finite number.
  T (*add_below_peak)(T* to, const T* a, const T* b, Index n);
  /// best[j] = max_i scores[i] + moves[i][j].
  void (*best_moves)(Matrix<const T> moves, const T* scores, T* best);
  /// sums = odds move_odds, and log_sums = log(sums) + peaks. Returns whether any sum is faint.
  bool (*sum_moves)(Matrix<const T> move_odds, const T* odds, const T* peaks, T* sums, T* log_sums);
  /// Replaces each sum by mass / sum, or by 0 if it is faint. Then next = (sums move_odds) * odds.
  void (*spread_mass)(Matrix<const T> move_odds, const T* odds, const T* mass, T* sums, T* next);

  void (*max_of_squares)(Squares, const T* x, T* y);
  void (*max_of_squares_backward)(Squares, const T* x, const T* y, const T* dy, T* dx);

  void (*filter_responses)(const Filtering<T>&, Rows<T> responses);
  /// A row for each threshold with the share of the steps above it, and then one with their mean age, as a share of
  /// the length. A step counts in part until it is 1 above, so rounding cannot make a feature jump.
  void (*filter_features)(const Filtering<T>&, Rows<T> features);

  double (*sum_of_squares)(const T* values, Index n);
  /// `mean` is null without momentum, and `square` for SGD.
  void (*update)(const Update<T>&, T* weights, const T* gradient, T* mean, T* square, Index n);
};

struct InstructionSet {
  const char* name;
  Kernels<float> float32;
  Kernels<double> float64;
};

}  // namespace pyrnn
