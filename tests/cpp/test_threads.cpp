// The engine on several threads gives what it gives on one, and stops when asked.
#include "engine/stack_parts.hpp"
#include "network.hpp"

namespace pyrnn::test {
namespace {

enum class Split : std::uint8_t { kSequences, kUnits };

Outcome solve_on(Index threads, const Problem& problem) {
  const Threads scope(threads);
  return solve<float>(problem, Run::kForwardAndBackward);
}

void require_split(const Problem& problem, Index threads, Split split) {
  const Threads scope(threads);
  const Schedule schedule = make_schedule(problem.shape, problem.lengths, kBytes<float>, true);
  REQUIRE_EQ(schedule.threads, threads);
  REQUIRE_EQ(schedule.team > 1, split == Split::kUnits);
  if (split == Split::kSequences) REQUIRE_EQ(schedule.share_count(), threads / problem.shape.direction_count());
}

/// Every bit is the same, but for sums over sequences when each share has its own: those only repeat exactly.
void check_threads(const Problem& problem, Split split, std::initializer_list<Index> counts) {
  on_each_set([&] {
    const Outcome serial = solve_on(1, problem);
    for (const Index threads : counts) {
      INFO(threads, " threads");
      require_split(problem, threads, split);
      const Outcome parallel = solve_on(threads, problem);
      for (const auto& entry : serial.outputs) CHECK_UNARY(same_bits(parallel.outputs.at(entry.first), entry.second));
      for (const auto& entry : serial.gradients) {
        const std::string& name = entry.first;
        INFO("gradient of ", name);
        if (split == Split::kUnits || name == "h" || name == "c" || (name == "x" && problem.ids.empty())) {
          CHECK_UNARY(same_bits(parallel.gradients.at(name), entry.second));
        } else {
          CHECK_LE(largest_difference(parallel.gradients.at(name), entry.second),
                   tolerance<float>(entry.second, total_of(problem.lengths)));
        }
      }
      if (split == Split::kSequences && threads == 7) {
        CHECK_UNARY(solve_on(threads, problem).gradients == parallel.gradients);
      }
    }
  });
}

/// The activations of the Elman network differ in nothing that threads touch.
std::vector<Variant> distinct_variants(Index inputs, Index hidden) {
  std::vector<Variant> all = variants(inputs, hidden);
  std::erase_if(all, [](const Variant& variant) { return variant.shape.activation != Activation::kTanh; });
  return all;
}

/// Just enough sequences of up to 20 steps to keep 16 threads busy.
std::vector<Index> busy_lengths(const Architecture& shape) {
  const Threads all(16);
  Index count = 20;
  while (make_schedule(shape, ragged_lengths(count, 20), kBytes<float>, true).threads < 16) ++count;
  return ragged_lengths(count, 20);
}

TEST_CASE("threads that take shares of the sequences") {
  for (const Variant& variant : distinct_variants(5, 31)) {
    INFO(variant.name);
    check_threads({variant.shape, busy_lengths(variant.shape)}, Split::kSequences, {3, 7, 16});
  }
}

TEST_CASE("shares of a bidirectional stack with dropout and a table") {
  const Architecture shape{.inputs = 5, .hidden = 31, .layers = 2, .directions = Directions::kBoth};
  for (const Index table_rows : {0, 11}) {
    Problem problem(shape, busy_lengths(shape), table_rows);
    problem.dropout = {0.2, 0.3, 4};
    check_threads(problem, Split::kSequences, {3, 7, 16});
  }
}

TEST_CASE("a team that splits the units") {
  for (const Variant& variant : distinct_variants(5, 221)) {
    if (variant.shape.cell == Cell::kElman || variant.shape.cell == Cell::kMinGru) continue;  // too little work
    INFO(variant.name);
    Problem problem(variant.shape, {96, 0, 67});
    problem.dropout.recurrent = 0.3;
    check_threads(problem, Split::kUnits, {3, 7, 16});
  }
  check_threads({{.cell = Cell::kElman, .inputs = 5, .hidden = 331}, {128, 85}}, Split::kUnits, {3, 7, 16});
}

TEST_CASE("a team with more members than panels splits the rows too") {
  const Architecture shape{.inputs = 5, .hidden = 141};
  check_threads({shape, {20, 13, 16, 25, 12, 21, 28, 17, 16, 12, 24, 20, 15}, 9}, Split::kUnits, {16});
}

TEST_CASE("a team on a bidirectional stack") {
  const Architecture shape{.inputs = 5, .hidden = 221, .layers = 2, .directions = Directions::kBoth};
  check_threads({shape, {60}}, Split::kUnits, {3, 7});
}

/// An interrupt asks its first question a tenth of a second after it is made.
void wait_until_due() { std::this_thread::sleep_for(std::chrono::milliseconds(110)); }

TEST_CASE("an interrupt ends a call, and the next call works") {
  const Architecture shape{.inputs = 5, .hidden = 31};
  const Problem problem(shape, busy_lengths(shape));
  for (const Index threads : {1, 3}) {
    const Threads scope(threads);
    const Tensors before = solve<float>(problem, Run::kInfer).outputs;
    Interrupt yes([] { return true; }), no([] { return false; });
    wait_until_due();
    CHECK_THROWS_AS(solve<float>(problem, Run::kInfer, &yes), Interrupted);
    CHECK_THROWS_AS(solve<float>(problem, Run::kForwardAndBackward, &yes), Interrupted);
    CHECK_UNARY(solve<float>(problem, Run::kInfer, &no).outputs == before);
  }
}

TEST_CASE("only the owner of an interrupt asks, and then every thread stops") {
  Interrupt interrupt([] { return true; });
  const auto poll = [&] {
    const Interrupt::Scope scope(&interrupt);
    Interrupt::poll();
  };
  wait_until_due();
  std::thread([&] { CHECK_NOTHROW(poll()); }).join();
  CHECK_THROWS_AS(poll(), Interrupted);
  std::thread([&] { CHECK_THROWS_AS(poll(), Interrupted); }).join();
  CHECK_NOTHROW(Interrupt::poll());
}

TEST_CASE("long work is cut into pieces that cover it once, and stops between them") {
  std::vector<Index> ends{5};
  const auto run = [&] {
    in_pieces({5, 1000}, 1e7, 8, [&](Range piece) {
      CHECK_EQ(piece.begin, ends.back());
      CHECK_EQ((piece.begin - 5) % 8, 0);
      ends.push_back(piece.end);
    });
  };
  run();
  CHECK_GT(ends.size(), 5);
  CHECK_EQ(ends.back(), 1000);

  Interrupt interrupt([] { return true; });
  const Interrupt::Scope scope(&interrupt);
  wait_until_due();
  ends = {5};
  CHECK_THROWS_AS(run(), Interrupted);
  CHECK_EQ(ends.size(), 2);
}

}  // namespace
}  // namespace pyrnn::test
