// A strided convolution over time and the bands of a spectrogram, or the height of a line of print.
#pragma once

#include <cstring>

#include "engine/linear.hpp"
#include "ops/convolution.hpp"

namespace pyrnn {

/// A step reads `frames` frames, each of (count, channels). A patch is (frames, kernel, channels) around every
/// `stride`-th band, with zeros beyond the first and last.
struct Bands {
  Index frames, count, channels, kernel, stride;

  Index patches() const { return ceil_div(count, stride); }  // of a step
  Index run() const { return kernel * channels; }            // what a patch takes from one frame
  Index depth() const { return frames * run(); }
  Index frame_size() const { return count * channels; }
  Index margin() const { return kernel / 2 * channels; }
};

/// The patches of a few steps, as rows that stay in the cache. Each thread has one of its own.
///
/// `taps` has a row for each step: the rows of the frames that it reads, or -1 for zeros.
template <class T>
class BandPatches {
 public:
  explicit BandPatches(const Bands& bands)
      : bands_(bands),
        padded_(Grid<T>::zeros(bands.frames, bands.frame_size() + bands.run())),
        rows_(steps(bands) * bands.patches(), bands.depth() + 1) {}

  /// How many it holds: as many as fill the rows that a product takes at a time.
  static Index steps(const Bands& bands) { return ceil_div(96, bands.patches()); }

  Matrix<T> rows(Index steps) const { return {rows_.from(0), steps * bands_.patches(), bands_.depth()}; }

  Matrix<const T> read(Rows<const T> x, Matrix<const Id> taps) const {
    const Index patches = bands_.patches(), run = bands_.run(), hop = bands_.stride * bands_.channels;
    for (Index step = 0; step < taps.rows; ++step) {
      for (Index tap = 0; tap < taps.columns; ++tap) {
        T* const inside = padded_[tap] + bands_.margin();
        if (taps[step][tap] < 0) std::fill_n(inside, bands_.frame_size(), T{});
        else k_.copy(inside, x[taps[step][tap]], bands_.frame_size());
      }
      for (Index tap = 0; tap < taps.columns; ++tap)
        copy_runs({rows_.from(step * patches, tap * run), patches, run}, {padded_[tap], hop});
    }
    return rows(taps.rows);
  }

  /// The transpose of `read`: adds the rows to those frames of `dx` that are in `own`.
  void add_to(Rows<T> dx, Range own, Matrix<const Id> taps) const {
    const Index patches = bands_.patches(), run = bands_.run(), size = bands_.frame_size();
    for (Index step = 0; step < taps.rows; ++step) {
      for (Index tap = 0; tap < taps.columns; ++tap) {
        const Index frame = taps[step][tap];
        if (frame < own.begin || frame >= own.end) continue;
        for (Index patch = 0; patch < patches; ++patch) {
          const Index first = patch * bands_.stride * bands_.channels - bands_.margin(), cut = most(0, -first);
          const T* const from = rows_[step * patches + patch] + tap * run;
          k_.add(dx[frame] + (first + cut), from + cut, least(run, size - first) - cut);
        }
      }
    }
  }

 private:
  /// A first layer's runs are so short that a call would cost more than the copy. Two overlapping pieces cover those.
  void copy_runs(Matrix<T> to, Rows<const T> from) const {
    constexpr Index kPiece = 4;
    const Index rest = to.columns - kPiece;
    if (rest < 0 || rest > kPiece) {
      for (Index row = 0; row < to.rows; ++row) k_.copy(to[row], from[row], to.columns);
      return;
    }
    for (Index row = 0; row < to.rows; ++row) {
      std::memcpy(to[row], from[row], kPiece * sizeof(T));
      std::memcpy(to[row] + rest, from[row] + rest, kPiece * sizeof(T));
    }
  }

  const Kernels<T>& k_ = kernels<T>();
  Bands bands_;
  Grid<T> padded_, rows_;
};

/// y = relu(patches W^T + b). A step's row of y is (patches, outputs), and y and its gradient are contiguous.
template <class T>
struct FrameConvolution {
  const Linear<T>& weights;
  Bands bands;
  Matrix<const T> x;
  Matrix<const Id> taps;

