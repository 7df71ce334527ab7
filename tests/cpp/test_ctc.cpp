// CTC against the sum over every path, and the front end's patches against their definition.
#include "ops/bands.hpp"
#include "ops/ctc.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

constexpr Index kClasses = 3;

/// The loss of one sample. With a scale, the logits become its gradient.
template <class T>
double loss_of(std::vector<T>& logits, const std::vector<Id>& labels, const T* scale = nullptr) {
  const Range steps{0, std::ssize(logits) / kClasses}, target{0, std::ssize(labels)};
  double loss = 0;
  ctc<T>(contiguous(logits.data(), steps.end, kClasses), {&steps, 1}, labels, {&target, 1}, scale, &loss);
  return loss;
}

/// The same by enumeration.
template <class T>
double enumerated(const std::vector<T>& logits, const std::vector<Id>& labels, std::vector<double>& gradient) {
  const Index steps = std::ssize(logits) / kClasses;
  std::vector<double> softmax(logits.begin(), logits.end()), through(logits.size());
  for (Index t = 0; t < steps; ++t) kernels<double>().softmax(&softmax[t * kClasses], kClasses, 1);
  double total = 0;
  for (Index path = 0; path < std::lround(std::pow(kClasses, steps)); ++path) {
    std::vector<Id> spelled;
    double probability = 1;
    for (Index t = 0, rest = path, last = 0; t < steps; ++t, last = rest % kClasses, rest /= kClasses) {
      probability *= softmax[t * kClasses + rest % kClasses];
      if (rest % kClasses && rest % kClasses != last) spelled.push_back(static_cast<Id>(rest % kClasses));
    }
    if (spelled != labels) continue;
    total += probability;
    for (Index t = 0, rest = path; t < steps; ++t, rest /= kClasses) {
      through[t * kClasses + rest % kClasses] += probability;
    }
  }
  for (std::size_t i = 0; i < logits.size(); ++i) gradient.push_back(softmax[i] - through[i] / total);
  return -std::log(total);
}

TEST_CASE_TEMPLATE("ctc sums every path that spells the labels", T, float, double) {
  on_each_set([] {
    Random random;
    for (Index steps = 0; steps <= 6; ++steps) {
      for (const std::vector<Id>& labels : {std::vector<Id>{}, {2}, {1, 1}, {1, 2, 1}, {2, 1, 1, 2}, {1, 2, 1, 2, 1}}) {
        INFO(steps, " steps, ", labels.size(), " labels");
        std::vector<T> logits = random.values<T>(steps * kClasses, 3), spare = logits;
        std::vector<double> gradient;
        const T scale = 1;
        const double expected = enumerated(logits, labels, gradient), loss = loss_of(logits, labels, &scale);
        if (std::isinf(expected)) {
          CHECK_EQ(loss, HUGE_VAL);
          continue;
        }
        CHECK_LE(std::abs(loss - expected), 64 * kEpsilon<T>);
        CHECK_LE(std::abs(loss_of(spare, labels) - expected), 64 * kEpsilon<T>);
        CHECK_LE(largest_difference(logits, gradient), 32 * kEpsilon<T>);
      }
    }
  });
}

TEST_CASE_TEMPLATE("ctc finds the only path, with a label in every lane", T, float, double) {
  on_each_set([] {
    Random random;
    std::vector<Id> labels, path;
    for (Index count = 1; count <= kLongestRow; ++count) {
      labels.push_back(static_cast<Id>(1 + random.below(2)));
      if (!path.empty() && path.back() == labels.back()) path.push_back(0);
      path.push_back(labels.back());
      std::vector<T> logits = random.values<T>(std::ssize(path) * kClasses, 3), gradient = logits;
      const T scale = 0.5;
      const auto rows = contiguous(gradient.data(), std::ssize(path), kClasses);
      const double expected = softmax_cross_entropy<T>(rows, path.data(), nullptr, scale);
      CHECK_LE(std::abs(loss_of(logits, labels, &scale) - expected), 64 * kEpsilon<T> * (1 + expected));
      CHECK_LE(largest_difference(logits, gradient), 8 * kEpsilon<T>);
    }
  });
}

TEST_CASE("a patch holds the bands around its own, and folding is the transpose") {
  Random random;
  for (const Bands bands : {Bands{3, 7, 2, 3, 2}, Bands{2, 4, 1, 5, 2}, Bands{1, 1, 5, 1, 1}}) {
    const Index windows = 2, width = bands.frames * bands.frame_size(), depth = bands.frames * bands.run();
    const Index size = windows * bands.patches() * depth;
    const std::vector<double> x = random.values(windows * width), d_patches = random.values(size);
    std::vector<double> patches(size), dx(x.size()), expected(size), expected_dx(x.size());
    unfold_bands<double>(contiguous(x.data(), windows, width), bands, {patches.data(), depth});
    fold_bands<double>({d_patches.data(), depth}, bands, contiguous(dx.data(), windows, width));
    for (Index i = 0; i < size; ++i) {
      const Index patch = i / depth, frame = i % depth / bands.run(), tap = i % bands.run() / bands.channels;
      const Index band = patch % bands.patches() * bands.stride + tap - bands.kernel / 2;
      if (band < 0 || band >= bands.count) continue;
      const Index within = frame * bands.frame_size() + band * bands.channels + i % bands.channels;
      expected[i] = x[patch / bands.patches() * width + within];
      expected_dx[patch / bands.patches() * width + within] += d_patches[i];
    }
    CHECK(same_bits(patches, expected));
    CHECK(same_bits(dx, expected_dx));
  }
}

}  // namespace
}  // namespace pyrnn::test
