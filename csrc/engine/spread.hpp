// Cuts a matrix into blocks for threads.
#pragma once

#include "runtime/cpu.hpp"
#include "runtime/pool.hpp"

namespace pyrnn {

/// One thread's block of a matrix.
struct Block {
  Index member;
  Range rows, columns;
};

/// Calls body(block) on at most `threads` blocks of a matrix. With `by_columns`, rows are cut only when the panels of
/// columns run out, so that each thread keeps its own part of the weights in its own cache.
template <class T, class Body>
PYRNN_INLINE void spread(Index threads, Index rows, Index columns, bool by_columns, const Body& body) {
  if (threads == 1) return body(Block{0, {0, rows}, {0, columns}});
  constexpr Index kFewestRows = 6;
  const Index panel = kernels<T>().panel, panels = most(1, ceil_div(columns, panel));
  const Index row_groups = most(1, rows / kFewestRows);
  const Index across = least(panels, by_columns ? threads : most(1, threads / row_groups));
  const Index down = least(row_groups, threads / across);
  parallel_for(across * down, [&](Index member) {
    body(Block{member, part_of(rows, member / across, down), part_of(columns, member % across, across, panel)});
  });
}

/// Spreads the result of a product of the given depth, and cuts long blocks into pieces that Ctrl-C can come between.
template <class T, class Body>
void spread_product(Index threads, Index rows, Index columns, Index depth, const Body& body) {
  constexpr Index kFewestRows = 96;  // that pay for reading the weights again
  spread<T>(threads, rows, columns, columns > rows, [&](const Block& block) {
    in_pieces(block.rows, static_cast<double>(depth * block.columns.size()), kFewestRows,
              [&](Range piece) { body(Block{block.member, piece, block.columns}); });
  });
}

}  // namespace pyrnn