  Index width() const { return bands.patches() * weights.outputs(); }

  void forward(T* y) const {
    const Index outputs = weights.outputs();
    parallel_ranges(taps.rows, work(taps.rows), 1, [&](Range own) {
      const BandPatches<T> patches(bands);
      each_block(own, [&](Range steps) {
        const Matrix<const T> rows = patches.read(x, taps.slice(steps));
        T* const part = y + steps.begin * width();
        weights.forward(rows, rows.rows, {part, outputs}, {0, outputs});
        kernels<T>().apply(Function::kRelu, part, part, steps.size() * width());
      });
    });
  }

  /// Sums the transpose of the weights' gradient, since then only the narrow operand has to be packed.
  void weight_gradients(const T* y, const T* dy, T* d_weight, T* d_bias) const {
    const Index outputs = weights.outputs(), depth = bands.depth(), size = depth * outputs;
    const Index parts = most(1, least(taps.rows, threads_for(work(taps.rows))));
    const Grid<T> sums = Grid<T>::zeros(parts, size + outputs);  // each part's weight gradient, and then its bias's
    parallel_for(parts, [&](Index part) {
      const BandPatches<T> patches(bands);
      each_block_backward(part_of(taps.rows, part, parts), y, dy, [&](Range steps, Matrix<const T> dz) {
        weight_gradient<T>(patches.read(x, taps.slice(steps)), row_pointers(dz).data(),
                           contiguous(sums[part], depth, outputs), nullptr, true, 1, weights.precision());
        kernels<T>().add_rows(sums[part] + size, dz);
      });
    });
    for (Index part = 1; part < parts; ++part) kernels<T>().add(sums[0], sums[part], size + outputs);
    transpose_each<T>(sums[0], 1, depth, outputs, d_weight);
    kernels<T>().copy(d_bias, sums[0] + size, outputs);
  }

  /// Threads share out the frames, so a step that reads those of two is worked out by both.
  void input_gradient(const T* y, const T* dy, Rows<T> dx) const {
    parallel_ranges(x.rows, work(taps.rows), 1, [&](Range own) {
      const BandPatches<T> patches(bands);
      for (Index frame = own.begin; frame < own.end; ++frame) std::fill_n(dx[frame], x.columns, T{});
      each_block_backward(steps_that_read(own), y, dy, [&](Range steps, Matrix<const T> dz) {
        weights.backward(dz, dz.rows, patches.rows(steps.size()), {0, bands.depth()});
        patches.add_to(dx, own, taps.slice(steps));
      });
    });
  }

  double work(Index steps) const {
    return static_cast<double>(steps * bands.patches()) *
           static_cast<double>(bands.depth() * padded<T>(weights.outputs()));
  }

  Range steps_that_read(Range frames) const {
    const auto reads = [&](Index step) {
      return std::any_of(taps[step], taps[step] + taps.columns,
                         [&](Id row) { return row >= frames.begin && row < frames.end; });
    };
    Range steps{0, taps.rows};
    while (steps.size() > 0 && !reads(steps.begin)) ++steps.begin;
    while (steps.size() > 0 && !reads(steps.end - 1)) --steps.end;
    return steps;
  }

  void each_block(Range steps, const auto& body) const {
    const Index size = BandPatches<T>::steps(bands);
    each_in({0, ceil_div(steps.size(), size)}, work(size), [&](Index block) {
      const Index first = steps.begin + block * size;
      body(Range{first, least(first + size, steps.end)});
    });
  }

  /// Calls body(steps, dz), with the gradient of each patch's outputs before the relu.
  void each_block_backward(Range all, const T* y, const T* dy, const auto& body) const {
    const Buffer<T> dz(BandPatches<T>::steps(bands) * width());
    each_block(all, [&](Range steps) {
      const Index first = steps.begin * width();
      kernels<T>().apply_backward(Function::kRelu, dz.data(), y + first, dy + first, steps.size() * width());
      body(steps, contiguous<const T>(dz.data(), steps.size() * bands.patches(), weights.outputs()));
    });
  }
};

}  // namespace pyrnn
