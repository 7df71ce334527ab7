// The matrix product: one register-tiled micro-kernel, and the loops that feed it from cache.
#pragma once

#include "kernels/table.hpp"
#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

// A full tile is 6 rows by one panel. Its sums take three quarters of the registers, and its operands the rest.
inline constexpr int kTileRows = 6;
inline constexpr int kPanelVectors = kRegisters / 8;
template <class T>
inline constexpr Index kPanel = kPanelVectors * kLanes<T>;

/// With few rows a tile spans several panels, or too few sums would be in flight to hide the FMA's latency.
constexpr int widest_tile(int rows) {
  const int vectors = kTileRows * kPanelVectors / rows / kPanelVectors * kPanelVectors;
  return vectors < 12 ? vectors : 12;
}

/// A column of tiles, one below the other.
template <class T>
struct Strip {
  Index k;
  const T* a;
  Index a_row, a_depth;
  const T* b;
  Index b_panel;
  Rows<const T> seed;
  Rows<T> c;
  const T* ahead = b;  // the next strip's weights; each tall tile fetches 1 / kUnroll of them
  Index next = 0;      // from these sums to the next strip's
};
inline constexpr int kUnroll = 4;
template <class T>
inline constexpr T kZeros[widest_tile(1) * kLanes<T>] = {};

template <class T>
PYRNN_INLINE void prefetch_panel_row(const T* row) {
  PYRNN_UNROLL for (Index at = 0; at < kPanel<T>; at += 64 / kBytes<T>) __builtin_prefetch(row + at, 0, 2);
}

/// Hides a pointer's history from the optimiser, which would otherwise keep one for each row and unrolled step, and
/// run out of registers.
template <class T>
PYRNN_INLINE void advance(T*& pointer, Index distance) {
  pointer += distance;
  asm("" : "+r"(pointer));
}

/// The multiply-add on whole floats; simd/dots.hpp has those on narrow values.
struct Fused {
  static PYRNN_INLINE auto add(auto sum, auto x, auto w) { return accumulated(sum, x, w); }
};

/// Adds one column of A times one row of B to a tile. Whichever operand has fewer vectors stays in registers.
template <class T, class Dot, int M, int N>
PYRNN_INLINE void multiply_add(Vec<T> (&sums)[M][N], const auto& a_of, const auto& b_of) {
  if constexpr (N <= M) {
    Vec<T> w[N];
    PYRNN_UNROLL for (int n = 0; n < N; ++n) w[n] = b_of(n);
    PYRNN_UNROLL for (int m = 0; m < M; ++m) {
      const Vec<T> x = a_of(m);
      PYRNN_UNROLL for (int n = 0; n < N; ++n) sums[m][n] = Dot::add(sums[m][n], x, w[n]);
    }
  } else {
    Vec<T> x[M];
    PYRNN_UNROLL for (int m = 0; m < M; ++m) x[m] = a_of(m);
    PYRNN_UNROLL for (int n = 0; n < N; ++n) {
      const Vec<T> w = b_of(n);
      PYRNN_UNROLL for (int m = 0; m < M; ++m) {
        if constexpr (M == 1 && std::is_same_v<Dot, Fused>) sums[m][n] = fma(x[m], w, sums[m][n]);  // folds the load in
        else sums[m][n] = Dot::add(sums[m][n], x[m], w);
      }
    }
  }
}

