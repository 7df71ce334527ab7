// Lays out the patches of a convolution along the bands of a spectrogram, or the height of a line of print.
#pragma once

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// A window holds `frames` frames side by side, each of (count, channels). A patch is (frames, kernel, channels) around
/// every `stride`-th band, with zeros beyond the first and last.
struct Bands {
  Index frames, count, channels, kernel, stride;

  Index patches() const { return ceil_div(count, stride); }  // of a window
  Index run() const { return kernel * channels; }            // what a patch takes from one frame
  Index frame_size() const { return count * channels; }
  Index margin() const { return kernel / 2 * channels; }
};

/// Calls body(window, padded). `padded` starts as zeros, and has a row for each frame with its margins.
template <class T, class Body>
void each_window(Index windows, const Bands& bands, const Body& body) {
  const double work = copy_work(bands.frames * bands.patches() * (bands.run() + 16));
  parallel_ranges(windows, work * static_cast<double>(windows), 1, [&](Range part) {
    const auto padded = Grid<T>::zeros(bands.frames, bands.frame_size() + bands.run());
    each_in(part, work, [&](Index window) { body(window, padded); });
  });
}

template <class T>
void unfold_bands(Matrix<const T> windows, const Bands& bands, Rows<T> patches) {
  const Kernels<T>& k = kernels<T>();
  each_window<T>(windows.rows, bands, [&](Index window, const Grid<T>& padded) {
    for (Index frame = 0; frame < bands.frames; ++frame) {
      k.copy(padded[frame] + bands.margin(), windows[window] + frame * bands.frame_size(), bands.frame_size());
    }
    for (Index patch = 0; patch < bands.patches(); ++patch) {
      T* const to = patches[window * bands.patches() + patch];
      for (Index frame = 0; frame < bands.frames; ++frame) {
        k.copy(to + frame * bands.run(), padded[frame] + patch * bands.stride * bands.channels, bands.run());
      }
    }
  });
}

/// The gradient of `unfold_bands`.
template <class T>
void fold_bands(Rows<const T> d_patches, const Bands& bands, Matrix<T> d_windows) {
  const Kernels<T>& k = kernels<T>();
  each_window<T>(d_windows.rows, bands, [&](Index window, const Grid<T>& padded) {
    for (Index frame = 0; frame < bands.frames; ++frame) {
      std::fill_n(padded[frame], bands.frame_size() + bands.run(), T{});
      for (Index patch = 0; patch < bands.patches(); ++patch) {
        const T* const from = d_patches[window * bands.patches() + patch] + frame * bands.run();
        k.add(padded[frame] + patch * bands.stride * bands.channels, from, bands.run());
      }
      k.copy(d_windows[window] + frame * bands.frame_size(), padded[frame] + bands.margin(), bands.frame_size());
    }
  });
}

}  // namespace pyrnn
