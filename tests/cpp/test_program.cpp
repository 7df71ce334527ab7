// Programs: the bits of the engine, and writing on any number of threads.
#include "network.hpp"
#include "program/instructions.hpp"
#include "program/writing.hpp"

namespace pyrnn::test {
namespace {

namespace in = instructions;

/// Lays slots out as pyrnn/export/native.py does.
struct Builder {
  Slot add(Space space, Index width) {
    Index& size = space == Space::kState ? program.state_width : program.scratch_width;
    return {space, std::exchange(size, size + round_up(width, Grid<float>::kLine)), width};
  }

  Slot recur(Slot x, const std::shared_ptr<const Pack<float>>& pack) {
    const Architecture& shape = pack->architecture;
    const Slot y = add(Space::kScratch, shape.h_width()), h = add(Space::kState, shape.h_width());
    const Slot c = add(Space::kState, shape.c_width());
    const std::array<Index, 3> room = in::recurrent_scratch(*pack);
    const Slot scratch = add(Space::kScratch, room[0] + room[1] + room[2]);
    program.instructions.push_back(in::recur(y, x, h, c, scratch, *pack, 0, 0));
    program.packs.push_back(pack);
    return y;
  }

  void finish(Slot scores) {
    program.logits = program.scores = scores;
    program.head = program.answer = program.instructions.size();
  }

  Program<float> program;
};

TEST_CASE("a program's layer gives the bits of one call") {
  static constexpr Index kSequences = 7, kSteps = 5, kInputs = 3;
  on_each_set([] {
    for (const Variant& variant : variants(kInputs, 19)) {
      INFO(variant.name);
      Problem problem(variant.shape, std::vector<Index>(kSequences, kSteps));
      for (const char* name : {"h", "c"}) std::ranges::fill(problem.inputs[name], 0);
      Builder builder{{.inputs = kInputs}};
      const Slot x = builder.add(Space::kScratch, kInputs);
      builder.program.instructions.push_back(
          in::read<float>(x, in::Reading::kScaled, {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}, 0));
      builder.finish(builder.recur(x, pack_of<float>(problem)));

      const Index width = variant.shape.h_width();
      Runner<float> runner(builder.program, kSequences, kSequences);
      Values y(kSequences * kSteps * width);
      for (Index t = 0; t < kSteps; ++t) {
        runner.step({0, kSequences}, {problem.inputs["x"].data() + t * kInputs, kSteps * kInputs});
        for (Index row = 0; row < kSequences; ++row)
          std::copy_n(runner.scores(row), width, &y[(row * kSteps + t) * width]);
      }
      CHECK_UNARY(same_bits(y, solve<float>(problem, Run::kInfer).outputs["y"]));
    }
  });
}

TEST_CASE("taps and pooling follow the latest steps") {
  Builder builder{{.inputs = 1, .total_count = 4}};
  const Slot x = builder.add(Space::kScratch, 1), taps = builder.add(Space::kScratch, 3),
             sums = builder.add(Space::kState, 3);
  builder.program.instructions = {in::read<float>(x, in::Reading::kScaled, {{0, 0, 1}}, 0),
                                  in::taps<float>(taps, x, builder.add(Space::kState, 5), 2, false),
                                  in::pool<float>(sums, taps, Pooling::kSum, 1)};
  builder.finish(sums);
  Runner<float> runner(builder.program, 1, 1);
  for (const double raw : {1, 2, 3, 4, 5, 6, 7}) runner.step({0, 1}, {&raw, 0});
  CHECK_EQ(largest_difference(std::vector(runner.scores(0), runner.scores(0) + 3), Values{6, 15, 28}), 0);
}

TEST_CASE("what is written depends on neither the threads nor the other samples") {
  constexpr Index kTokens = 21, kSamples = 150, kWidth = 5;
  const Problem problem({.cell = Cell::kGru, .inputs = kWidth, .hidden = kTokens}, {});
  const std::vector<float> table = Random().values<float>(kTokens * kWidth, 3);
  Builder builder{{.inputs = 1, .products = 100'000}};
  const Slot x = builder.add(Space::kScratch, kWidth);
  builder.program.instructions.push_back(in::embed<float>(x, contiguous(table.data(), kTokens, kWidth), {0, 1}, 0));
  builder.finish(builder.recur(x, pack_of<float>(problem)));

  const Values first(kSamples, 1);
  const std::vector<Index> limits(kSamples, 12);
  const std::array<Id, 2> barred{0, -1}, prompt{4, 9};
  WritingJob<float> job{contiguous(first.data(), kSamples, 1),
                        prompt,
                        {},
                        {{barred.data(), 0}, kSamples, 2},
                        limits,
                        1,
                        {1.0, 15, 0.95, 7}};
  const auto written_on = [&](Index threads) {
    const Threads count(threads);
    std::vector<std::vector<Id>> texts;
    for (const WrittenSample& own : write(builder.program, job)) texts.push_back(own.tokens);
    return texts;
  };
  const auto alone = written_on(1);
  CHECK_UNARY(written_on(6) == alone);
  CHECK_UNARY(alone[0] != alone[1]);
  for (const std::vector<Id>& text : alone)
    CHECK_UNARY(text.size() <= 12 && std::ranges::all_of(text, [](Id id) { return id > 1; }));
  job.raw.rows = 1;
  CHECK_UNARY(written_on(6)[0] == alone[0]);
}

}  // namespace
}  // namespace pyrnn::test