/// The micro-kernel: `tiles` tiles of M rows by N vectors.
template <class T, class Dot, int M, int N>
void multiply_strip(const Strip<T>& strip, Index tiles) {
  constexpr Index kL = kLanes<T>;
  constexpr int kPanels = ceil_div(N, kPanelVectors);
  constexpr bool kTall = M > kTileRows / 2;
  const Index a_row = strip.a_row, a_depth = strip.a_depth, b_panel = strip.b_panel, c_row = strip.c.stride;
  const T *a_tile = strip.a, *seed = strip.seed.data, *ahead = strip.ahead;
  for (T* c = strip.c.data; tiles > 0; --tiles, a_tile += M * a_row) {
    Vec<T> sums[M][N];
    PYRNN_UNROLL for (int m = 0; m < M; ++m, advance(seed, strip.seed.stride)) {
      PYRNN_UNROLL for (int n = 0; n < N; ++n) sums[m][n] = load(seed + n * kL);
    }
    if constexpr (kTall) {  // the next strip's sums would otherwise stall its first multiply-adds
      const T* next = c + strip.next;
      PYRNN_UNROLL for (int m = 0; m < M; ++m, advance(next, c_row)) prefetch_panel_row(next);
    }
    const T *a = a_tile, *a_lower = a + 3 * a_row;  // x86 can add a_row to a pointer once or twice
    const T* panels[kPanels];
    PYRNN_UNROLL for (int panel = 0; panel < kPanels; ++panel) panels[panel] = strip.b + panel * b_panel;
    const auto add_depths = [&](int count) PYRNN_LAMBDA {
      PYRNN_UNROLL for (int i = 0; i < count; ++i) {
        const auto a_of = [&](int m) PYRNN_LAMBDA {
          const T* half = m < 3 ? a : a_lower;  // named, because GCC's UBSan miscompiles a subscript on ?:
          return broadcast(half[m % 3 * a_row]);
        };
        const auto b_of = [&](int n) PYRNN_LAMBDA {
          return load(panels[n / kPanelVectors] + i * kPanel<T> + n % kPanelVectors * kL);
        };
        multiply_add<T, Dot, M, N>(sums, a_of, b_of);
        advance(a, a_depth);
        if constexpr (M > 3) advance(a_lower, a_depth);
      }
      PYRNN_UNROLL for (int panel = 0; panel < kPanels; ++panel) advance(panels[panel], count * kPanel<T>);
    };
    for (const T* end = strip.b + (strip.k & -kUnroll) * kPanel<T>; panels[0] != end;) {
      add_depths(kUnroll);
      if constexpr (kTall) {
        prefetch_panel_row(ahead);
        ahead += kPanel<T>;
      }
    }
    for (const T* end = strip.b + strip.k * kPanel<T>; panels[0] != end;) add_depths(1);
    PYRNN_UNROLL for (int m = 0; m < M; ++m, advance(c, c_row)) {
      PYRNN_UNROLL for (int n = 0; n < N; ++n) store(c + n * kL, sums[m][n]);
    }
  }
}

template <class T>
double spin(Index rounds) {
  constexpr int kSums = kTileRows * kPanelVectors;
  volatile T opaque = 0;
  const Vec<T> x = broadcast<T>(opaque);
  Vec<T> sums[kSums];
  PYRNN_UNROLL for (Vec<T>& s : sums) s = broadcast<T>(opaque);
  for (Index round = 0; round < rounds; ++round) {
    PYRNN_UNROLL for (Vec<T>& s : sums) s = fma(s, x, x);
  }
  PYRNN_UNROLL for (const Vec<T>& s : sums) opaque = sum(s);
  return 2.0 * kSums * kLanes<T> * static_cast<double>(rounds);
}

template <class T, class Dot>
struct StripTable {
  void (*kernel[kTileRows + 1][widest_tile(1) + 1])(const Strip<T>&, Index) = {};

  constexpr StripTable() { fill<1, 1>(); }

  template <int M, int N>
  constexpr void fill() {
    kernel[M][N] = multiply_strip<T, Dot, M, N>;
    if constexpr (N < widest_tile(M)) fill<M, N + 1>();
    else if constexpr (M < kTileRows) fill<M + 1, 1>();
  }
};
template <class T, class Dot>
inline constexpr StripTable<T, Dot> kStrips;

/// The part of the product that starts at (row, column) and covers `depth` of k.
template <class T>
PYRNN_INLINE Strip<T> strip_at(const Product<T>& p, Index row, Index column, Range depth) {
  const Rows<T> c = p.c.from(row, column);
  return {.k = depth.size(),
          .a = p.a + row * p.a_row + depth.begin * p.a_depth,
          .a_row = p.a_row,
          .a_depth = p.a_depth,
          .b = p.b + column * p.k + depth.begin * kPanel<T>,
          .b_panel = p.k * kPanel<T>,
          .seed = depth.begin > 0 ? Rows<const T>(c)
                  : p.seed        ? p.seed.from(row, column)
                                  : Rows<const T>{kZeros<T>, 0},
          .c = c};
}

