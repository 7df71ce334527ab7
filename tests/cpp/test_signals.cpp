// Convolution and pooling of images, and the filter bank: against their definitions and finite differences.
#include <complex>

#include "ops/filter_bank.hpp"
#include "ops/images.hpp"
#include "tables.hpp"

namespace pyrnn::test {
namespace {

/// The numbers that a filter reads at one pixel, with zeros outside the image.
Values square_around(const double* image, ImageShape shape, Index kernel, Index pixel) {
  Values square;
  for (Index tap = 0; tap < kernel * kernel; ++tap) {
    const Index line = pixel / shape.width + tap / kernel - (kernel - 1) / 2;
    const Index column = pixel % shape.width + tap % kernel - (kernel - 1) / 2;
    const bool inside = line >= 0 && line < shape.height && column >= 0 && column < shape.width;
    for (Index channel = 0; channel < shape.channels; ++channel)
      square.push_back(inside ? image[line * shape.line() + column * shape.channels + channel] : 0);
  }
  return square;
}

TEST_CASE("a convolution of images") {
  on_each_set([] {
    Random random;
    const ImageShape shape{3, 4, 2};
    for (const Index kernel : {1, 2, 3}) {
      const Index outputs = 5, depth = kernel * kernel * shape.channels, pixels = shape.pixels();
      Table x(2, pixels * shape.channels, random), dy(2, pixels * outputs, random);
      Table weight(outputs, depth, random), bias(1, outputs, random);
      const auto defined = [&] {
        Table y(x.rows, dy.columns);
        for (Index place = 0; place < x.rows * pixels; ++place) {
          const Values square = square_around(x[place / pixels], shape, kernel, place % pixels);
          for (Index unit = 0; unit < outputs; ++unit)
            y[0][place * outputs + unit] = dot(square.data(), weight[unit], depth) + bias[0][unit];
        }
        return y;
      };
      const Linear<double> weights(weight.matrix(), bias[0], true, 1);
      const Convolution2d<double> convolution{weights, shape, kernel};
      Table y(2, dy.columns), dx(2, x.columns), d_weight(outputs, depth), d_bias(1, outputs);
      convolution.forward(x.matrix(), y.matrix());
      convolution.backward(x.matrix(), dy.matrix(), d_weight[0], d_bias[0], dx.matrix());
      CHECK_LE(largest_difference(y.values, defined().values), 1e-13);
      for (const auto& [found, source] : {std::pair{&dx, &x}, {&d_weight, &weight}, {&d_bias, &bias}})
        CHECK_LE(largest_difference(found->values, finite_differences(*source, dy, defined)), 1e-7);
    }
  });
}

TEST_CASE("the maximum of each square of pixels") {
  on_each_set([] {
    Random random;
    for (const Index channels : {1, 19}) {
      const MaxPooling2d<double> pooling{{3, 5, channels}, 2};
      Table x(1, 15 * channels, random), dy(1, 2 * channels, random), y(1, dy.columns), dx(1, x.columns);
      const auto defined = [&] {
        Table largest(1, dy.columns);
        for (Index i = 0; i < dy.columns; ++i) {
          const double* corner = x[0] + i / channels * 2 * channels + i % channels;
          largest[0][i] = std::max({corner[0], corner[channels], corner[5 * channels], corner[6 * channels]});
        }
        return largest;
      };
      pooling.forward(x.matrix(), y.matrix());
      pooling.backward(x.matrix(), y.matrix(), dy.matrix(), dx.matrix());
      CHECK_EQ(largest_difference(y.values, defined().values), 0);
      CHECK_LE(largest_difference(dx.values, finite_differences(x, dy, defined)), 1e-7);
    }
  });
}

/// One filter's responses to its mixed input.
Values responses_of(Table& filters, Index filter, const Values& mixed) {
  using enum FilterRows::Row;
  std::complex<double> states[FilterRows::kModes];
  Values responses;
  for (const double input : mixed) {
    double response = filters[kLevel][filter] * mixed[0] + filters[kDirect][filter] * (input - mixed[0]);
    for (Index mode = 0; mode < FilterRows::kModes; ++mode) {
      const std::complex pole(filters[kPoleReal + mode][filter], filters[kPoleImaginary + mode][filter]);
      const std::complex gain(filters[kGainReal + mode][filter], filters[kGainImaginary + mode][filter]);
      states[mode] = pole * states[mode] + (input - mixed[0]);
      response += (gain * states[mode]).real();
    }
    responses.push_back(response);
  }
  return responses;
}

TEST_CASE("a filter bank's features") {
  on_each_set([] {
    Random random;
    const Index count = 2 * 67, lengths[] = {70, 0, 1, 9};
    const std::vector<Range> sequences = ranges_of(lengths);
    Table x(80, 3, random), filters(FilterRows::kMix + x.columns, count, random);
    std::transform(filters[0], filters[FilterRows::kGainReal], filters[0], [](double v) { return std::tanh(v) * 0.7; });
    Table y(4, kFilterFeatures * count), defined(4, y.columns);
    for (Index task = 0; task < y.rows * count; ++task) {
      const Index sample = task / count, filter = task % count;
      Values mixed;
      for (Index step = sequences[sample].begin; step < sequences[sample].end; ++step) {
        mixed.push_back(0);
        for (Index c = 0; c < x.columns; ++c) mixed.back() += x[step][c] * filters[FilterRows::kMix + c][filter];
      }
      if (filter >= count / 2) std::ranges::reverse(mixed);
      const Values responses = responses_of(filters, filter, mixed);
      const auto steps = static_cast<double>(most(lengths[sample], 1));
      for (Index i = 0; i < FilterRows::kThresholds; ++i) {
        double above = 0, ages = 0, age = steps;
        for (const double response : responses) {
          const double part = std::clamp(response - filters[FilterRows::kThreshold + i][filter], 0.0, 1.0);
          above += part;
          ages += part * age--;
        }
        defined[sample][i * count + filter] = above / steps;
        defined[sample][(FilterRows::kThresholds + i) * count + filter] = ages / std::max(above, 1.0) / steps;
      }
    }
    filter_bank<double>(x.matrix(), sequences, filters.matrix(), y.matrix());
    CHECK_LE(largest_difference(y.values, defined.values), 1e-12);
  });
}

}  // namespace
}  // namespace pyrnn::test
