#include "engine/schedule.hpp"

#include <algorithm>

#include "runtime/cpu.hpp"
#include "runtime/pool.hpp"

namespace pyrnn {
namespace {

constexpr Index kBandRows = 96;  // enough to pay for reading the weights; few enough that a step's buffers stay in L2

/// The size of the team that should split each step, or 1 if threads should take whole sequences.
Index team_size(const Architecture& a, Index sequences, Index threads, Index element_bytes, bool training) {
  const Index directions = a.direction_count();
  if (threads <= directions || !a.multiplies_state()) return 1;
  const Index weights = a.recurrent_weights();
  // A team meets after every step, which takes a microsecond or two, so each member needs several of work.
  constexpr Index kMemberWork = 64'000;
  const Index useful = least(threads, weights * least(sequences, kBandRows) / kMemberWork);
  if (useful > least(threads, sequences * directions)) return useful;
  // Weights beyond L2 come from farther away at every step, which only many rows hide. And in training each share
  // of sequences needs its own copy of the gradients.
  constexpr Index kRowsToHideMisses = 24;
  const Index bytes = weights * element_bytes;
  const Index l2 = training ? kTypicalL2Bytes : l2_bytes();  // in training, the shares decide the order of sums
  const bool crowded = bytes > l2 && sequences * directions < kRowsToHideMisses * threads;
  return useful == threads && (crowded || (training && bytes > 4 * l2)) ? threads : 1;
}

std::vector<Band> cut_into_bands(const Band& share) {
  const Index count = ceil_div(share.size(), kBandRows);
  std::vector<Band> bands(static_cast<std::size_t>(count));
  for (Index i = 0; Band& band : bands) {
    const Range part = part_of(share.size(), i++, count);
    band.members.assign(share.members.begin() + part.begin, share.members.begin() + part.end);
    for (const Band::Member& member : band.members) band.rows += member.length;
  }
  return bands;
}

}  // namespace

Schedule make_schedule(const Architecture& a, std::span<const Index> lengths, Index element_bytes, bool training) {
  Band all;
  for (Index sequence = 0; const Index length : lengths) {
    if (length > 0) all.members.push_back({sequence, length});
    all.rows += length;
    ++sequence;
  }
  std::ranges::stable_sort(all.members, std::greater{}, &Band::Member::length);

  constexpr Index kPointwiseWork = 64;  // a gate's activation, in multiply-adds
  const Index row_work = a.direction_count() * a.recipe().gates * a.hidden * (a.inputs + a.h_width() + kPointwiseWork);
  Schedule schedule;
  // A share costs more to start than a slice of one product, above all where the cores do not share a cache.
  constexpr double kDearerThanProduct = 8;
  schedule.threads = threads_for(static_cast<double>(all.rows) * static_cast<double>(row_work) / kDearerThanProduct);
  schedule.team = team_size(a, all.size(), schedule.threads, element_bytes, training);
  const Index wanted = schedule.team > 1 ? 1 : schedule.threads / a.direction_count();

  // Each sequence goes to the share with the fewest rows so far.
  std::vector<Band> shares(static_cast<std::size_t>(most(1, least(wanted, all.size()))));
  for (const Band::Member& member : all.members) {
    Band& lightest = *std::ranges::min_element(shares, {}, &Band::rows);
    lightest.members.push_back(member);
    lightest.rows += member.length;
  }
  for (const Band& share : shares) schedule.shares.push_back(cut_into_bands(share));
  // A lone sweep can still share out its chunks' products, if they are deep enough to pay for moving the results.
  // With a single gate, training moves too much for its work.
  constexpr Index kDeepEnough = 96;
  const bool alone = schedule.share_count() * a.direction_count() == 1;
  const bool pays = least(a.inputs, a.hidden) >= kDeepEnough && (!training || a.recipe().gates > 1);
  schedule.chunk_threads = alone && pays ? schedule.threads : schedule.team;
  return schedule;
}

Index chunk_rows(const Band& band, Index wanted) { return least(band.rows, most(wanted, kBandRows)); }

}  // namespace pyrnn
