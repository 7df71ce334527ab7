// The two parts of a Mamba block that read across steps, over ragged batches. Its products are dense layers.
#pragma once

#include <cmath>

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// Threads take shares of the sequences; and if those are too few, groups of the channels too.
class ChannelTasks {
 public:
  ChannelTasks(std::span<const Range> sequences, Index channels, double row_work)
      : sequences_(sequences), channels_(channels), row_work_(row_work) {
    const Index threads = threads_for(row_work * static_cast<double>(sequences.empty() ? 0 : sequences.back().end));
    shares = most(1, least(threads, std::ssize(sequences)));
    groups = most(1, least(threads / shares, channels / kGrain));
  }

  struct Task {
    Index share, group, sequence;
    Range rows, channels;
  };

  void each_sequence(const auto& body) const {
    parallel_for(shares * groups, [&](Index task) {
      const Index share = task / groups, group = task % groups;
      const Range own = even_share(sequences_, share, shares);
      for (Index i = own.begin; i < own.end; ++i) {
        if (i > own.begin && row_work_ > kBriefRow) Interrupt::poll();
        body(Task{share, group, i, sequences_[static_cast<std::size_t>(i)], part_of(channels_, group, groups, kGrain)});
      }
    });
  }

  Index shares, groups;

 private:
  static constexpr Index kGrain = 16;  // channels; a cache line
  static constexpr double kBriefRow = 1000;

  std::span<const Range> sequences_;
  Index channels_;
  double row_work_;
};

/// Sets `total` to the sum of the blocks of as many rows that lie one below the other in `parts`.
template <class T>
void sum_blocks(Matrix<T> total, const Grid<T>& parts, Index blocks) {
  for (Index row = 0; row < total.rows; ++row) {
    std::fill_n(total[row], total.columns, T{});
    kernels<T>().add_rows(total[row], {{parts[row], total.rows * parts.from(0).stride}, blocks, total.columns});
  }
}

/// A causal filter for each channel, then silu. A sequence's memory is its last `reach` steps, one after the other.
template <class T>
struct ChannelFilters {
  Matrix<const T> x;
  std::span<const Range> sequences;
  Matrix<const T> taps;  // and below them one more row, the bias
  Rows<const T> memory;

  void forward(Rows<T> y, Rows<T> last_memory) const {
    tasks().each_sequence([&](const ChannelTasks::Task& task) {
      const ChannelFilter<T> f = filter_of(task);
      kernels<T>().filter_channels(f, y.from(task.rows.begin, task.channels.begin));
      for (Index k = 0; k < reach(); ++k) {
        kernels<T>().copy(steps_of(last_memory, task)[k], remembered<const T>(f.x, f.earlier, task, k), f.x.columns);
      }
    });
  }

  /// `d_last_memory` may be absent.
  void backward(Rows<const T> dy, Rows<const T> d_last_memory, Rows<T> dx, Rows<T> d_memory, Rows<T> d_taps) const {
    const ChannelTasks all = tasks();
    const auto sums = Grid<T>::zeros(all.shares * taps.rows, x.columns);
    all.each_sequence([&](const ChannelTasks::Task& task) {
      const Index row = task.rows.begin, first = task.channels.begin, width = task.channels.size();
      const Rows<T> own_sums = sums.from(task.share * taps.rows, first), d_earlier = steps_of(d_memory, task);
      for (Index k = 0; k < reach(); ++k) std::fill_n(d_earlier[k], width, T{});
      kernels<T>().filter_channels_backward(
          filter_of(task), {dy.from(row, first), dx.from(row, first), d_earlier, own_sums, own_sums[reach() + 1]});
      for (Index k = 0; d_last_memory && k < reach(); ++k)
        kernels<T>().add(remembered(dx.from(row, first), d_earlier, task, k), steps_of(d_last_memory, task)[k], width);
    });
    sum_blocks<T>({d_taps, taps.rows, x.columns}, sums, all.shares);
  }

  Index reach() const { return taps.rows - 2; }

 private:
  ChannelTasks tasks() const { return {sequences, x.columns, copy_work(x.columns * taps.rows)}; }

  template <class U>
  Rows<U> steps_of(Rows<U> memories, const ChannelTasks::Task& task) const {
    return {memories[task.sequence] + task.channels.begin, x.columns};
  }

  /// The row that becomes step k of the next memory.
  template <class U>
  U* remembered(Rows<U> steps, Rows<U> earlier, const ChannelTasks::Task& task, Index k) const {
    const Index t = task.rows.size() + k;
    return t >= reach() ? steps[t - reach()] : earlier[t];
  }

  ChannelFilter<T> filter_of(const ChannelTasks::Task& task) const {
    const Index first = task.channels.begin, width = task.channels.size();
    return {.x = {x.from(task.rows.begin, first), task.rows.size(), width},
            .taps = {taps.from(0, first), reach() + 1, width},
            .bias = taps[reach() + 1] + first,
            .earlier = steps_of(memory, task)};
  }
};