/// For rows that fit one tile: each weight is read once, so there is nothing to block for.
template <class T, class Dot>
PYRNN_INLINE void multiply_few_rows(const Product<T>& p) {
  const Index vectors = p.n / kLanes<T>, widest = widest_tile(static_cast<int>(p.m));
  const Index tiles = vectors <= widest ? 1 : ceil_div(vectors, widest);
  for (Index i = 0; i < tiles; ++i) {
    const Range part =
        tiles == 1 ? Range{0, vectors} : part_of(vectors, p.reversed ? tiles - 1 - i : i, tiles, kPanelVectors);
    kStrips<T, Dot>.kernel[p.m][part.size()](strip_at(p, 0, part.begin * kLanes<T>, {0, p.k}), 1);
  }
}

template <class T, class Dot>
PYRNN_INLINE void multiply_many_rows(const Product<T>& p) {
  constexpr Index kDepth = 512;  // a panel this deep stays near the core while the rows pass over it
  constexpr Index kRows = 96;    // and this many such rows of A stay in L2
  const Index row_blocks = ceil_div(p.m, kRows), depth_blocks = most(1, ceil_div(p.k, kDepth));
  const Index panels = ceil_div(p.n, kPanel<T>);
  for (Index row_block = 0; row_block < row_blocks; ++row_block) {
    // Tiles of two heights share the rows evenly: 32 rows are 6 + 6 + 5 + 5 + 5 + 5, with no thin tile left over.
    const Range rows = part_of(p.m, row_block, row_blocks, kTileRows);
    const Index tiles = ceil_div(rows.size(), kTileRows), height = rows.size() / tiles, taller = rows.size() % tiles;
    for (Index depth_block = 0; depth_block < depth_blocks; ++depth_block) {
      const Range depth = part_of(p.k, depth_block, depth_blocks);
      for (Index i = 0; i < panels; ++i) {
        const Index column = (p.reversed ? panels - 1 - i : i) * kPanel<T>;
        const Index vectors = least(kPanel<T>, p.n - column) / kLanes<T>;
        const auto run = [&](Index tile_height, Index first_tile, Index count) PYRNN_LAMBDA {
          Strip<T> strip = strip_at(p, rows.begin + first_tile * (height + 1), column, depth);
          strip.next = p.reversed ? -kPanel<T> : kPanel<T>;
          strip.ahead = strip.b + strip.next * p.k + first_tile * depth.size() / kUnroll * kPanel<T>;
          kStrips<T, Dot>.kernel[tile_height][vectors](strip, count);
        };
        if (taller) run(height + 1, 0, taller);
        run(height, taller, tiles - taller);
      }
    }
  }
}

template <class T, class Dot>
void multiply_whole_vectors(const Product<T>& p) {
  if (p.m == 0 || p.n == 0) return;
  if (p.m <= kTileRows) multiply_few_rows<T, Dot>(p);
  else multiply_many_rows<T, Dot>(p);
}

template <class T, class Dot = Fused>
void multiply(const Product<T>& p) {
  if (p.n % kLanes<T> == 0) return multiply_whole_vectors<T, Dot>(p);

  Product<T> part = p;
  part.n = p.n / kPanel<T> * kPanel<T>;
  multiply_whole_vectors<T, Dot>(part);

  // The last panel ends inside a vector, so it goes through a buffer that may be overrun.
  constexpr Index kRows = 8 * Index{kTileRows};
  alignas(kVectorBytes) T buffer[kRows * kPanel<T>];
  const Index column = part.n, width = p.n - column;
  part.n = round_up(width, kLanes<T>);
  part.b = p.b + column * p.k;
  part.c = {buffer, kPanel<T>};
  if (p.seed) part.seed = part.c;
  for (Index first = 0; first < p.m; first += kRows) {
    part.m = least(kRows, p.m - first);
    part.a = p.a + first * p.a_row;
    for (Index row = 0; p.seed && row < part.m; ++row) {
      each_vector<T>({0, width}, [&](Index at, Index count) PYRNN_LAMBDA {
        store(part.c[row] + at, load(p.seed[first + row] + column + at, count));
      });
    }
    multiply_whole_vectors<T, Dot>(part);
    for (Index row = 0; row < part.m; ++row) {
      each_vector<T>({0, width}, [&](Index at, Index count) PYRNN_LAMBDA {
        store(p.c[first + row] + column + at, load(part.c[row] + at), count);
      });
    }
  }
}

}  // namespace pyrnn::PYRNN_ISA
