#pragma once

#include <deque>
#include <map>
#include <optional>

#include "loader/window/cursors.h"
#include "loader/window/routes.h"
#include "loader/window/skip_marks.h"

namespace feedline::loader {

/// What the windows of one engine share.
struct WindowHost {
  const Job& job;
  const Schema& schema;
  const EnginePlan& plan;
  format::Context& context;
  Workers& workers;
  SkipPlaces& skip_places;
  std::function<void()> on_progress;  ///< called with the workers' lock held, when draws become ready or a window fails
  uint64_t next_priority = 0;
  std::map<uint32_t, std::shared_ptr<const order::Epoch>> epochs;  ///< the newest of each source, for its other lanes
  std::map<uint32_t, std::shared_ptr<RowFile>> row_files;          ///< of the sources that have one
};

/// One lane's draws from one source, decoded into a ring of tiles. Call everything with the workers' lock held.
///
/// Each input block goes through four phases of tasks: walking the cursors over it, routing its rows, decoding them,
/// and permuting the narrow cells of the output blocks that it completes. Only the first is done a block at a time. Its
/// tiles are taken before it starts, so no task waits for memory.
class Window {
 public:
  /// For the stage's source number `index`. `lane` is the source's own.
  Window(WindowHost& host, size_t index, uint64_t lane, DrawRange draws, const std::optional<RingShare>& share);

  /// The memory of one such window, but for a shared ring and the tiles of the batches under way. Raises `thread` to
  /// what its tasks need.
  static memory::Cost cost(const EnginePlan& engine, size_t index, ThreadPlan& thread);

  /// The room that all the lanes' windows on a source share, for its few huge pages and row groups.
  static memory::Cost outlier_cost(const EnginePlan& engine, size_t index);

  /// Starts what it takes to make the draws before `end` ready.
  void want(uint64_t end);

  /// The draws before this are ready.
  uint64_t ready() const { return ready_; }

  /// Why no more will be ready, if that is so.
  const std::exception_ptr& failure() const { return failure_; }

  /// The draws before `end` won't be read again. A shared ring is left as it is.
  void release(uint64_t end);

  Ring& ring() const { return ring_; }

 private:
  enum class Phase : uint8_t { kRouting, kRouted, kDecoding, kPermuting };

  /// An input block that is under way.
  struct Block {
    std::shared_ptr<const order::LaneEpoch> lane_epoch;
    uint64_t index;
    uint64_t priority;
    DrawRange held;       ///< the draws of its epoch that the ring takes
    DrawRange completes;  ///< the draws that are ready once it and those before it are done
    uint64_t reach_end;   ///< one past the last draw that it writes to
    std::optional<Routes> routes;
    std::vector<Cursors::Piece> pieces;
    std::vector<std::vector<StagedCopy>> copies;               ///< for each piece, under CellPath::kStaged
    std::vector<std::shared_ptr<const Permutation>> in_reach;  ///< until it is routed
    std::vector<std::shared_ptr<const Permutation>> to_apply;
    std::deque<memory::Arena> arenas;
    size_t tasks = 1;  ///< not yet done, in this phase
    Phase phase = Phase::kRouting;
    std::exception_ptr failure;
    size_t good_rows = 0;  ///< the rows read before the failure
  };

  DrawRange held_in(const order::LaneEpoch& lane_epoch) const;
  std::shared_ptr<const order::LaneEpoch> lane_epoch_at(uint64_t draw) const;
  void admit();
  void start_block();
  void walk(Block& block);
  void route(Block& block);
  void on_routed(Block& block, const std::exception_ptr& failure);
  rows::Cells marks_of(const Block& block, size_t first_row) const;
  void start_decoding(Block& block);
  void start_permuting(Block& block);
  void finish_task(Block& block, const std::exception_ptr& failure, size_t good_rows);
  void retire();

  WindowHost& host_;
  const WindowPlan& plan_;
  const CellPath path_;
  const uint64_t lane_;
  const DrawRange draws_;

  std::shared_ptr<const order::LaneEpoch> lane_epoch_;  ///< of the next block; none between epochs
  uint64_t next_block_ = 0;
  const std::optional<RingShare> share_;
  Ring own_ring_;
  Ring& ring_ = share_ ? *share_->ring : own_ring_;
  uint64_t wanted_;
  uint64_t started_;  ///< the draws before this will be ready when the blocks under way are done
  uint64_t ready_;
  std::deque<Block> blocks_;
  /// The ragged values of blocks that are done, each with its `reach_end`.
  std::deque<std::pair<uint64_t, std::deque<memory::Arena>>> values_;
  std::exception_ptr failure_;
  std::exception_ptr start_failure_;  ///< shown only once the blocks before it are done

  // Only the walking tasks use these, one at a time.
  Chain walking_;
  Cursors cursors_;
  std::vector<std::shared_ptr<const Permutation>> permutations_;
};

}  // namespace feedline::loader
