// Convolution and pooling of images, each of which is one row: (height, width, channels).
#pragma once

#include <cstring>

#include "engine/linear.hpp"
#include "ops/rows.hpp"

namespace pyrnn {

struct ImageShape {
  Index height, width, channels;

  Index line() const { return width * channels; }
  Index pixels() const { return height * width; }
};

/// Makes a convolution the one matrix product, over a row for each pixel that holds the square around it. It lays out
/// a band of lines at a time, which stays in the cache. Each thread has one of its own.
template <class T>
class Patches {
 public:
  Patches(ImageShape image, Index kernel)
      : image_(image),
        kernel_(kernel),
        run_(kernel * image.channels),
        band_(least(image.height, 1 + kBandNumbers / (image.width * depth()))),
        padded_(Grid<T>::zeros(image.height + kernel - 1, padded_line())),
        rows_(band_ * image.width, depth() + kPiece) {}

  Index depth() const { return kernel_ * run_; }

  /// Calls body(pixels, rows) for each band of an image.
  template <class Body>
  void read(const T* image, const Body& body) const {
    for (Index line = 0; line < image_.height; ++line)
      kernels<T>().copy(inside(line), image + line * image_.line(), image_.line());
    each_band([&](Range lines, Range pixels) {
      each_run(lines, [run = run_](T* patch, const T* source) {
        // The last piece spills over, into a place that is written next or is padding.
        for (Index at = 0; at < run; at += kPiece) std::memcpy(patch + at, source + at, sizeof(T) * kPiece);
      });
      body(pixels, Matrix<const T>{rows_.from(0), pixels.size(), depth()});
    });
  }

  /// The transpose of `read`: body(pixels, rows) fills each band's rows, and they are summed into the image.
  template <class Body>
  void write(T* image, const Body& body) const {
    const Kernels<T>& k = kernels<T>();
    for (Index line = 0; line < image_.height + kernel_ - 1; ++line) std::fill_n(padded_[line], padded_line(), T{});
    each_band([&](Range lines, Range pixels) {
      body(pixels, rows_.from(0));
      each_run(lines, [&](const T* patch, T* sums) { k.add(sums, patch, run_); });
    });
    for (Index line = 0; line < image_.height; ++line)
      k.copy(image + line * image_.line(), inside(line), image_.line());
  }

 private:
  static constexpr Index kBandNumbers = 1 << 14, kPiece = 4;

  Index padded_line() const { return (image_.width + kernel_ - 1) * image_.channels; }
  T* inside(Index line) const { return padded_[line + (kernel_ - 1) / 2] + (kernel_ - 1) / 2 * image_.channels; }

  void each_band(const auto& body) const {
    for (Index first = 0; first < image_.height; first += band_) {
      const Index end = least(first + band_, image_.height);
      body(Range{first, end}, Range{first * image_.width, end * image_.width});
    }
  }

  /// A square is `kernel` runs of numbers that lie side by side in the image too.
  void each_run(Range lines, const auto& body) const {
    const Index width = image_.width, channels = image_.channels;
    for (Index line = lines.begin; line < lines.end; ++line) {
      for (Index down = 0; down < kernel_; ++down) {
        const Rows<T> patches = rows_.from((line - lines.begin) * width, down * run_);
        T* const source = padded_[line + down];
        for (Index across = 0; across < width; ++across) body(patches[across], source + across * channels);
      }
    }
  }

  ImageShape image_;
  Index kernel_, run_, band_;
  Grid<T> padded_, rows_;
};

/// The weights are (outputs, kernel * kernel * channels). Zeros around the image keep its size.
template <class T>
struct Convolution2d {
  const Linear<T>& weights;
  ImageShape image;
  Index kernel;

  void forward(Matrix<const T> x, Rows<T> y) const {
    const Index outputs = weights.outputs();
    parallel_ranges(x.rows, work() * static_cast<double>(x.rows), 1, [&](Range own) {
      const Patches<T> patches(image, kernel);
      each_in(own, work(), [&](Index i) {
        patches.read(x[i], [&](Range pixels, Matrix<const T> rows) {
          weights.forward(rows, rows.rows, {y[i] + pixels.begin * outputs, outputs}, {0, outputs});
        });
      });
    });
  }

  /// `dx` may be absent.
  void backward(Matrix<const T> x, Rows<const T> dy, T* d_weight, T* d_bias, Rows<T> dx) const {
    const Index outputs = weights.outputs(), depth = weights.inputs(), size = outputs * depth;
    const Index parts = most(1, least(x.rows, threads_for(work() * static_cast<double>(x.rows))));
    const Grid<T> sums = Grid<T>::zeros(parts, size + outputs);  // each part's weight gradient, and then its bias's
    parallel_for(parts, [&](Index part) {
      const Patches<T> patches(image, kernel), d_patches(image, kernel);
      each_in(part_of(x.rows, part, parts), work(), [&](Index i) {
        const auto dy_of = [&](Range pixels) { return contiguous(dy[i], image.pixels(), outputs).slice(pixels); };
        patches.read(x[i], [&](Range pixels, Matrix<const T> rows) {
          weight_gradient<T>(dy_of(pixels), row_pointers(rows).data(), contiguous(sums[part], outputs, depth),
                             sums[part] + size, true, 1, weights.precision());
        });
        if (!dx) return;
        d_patches.write(dx[i], [&](Range pixels, Rows<T> rows) {
          weights.backward(dy_of(pixels), pixels.size(), rows, {0, depth});
        });
      });
    });
    for (Index part = 1; part < parts; ++part) kernels<T>().add(sums[0], sums[part], size + outputs);
    kernels<T>().copy(d_weight, sums[0], size);
    kernels<T>().copy(d_bias, sums[0] + size, outputs);
  }

  double work() const {
    return static_cast<double>(image.pixels()) * static_cast<double>(weights.inputs() * padded<T>(weights.outputs()));
  }
};

/// The maximum of each square of `size` by `size` pixels. Those at the edges that fill no square are left out.
template <class T>
struct MaxPooling2d {
  ImageShape image;
  Index size;

  ImageShape pooled() const { return {image.height / size, image.width / size, image.channels}; }

  void forward(Matrix<const T> x, Rows<T> y) const {
    each_row(x.rows, copy_work(x.columns), [&](Index i) {
      each_line([&](Index from, Index to) { kernels<T>().max_of_squares(squares(), x[i] + from, y[i] + to); });
    });
  }

  void backward(Matrix<const T> x, Rows<const T> y, Rows<const T> dy, Rows<T> dx) const {
    each_row(x.rows, copy_work(x.columns), [&](Index i) {
      if (image.height % size != 0 || image.width % size != 0) std::fill_n(dx[i], x.columns, T{});
      each_line([&](Index from, Index to) {
        kernels<T>().max_of_squares_backward(squares(), x[i] + from, y[i] + to, dy[i] + to, dx[i] + from);
      });
    });
  }

  Squares squares() const {
    return {.count = pooled().width, .size = size, .channels = image.channels, .line = image.line()};
  }

  /// Calls body with the places where each line of squares starts, in the image and in the pooled one.
  void each_line(const auto& body) const {
    const ImageShape smaller = pooled();
    for (Index line = 0; line < smaller.height; ++line) body(line * size * image.line(), line * smaller.line());
  }
};

}  // namespace pyrnn
