// Streams through the core without Python. The weights make an Elman unit a smoothing filter: h = x / 2 + h / 2.
#include "engine/stream.hpp"

#include <array>
#include <cstdio>

int main() {
  const pyrnn::Architecture shape{
      .cell = pyrnn::Cell::kElman, .inputs = 1, .hidden = 1, .bias = false, .activation = pyrnn::Activation::kIdentity};
  const float half = 0.5F;
  const std::array weights{pyrnn::Parameters<const float>{.weight_ih = &half, .weight_hh = &half}};  // PyTorch's layout
  const auto pack = std::make_shared<const pyrnn::Pack<float>>(shape, weights, /*trainable=*/false);

  pyrnn::Stream<float> stream(pack);
  for (const float x : {8.0F, 8.0F, 8.0F, 0.0F}) {
    float y = 0;
    stream.step(&x, &y);
    std::printf("%g\n", y);
  }
}