/// A sequence's state is one row, laid out as the rates are.
template <class T>
struct SelectiveScan {
  Scan<T> all;
  std::span<const Range> sequences;
  Rows<const T> first_state;  // absent for zeros

  void forward(Rows<T> y, Rows<T> last_state) const {
    tasks().each_sequence([&](const ChannelTasks::Task& task) {
      const Grid<T> h(states(), task.channels.size());  // whose rows, unlike the caller's, share no set of the cache
      copy_state(h.from(0), state_of(first_state, task), task);
      in_pieces(task.rows, row_work(), 1, [&](Range rows) {
        kernels<T>().selective_scan(part(rows, task), h.from(0), y.from(rows.begin, task.channels.begin));
      });
      copy_state(state_of(last_state, task), h.from(0), task);
    });
  }

  /// `d.h` has a row a sequence, for its first state. `d_last_state` may be absent.
  void backward(const ScanGradients<T>& d, Rows<const T> d_last_state) const {
    const ChannelTasks split = tasks();
    const auto d_rates = Grid<T>::zeros(split.shares * states(), channels());
    const auto d_skip = Grid<T>::zeros(split.shares, channels());
    const Grid<T> more_bc((split.groups - 1) * all.steps, 2 * states());  // of the groups after the first
    split.each_sequence([&](const ChannelTasks::Task& task) {
      ScanGradients<T> own{d.y, d.x, state_of(d.h, task), d_rates.from(task.share * states(), task.channels.begin),
                           d_skip[task.share] + task.channels.begin};
      if (task.group > 0) {
        own.x.b = more_bc.from((task.group - 1) * all.steps);
        own.x.c = own.x.b.from(0, states());
      }
      copy_state(own.h, state_of(d_last_state, task), task);
      sequence_backward(task, own);
    });
    for (Index i = 0; i < (split.groups - 1) * all.steps; ++i) {
      kernels<T>().add(d.x.b[i % all.steps], more_bc[i], states());
      kernels<T>().add(d.x.c[i % all.steps], more_bc[i] + states(), states());
    }
    sum_blocks<T>({d.rates, states(), channels()}, d_rates, split.shares);
    sum_blocks(contiguous(d.skip, 1, channels()), d_skip, split.shares);
  }

 private:
  /// Only each segment's first state is held, and then one segment's states for one vector of channels. With about
  /// sqrt(T) segments of as many steps, that is far less than the sequence's own inputs.
  void sequence_backward(const ChannelTasks::Task& task, const ScanGradients<T>& d) const {
    constexpr Index kCachedSteps = 128;  // with 16 states, their scratch space takes half of an L2 cache
    const Kernels<T>& k = kernels<T>();
    const Index steps = task.rows.size();
    const Index length = least(steps, most(kCachedSteps, static_cast<Index>(std::sqrt(static_cast<double>(steps)))));
    const Index segments = steps > 0 ? ceil_div(steps, length) : 0;
    const auto rows_of = [&](Index segment) {
      return Range{task.rows.begin + segment * length, least(task.rows.end, task.rows.begin + (segment + 1) * length)};
    };
    const Grid<T> starts(segments * states(), task.channels.size());
    for (Index segment = 0; segment < segments; ++segment) {
      const Rows<T> h = starts.from(segment * states());
      copy_state(h, segment == 0 ? state_of(first_state, task) : h.from(-states()), task);
      if (segment == 0) continue;
      Interrupt::poll();
      k.selective_scan(part(rows_of(segment - 1), task), h, {});
    }
    const Buffer<T> scratch(checked_product(scan_scratch(length, states()), k.lanes));
    for (Index segment = segments; segment-- > 0;) {
      const Index row = rows_of(segment).begin, first = task.channels.begin;
      k.selective_scan_backward(part(rows_of(segment), task), starts.from(segment * states()),
                                {d.y.from(row, first), d.x.from(row, first), d.h, d.rates, d.skip}, scratch.data());
      if (segment > 0) Interrupt::poll();
    }
  }

  Index states() const { return all.rates.rows; }
  Index channels() const { return all.rates.columns; }
  double row_work() const { return 2 * copy_work(channels() * (states() + 4)); }
  ChannelTasks tasks() const { return {sequences, channels(), row_work()}; }

  Scan<T> part(Range rows, const ChannelTasks::Task& task) const {
    const Index first = task.channels.begin;
    return {rows.size(),
            all.x.from(rows.begin, first),
            {all.rates.from(0, first), states(), task.channels.size()},
            all.skip + first};
  }

  template <class U>
  Rows<U> state_of(Rows<U> states, const ChannelTasks::Task& task) const {
    return {states.from(task.sequence, task.channels.begin).data, channels()};
  }

  void copy_state(Rows<T> to, Rows<const T> from, const ChannelTasks::Task& task) const {
    for (Index n = 0; n < states(); ++n) {
      if (from) kernels<T>().copy(to[n], from[n], task.channels.size());
      else std::fill_n(to[n], task.channels.size(), T{});
    }
  }
};

}  // namespace pyrnn
