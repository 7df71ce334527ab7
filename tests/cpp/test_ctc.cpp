// CTC against the sum over every path, and the front end's convolution against its definition.
#include "ops/ctc.hpp"
#include "ops/frame_convolution.hpp"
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

TEST_CASE("a convolution of frames and its gradients follow their definition") {
  Random random;
  for (const Bands bands : {Bands{3, 7, 2, 3, 2}, Bands{2, 4, 1, 5, 2}, Bands{4, 1, 5, 1, 1}, Bands{4, 16, 9, 3, 2}}) {
    const Index steps = 130, frames = 2 * steps, outputs = 19, depth = bands.depth(), size = bands.frame_size();
    const Range sequence{0, frames};
    std::vector<Id> taps(steps * bands.frames);
    tapped_rows({&sequence, 1}, {&steps, 1}, {bands.frames, 2, 1, -1}, taps.data());
    const std::vector<double> x = random.values(frames * size), w = random.values(outputs * depth);
    const std::vector<double> b = random.values(outputs), dy = random.values(steps * bands.patches() * outputs);

    std::vector<double> y(dy.size()), dx(x.size()), dw(w.size()), db(b.size());
    for (Index i = 0; i < std::ssize(y); ++i) {
      const Index output = i % outputs, patch = i / outputs % bands.patches(), step = i / outputs / bands.patches();
      const auto each_term = [&](const auto& body) {
        for (Index j = 0; j < depth; ++j) {
          const Index frame = taps[step * bands.frames + j / bands.run()];
          const Index at = patch * bands.stride * bands.channels - bands.margin() + j % bands.run();
          if (frame >= 0 && at >= 0 && at < size) body(output * depth + j, frame * size + at);
        }
      };
      y[i] = b[output];
      each_term([&](Index weight, Index input) { y[i] += w[weight] * x[input]; });
      y[i] = std::max(y[i], 0.0);
      const double dz = y[i] > 0 ? dy[i] : 0;
      db[output] += dz;
      each_term([&](Index weight, Index input) {
        dw[weight] += dz * x[input];
        dx[input] += dz * w[weight];
      });
    }

    const Linear<double> weights(contiguous(w.data(), outputs, depth), b.data(), true);
    const FrameConvolution<double> op{weights, bands, contiguous(x.data(), frames, size),
                                      contiguous<const Id>(taps.data(), steps, bands.frames)};
    std::vector<double> got_y(y.size()), got_dx(dx.size(), 1), got_dw(dw.size(), 1), got_db(db.size(), 1);
    op.forward(got_y.data());
    op.weight_gradients(got_y.data(), dy.data(), got_dw.data(), got_db.data());
    op.input_gradient(got_y.data(), dy.data(), {got_dx.data(), size});
    CHECK_LE(largest_difference(got_y, y), 1e-11);
    CHECK_LE(largest_difference(got_dx, dx), 1e-11);
    CHECK_LE(largest_difference(got_dw, dw), 1e-11);
    CHECK_LE(largest_difference(got_db, db), 1e-11);
  }
}

}  // namespace
}  // namespace pyrnn::test
