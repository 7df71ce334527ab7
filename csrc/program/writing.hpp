// Writes sequences of tokens, feeding each back in as the program's first raw number.
#pragma once

#include <atomic>
#include <limits>
#include <stdexcept>

#include "program/runner.hpp"
#include "program/sampler.hpp"

namespace pyrnn {

/// All but `prompt` have an entry for each sample.
template <class T>
struct WritingJob {
  Matrix<const double> raw{};               // the first step's
  std::span<const Id> prompt{};             // tokens that follow that step's, whatever the model would write
  std::span<const Matrix<const T>> keys{};  // empty without attention
  Matrix<const Id> barred{};                // tokens that it must not write, filled up with -1
  std::span<const Index> limits{};
  Id end = -1;  // the token that ends a sequence, and is not written
  Sampling sampling{};
};

struct WrittenSample {
  std::vector<Id> tokens;
  bool cut_short = false;  // it reached its limit before its end
};

/// One thread's part. Its rows step together, and one that ends gives its place to the next sample that nobody has.
template <class T>
class Scribe {
 public:
  Scribe(const Program<T>& program, const WritingJob<T>& job, Index rows, Index threads, Index most_keys)
      : program_(program),
        job_(job),
        capacity_(rows),
        runner_(program, rows, rows, threads, most_keys),
        sampler_(job.sampling, program.scores.width),
        raw_(rows, program.inputs),
        keys_(rows),
        samples_(rows) {}

  void write(std::atomic<Index>& next, std::span<WrittenSample> written) {
    for (Index live = 0;;) {
      for (Index sample = 0; live < capacity_ && (sample = next++) < job_.raw.rows;) admit(live++, sample);
      if (live == 0) return;
      poll();
      runner_.step({0, live}, raw_.from(0), keys_.data());
      for (Index row = live; row-- > 0;) {
        if (!goes_on(row, written[static_cast<std::size_t>(samples_[row])]) && row < --live) move(row, live);
      }
    }
  }

 private:
  void admit(Index row, Index sample) {
    runner_.reset(row);
    std::copy_n(job_.raw[sample], program_.inputs, raw_[row]);
    keys_[row] = job_.keys.empty() ? Matrix<const T>{} : job_.keys[static_cast<std::size_t>(sample)];
    samples_[row] = sample;
    for (const Id token : job_.prompt) {
      poll();
      runner_.step({row, row + 1}, raw_.from(row), &keys_[row], false);
      raw_[row][0] = token;
    }
  }

  bool goes_on(Index row, WrittenSample& own) {
    if (runner_.overflowed(row)) throw std::overflow_error("the logits are not finite");
    const Index sample = samples_[row], step = std::ssize(own.tokens);
    T* const logits = runner_.scores(row);
    for (const Id id : std::span(job_.barred[sample], job_.barred[sample] + job_.barred.columns)) {
      if (id >= 0) logits[id] = -std::numeric_limits<T>::infinity();
    }
    const Id token = sampler_.choose(logits, sample, step);
    own.cut_short = token != job_.end && step == job_.limits[static_cast<std::size_t>(sample)];
    if (token == job_.end || own.cut_short) return false;
    own.tokens.push_back(token);
    raw_[row][0] = token;
    return true;
  }

  void move(Index to, Index from) {
    runner_.copy(to, from);
    std::copy_n(raw_[from], program_.inputs, raw_[to]);
    keys_[to] = keys_[from];
    samples_[to] = samples_[from];
  }

  /// Reading the clock would cost a small model a tenth of its step.
  void poll() {
    constexpr Index kProductsBetweenPolls = 1 << 20;
    since_poll_ += (1 + program_.products) * capacity_;
    if (since_poll_ < kProductsBetweenPolls) return;
    since_poll_ = 0;
    Interrupt::poll();
  }

  const Program<T>& program_;
  const WritingJob<T>& job_;
  Index capacity_, since_poll_ = 0;
  Runner<T> runner_;
  Sampler<T> sampler_;
  Grid<double> raw_;
  Buffer<Matrix<const T>> keys_;
  Buffer<Index> samples_;
};

/// Threads take whole samples, and never wait for each other. If there are too few, they share each large product.
template <class T>
std::vector<WrittenSample> write(const Program<T>& program, const WritingJob<T>& job) {
  constexpr Index kFewestRows = 6, kMostRows = 96;  // a tile; and as many as pay for reading the weights
  constexpr double kUsualSteps = 8;
  const Index samples = job.raw.rows;
  const double work = kUsualSteps * static_cast<double>(samples) * static_cast<double>(program.products);
  const Index threads = threads_for(work), scribes = most(1, least(threads, samples / kFewestRows));
  Index most_keys = 0;
  for (const Matrix<const T>& keys : job.keys) most_keys = most(most_keys, keys.rows);
  std::vector<WrittenSample> written(static_cast<std::size_t>(samples));
  std::atomic<Index> next = 0;
  parallel_for(scribes, [&](Index /*scribe*/) {
    const Index rows = std::clamp<Index>(ceil_div(samples, scribes), 1, kMostRows);
    Scribe<T>(program, job, rows, scribes == 1 ? threads : 1, most_keys).write(next, written);
  });
  return written;
}

}  // namespace pyrnn
