// The instructions of a program. Each calls the kernels that its operation uses on a whole batch, and so gives the
// same bits. None allocates. They trust that the widths of their slots fit together.
#pragma once

#include <cmath>

#include "ops/crf.hpp"
#include "ops/dense.hpp"
#include "ops/pooling.hpp"
#include "program/program.hpp"

namespace pyrnn::instructions {

/// An instruction that calls body(frame, row) for each row.
template <class T, class Body>
Instruction<T> by_rows(Body body) {
  return [body = std::move(body)](const Frame<T>& f) {
    for (Index row = 0; row < f.rows; ++row) body(f, row);
  };
}

/// The same with body(y, x) for each of a row's `lines` equal parts.
template <class T, class Body>
Instruction<T> by_lines(Slot y, Slot x, Index lines, Body body) {
  return by_rows<T>([=, to = y.width / lines, from = x.width / lines](const Frame<T>& f, Index row) {
    for (Index line = 0; line < lines; ++line) body(f, f[y][row] + line * to, f[x][row] + line * from);
  });
}

/// The ways in which pyrnn/data/scaling.py shows a raw number to a network.
enum class Reading : std::uint8_t { kScaled, kFilled, kCloseUp, kMissing, kCategory };

struct Source {
  Index column;
  double mean, scale;  // a close-up divides by the scale, and the others multiply. A category's number is its mean
};

template <class T>
Instruction<T> read(Slot y, Reading how, std::vector<Source> sources, double linear_reach) {
  const auto each = [&](auto shown) {
    return by_rows<T>([y, shown, sources = std::move(sources)](const Frame<T>& f, Index row) {
      T* to = f[y][row];
      for (const Source& source : sources)
        *to++ = static_cast<T>(shown(f.raw[row][source.column] - source.mean, source.scale));
    });
  };
  if (how == Reading::kScaled) return each([](double centred, double scale) { return centred * scale; });
  return each([=](double centred, double scale) -> double {
    if (std::isnan(centred)) return how == Reading::kMissing;
    if (how == Reading::kFilled) return centred * scale;
    if (how != Reading::kCloseUp) return how == Reading::kCategory && centred == 0;
    const double scaled = centred / scale, within = std::clamp(scaled, -linear_reach, linear_reach);
    return within + std::copysign(std::log1p(std::abs(scaled - within)), scaled);
  });
}

/// The sum of the table's rows that some raw columns name. With a gain, it is times that / sqrt(their number).
template <class T>
Instruction<T> embed(Slot y, Matrix<const T> table, Range columns, double gain) {
  return by_rows<T>([=](const Frame<T>& f, Index row) {
    const Kernels<T>& k = kernels<T>();
    Index count = 0;
    for (const double id : std::span(f.raw[row] + columns.begin, f.raw[row] + columns.end)) {
      if (id >= 0 && id < static_cast<double>(table.rows))
        (count++ == 0 ? k.copy : k.add)(f[y][row], table[static_cast<Index>(id)], y.width);
    }
    if (count == 0) std::fill_n(f[y][row], y.width, T{});
    if (gain == 0) return;
    const auto factor = static_cast<T>(gain / std::sqrt(static_cast<double>(most(count, 1))));
    k.combine(Operator::kMultiply, f[y][row], {f[y][row], false}, {&factor, true}, y.width);
  });
}

template <class T>
Instruction<T> copy(Slot y, Slot x) {
  return by_rows<T>([=](const Frame<T>& f, Index row) { kernels<T>().copy(f[y][row], f[x][row], y.width); });
}

/// A copy, at a sequence's first step only.
template <class T>
Instruction<T> begin(Slot y, Slot x) {
  return by_rows<T>([=](const Frame<T>& f, Index row) {
    if (f.steps_taken(row) == 0) kernels<T>().copy(f[y][row], f[x][row], y.width);
  });
}

/// A negative place gives a zero.
template <class T>
Instruction<T> take(Slot y, Slot x, std::vector<Id> places) {
  return by_rows<T>([=, places = std::move(places)](const Frame<T>& f, Index row) {
    std::ranges::transform(places, f[y][row], [from = f[x][row]](Id place) { return place < 0 ? T{} : from[place]; });
  });
}

/// The weights must outlive the program.
template <class T>
Instruction<T> dense(Slot y, Slot x, const Linear<T>& weights) {
  const Index lines = x.width / weights.inputs(), outputs = weights.outputs();
  if (lines > 1) {
    return by_rows<T>([=, &weights](const Frame<T>& f, Index row) {
      weights.forward({f[x][row], weights.inputs()}, lines, {f[y][row], outputs}, {0, outputs});
    });
  }
  return [=, &weights](const Frame<T>& f) {
    if (f.threads == 1) weights.forward(f[x], f.rows, f[y], {0, padded<T>(outputs)}, f.steps_taken(0) % 2 == 1);
    else weights.forward(f[x], {f[y], f.rows, padded<T>(outputs)}, dense_threads(weights, f.rows));
  };
}

template <class T>
Instruction<T> apply(Slot y, Slot x, Function function) {
  return by_rows<T>([=](const Frame<T>& f, Index row) { kernels<T>().apply(function, f[y][row], f[x][row], y.width); });
}

template <class T>
Instruction<T> combine(Slot y, Slot a, Slot b, Operator op) {
  return by_rows<T>([=](const Frame<T>& f, Index row) {
    kernels<T>().combine(op, f[y][row], {f[a][row], a.width < y.width}, {f[b][row], b.width < y.width}, y.width);
  });
}

template <class T>
Instruction<T> softmax(Slot y, Slot x, Index lines) {
  return by_lines<T>(y, x, lines, [size = y.width / lines](const Frame<T>& /*f*/, T* to, const T* from) {
    kernels<T>().copy(to, from, size);
    kernels<T>().softmax(to, size, 1);
  });
}

template <class T>
Instruction<T> normalize(Slot y, Slot x, Slot gain, Slot bias, double epsilon) {
  return by_lines<T>(y, x, x.width / gain.width, [=](const Frame<T>& f, T* to, const T* from) {
    kernels<T>().normalize(to, from, f[gain][0], f[bias][0], gain.width, static_cast<T>(epsilon));
  });
}

/// Of each of as many equal parts of x as y has numbers.
template <class T>
Instruction<T> maximum(Slot y, Slot x) {
  return by_lines<T>(y, x, y.width, [size = x.width / y.width](const Frame<T>& /*f*/, T* to, const T* from) {
    *to = *std::max_element(from, from + size);
  });
}

template <class T>
Instruction<T> sort(Slot y, Slot x, Index lines) {
  return by_lines<T>(y, x, lines, [size = y.width / lines](const Frame<T>& /*f*/, T* to, const T* from) {
    for (Index i = 0; i < size; ++i) {  // by insertion, which unlike std::sort is safe among NaN
      to[i] = from[i];
      for (Index j = i; j > 0 && to[j] < to[j - 1]; --j) std::swap(to[j], to[j - 1]);
    }
  });
}

/// Steps of x that are `dilation` apart and end with this one, side by side. Those before the first are zeros, or with
/// `repeats_first` copies of it. `ring` holds all that the taps span.
template <class T>
Instruction<T> taps(Slot y, Slot x, Slot ring, Index dilation, bool repeats_first) {
  return by_rows<T>([=, width = x.width, span = ring.width / x.width](const Frame<T>& f, Index row) {
    const auto copy = kernels<T>().copy;
    const Rows<T> steps{f[ring][row], width};
    const Index now = f.steps_taken(row);
    for (Index step = 1; repeats_first && now == 0 && step < span; ++step) copy(steps[step], f[x][row], width);
    Index place = now % span;
    copy(steps[place++], f[x][row], width);
    for (Index at = 0; at < y.width; at += width, place += dilation)
      copy(f[y][row] + at, steps[place < span ? place : place - span], width);
  });
}

/// `weights` has a row for each of the taps, and then the bias.
template <class T>
Instruction<T> filter(Slot y, Slot taps, Slot weights) {
  return by_rows<T>([=, width = y.width, count = taps.width / y.width](const Frame<T>& f, Index row) {
    const Rows<const T> steps{f[taps][row], width}, rows{f[weights][0], width};
    kernels<T>().filter_channels({{steps.from(count - 1), 1, width}, {rows, count, width}, rows[count], steps},
                                 f[y].from(row));
  });
}

/// `steps` are the members of `ScanSteps`.
template <class T>
Instruction<T> scan(Slot y, std::array<Slot, 5> steps, Slot h, Slot rates, Slot skip) {
  return by_rows<T>([=](const Frame<T>& f, Index row) {
    const ScanSteps<const T> x{f[steps[0]], f[steps[1]], f[steps[2]], f[steps[3]], f[steps[4]]};
    kernels<T>().selective_scan({1, x.from(row), contiguous(f[rates][0], h.width / y.width, y.width), f[skip][0]},
                                {f[h][row], y.width}, f[y].from(row));
  });
}

/// y is part of the state. The sums lie from `first_total` on.
template <class T>
Instruction<T> pool(Slot y, Slot x, Pooling kind, Index first_total) {
  return by_rows<T>([=](const Frame<T>& f, Index row) {
    T* const pooled = f[y][row];
    const T* const step = f[x][row];
    const Index count = f.steps_taken(row) + 1;
    if (kind == Pooling::kMax) {
      for (Index i = 0; i < y.width; ++i) pooled[i] = count == 1 ? step[i] : std::max(step[i], pooled[i]);
      return;
    }
    double* const sums = f.totals[row] + first_total;
    const double by = divisor(kind, count);
    for (Index i = 0; i < y.width; ++i) pooled[i] = static_cast<T>((sums[i] += step[i]) / by);
  });
}

/// Over the frame's keys.
template <class T>
Instruction<T> attend(Slot y, Slot query) {
  return by_rows<T>(
      [=](const Frame<T>& f, Index row) { kernels<T>().attend({f[query][row], f.keys[row], f.weights}, f[y][row]); });
}

/// `best` and `total` are those of `crf_follow`, with the moves to the end added in `ends`: first for the one, and then
/// for the other.
template <class T>
Instruction<T> follow(Slot ends, Slot logits, Slot moves, Slot best, Slot total, Slot scratch) {
  return by_rows<T>([=, tags = logits.width](const Frame<T>& f, Index row) {
    const Matrix<const T> table = contiguous(f[moves][0], tags + 1, tags + 1);
    crf_follow<T>(table, f[logits][row], f[best][row], f[total][row], f[scratch][row]);
    for (Index tag = 0; tag < tags; ++tag) {
      f[ends][row][tag] = f[best][row][tag] + table[tag][tags];
      f[ends][row][tags + tag] = f[total][row][tag] + table[tag][tags];
    }
  });
}

/// The scratch space that `recur` needs: U x + b, what the cell saves, and the first phase's output.
template <class T>
std::array<Index, 3> recurrent_scratch(const Pack<T>& pack) {
  const Index hidden = round_up(pack.architecture.hidden, Grid<T>::kLine);
  return {pack.recipe.gates * hidden + Grid<T>::kLine, pack.recipe.saved_slots * hidden, hidden};
}

/// One layer of the program's pack with this number. y takes the new h, of which the state then gets a copy.
template <class T>
Instruction<T> recur(Slot y, Slot x, Slot h, Slot c, Slot scratch, const Pack<T>& pack, Index number, Index layer) {
  const std::array<Index, 3> sizes = recurrent_scratch(pack);
  return [=, &weights = pack.pass(layer)](const Frame<T>& f) {
    const Rows<T> projected = f[scratch], saved = projected.from(0, sizes[0]), cell = c.width > 0 ? f[c] : Rows<T>{};
    weights.project(f[x], f.rows, projected, f.threads == 1 ? 1 : dense_threads(weights.input, f.rows));
    for (Index row = 0; row < f.rows; ++row) f.pointers[row] = projected[row];
    f.steppers[number].step(layer, {.count = f.rows,
                                    .input = f.pointers,
                                    .h_before = f[h],
                                    .c_before = cell,
                                    .h = f[y],
                                    .c = cell,
                                    .saved = saved,
                                    .middle = saved.from(0, sizes[1])});
    for (Index row = 0; row < f.rows; ++row) kernels<T>().copy(f[h][row], f[y][row], padded<T>(y.width));
  };
}

}  // namespace pyrnn::instructions
