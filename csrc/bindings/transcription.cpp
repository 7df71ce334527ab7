// Binds CTC, and the patches of a transcriber's front end.
#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "ops/bands.hpp"
#include "ops/ctc.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

Bands checked_bands(Id frames, Id count, Id channels, Id kernel, Id stride) {
  if (std::min({frames, count, channels, kernel, stride}) < 1) refuse("the bands' sizes", "must be at least 1");
  checked_product(checked_product(frames, channels), Index{count} + kernel);
  return {frames, count, channels, kernel, stride};
}

}  // namespace

template <class T>
void bind_transcription(py::module_& module) {
  module.def("ctc", [](handle logit_array, handle length_array, handle label_array, handle label_length_array,
                       handle scale_array) {
    const std::vector<Index> lengths = lengths_of(length_array, "lengths");
    const std::vector<Index> label_lengths = lengths_of(label_length_array, "label lengths");
    if (label_lengths.size() != lengths.size()) refuse("label lengths", "must be as many as the lengths");
    const auto logits = matrix<T>(logit_array, "logits", checked_total(lengths));
    if (logits.columns == 0) refuse("logits", "must have a column for the blank");
    const auto labels = elements<const Id>(label_array, "labels", {checked_total(label_lengths)});
    check_ids(labels, "labels", 1, logits.columns);
    const T* scales = optional_elements<const T>(scale_array, "scales", {std::ssize(lengths)});
    const Output<double> losses({std::ssize(lengths)});
    interruptibly([&] { ctc(logits, ranges_of(lengths), labels, ranges_of(label_lengths), scales, losses.data()); });
    return losses.object();
  });
  module.def("unfold_bands", [](handle window_array, Id frames, Id count, Id channels, Id kernel, Id stride) {
    const Bands bands = checked_bands(frames, count, channels, kernel, stride);
    const auto windows = matrix<const T>(window_array, "windows", kAny, frames * bands.frame_size());
    const Output<T> patches({windows.rows * bands.patches(), frames * bands.run()});
    interruptibly([&] { unfold_bands(windows, bands, patches.rows()); });
    return patches.object();
  });
  module.def("fold_bands", [](handle patch_array, Id frames, Id count, Id channels, Id kernel, Id stride) {
    const Bands bands = checked_bands(frames, count, channels, kernel, stride);
    const auto d_patches = matrix<const T>(patch_array, "patches", kAny, frames * bands.run());
    const Index rows = d_patches.rows / bands.patches(), columns = frames * bands.frame_size();
    const Output<T> d_windows({rows, columns});
    interruptibly([&] { fold_bands<T>(d_patches, bands, {d_windows.rows(), rows, columns}); });
    return d_windows.object();
  });
}

template void bind_transcription<float>(py::module_&);
template void bind_transcription<double>(py::module_&);

}  // namespace pyrnn::bindings
