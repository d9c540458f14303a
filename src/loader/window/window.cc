#include "loader/window/window.h"

#include <algorithm>
#include <utility>

#include "rows/skipping.h"

namespace feedline::loader {
namespace {

/// One decoding task: a chain's readers over one piece. It keeps the earliest of their failures.
struct Decoding {
  Cursors::ReaderChain* chain;
  const Cursors::Piece* piece;
  std::vector<rows::Cells> cells;  ///< of each reader in turn

  std::optional<SkipMarker> marker;  ///< if bad rows are skipped

  // Only under CellPath::kStaged.
  std::span<const StagedCopy> copies;
  const Kernels* copy_with = nullptr;
  uint64_t block_rows = 0;

  std::exception_ptr failure;
  size_t good_rows = SIZE_MAX;

  void run(ThreadScratch& scratch) {
    rows::Cells* next = cells.data();
    for (Cursors::OpenReader& open : chain->readers) {
      const std::span arrays(std::exchange(next, next + open.arrays), open.arrays);
      rows::ReadTask task{piece->spans, arrays, scratch.workspace, piece->epoch, 0, {marker ? &*marker : nullptr}};
      try {
        if (!open.failed) read(*open.reader, arrays[0], task, scratch.cells);
      } catch (...) {
        open.failed = true;  // its later rows come after this failure, so nobody will ask for them
        if (piece->first_row + task.rows_done < good_rows) failure = std::current_exception();
        good_rows = std::min(good_rows, piece->first_row + task.rows_done);
      }
    }
    finish_writes();
  }

  /// Writing one cell first fetches its cache line from memory. A staged copy writes whole lines, and needn't.
  void read(rows::Reader& reader, rows::Cells& values, rows::ReadTask& task, memory::Scratch& scratch) const {
    if (copy_with == nullptr || !is_word(values.width)) {
      reader.read(task);
      return;
    }
    std::byte* const staged = scratch.reserve(block_rows * values.width);
    values.in_order = staged + piece->first_row * values.width;
    reader.read(task);
    const Kernels::LookUp look_up = copy_with->look_up(values.width, values.width);
    for (const StagedCopy& copy : copies)
      look_up(staged, copy.rows.data(), copy.rows.size(),
              values.tiles[copy.to.tile] + values.offset + copy.to.row * values.width);
  }
};

/// The arenas of a window's blocks, but for the values of the batches under way.
double ragged_cost(const EnginePlan& engine, const WindowPlan& plan) {
  constexpr double kWaste = 1.25;  // the ends of chunks, and sizes rounded up for reuse
  const order::Blocking blocking = plan.blocking;
  // Values stay until the last row of their input block has gone, which is a block longer than the rows do.
  const uint64_t rows = plan.rows_beyond() + blocking.rows;
  double bytes = plan.ragged.of(real(std::min(rows, plan.stage_rows)), plan.places(), engine.tuning.allow_skew);
  if (engine.stage.epochs != 0)
    bytes = std::min(bytes, kWaste * plan.ragged.total * real(engine.stage.epochs + (blocking.reach != 0 ? 1 : 0)));
  // Each task leaves a chunk part empty for each array. A block may be as short as half of `blocking.rows`.
  const double blocks =
      real(std::min(rows + engine.batches * engine.lane_batch, plan.stage_rows)) / real(blocking.rows) * 2 + 2;
  return bytes + blocks * real(plan.cursors * plan.ragged.arrays * plan.arena_chunk);
}

}  // namespace

memory::Cost Window::cost(const EnginePlan& engine, size_t index, ThreadPlan& thread) {
  const WindowPlan& plan = engine.windows[index];
  const CellPath path = engine.strategy.cell_paths[index];
  const TileLayout& tile = engine.tile;
  const order::Blocking blocking = plan.blocking;
  // Tiles that aren't batches may be part empty at both ends of the rows beyond the batches.
  const uint64_t window_tiles = engine.strategy.copies()
                                    ? divide_up(std::min(plan.rows_beyond(), plan.stage_rows), tile.rows) + 2
                                    : plan.ring_tiles - std::min(plan.ring_tiles, engine.batches);
  memory::Cost cost = Ring::cost(tile, plan.ring_tiles, window_tiles);
  cost += Routes::cost(plan.most_blocks, plan.read_rows(), path, tile);
  cost += Cursors::cost(plan, thread);
  if (engine.settings.skips)
    cost[memory::kReaders] += real(plan.cursors * plan.format_readers.size() * rows::kSkippingBytes);
  if (blocking.reach != 0) {
    cost[memory::kOrder] += real(2 * blocking.reach + 1 + plan.most_blocks) *
                            real(Permutation::cost(blocking.rows, Routes::has_direct_cells(path, tile)));
  }
  for (const TileLayout::Array& array : tile.arrays) {
    if (array.narrow && path != CellPath::kDirect) thread.cover({.cell_bytes = blocking.rows * array.width});
  }
  if (plan.ragged.arrays != 0) cost[memory::kRaggedValues] = ragged_cost(engine, plan);
  return cost;
}

memory::Cost Window::outlier_cost(const EnginePlan& engine, size_t index) {
  const WindowPlan& plan = engine.windows[index];
  const double rows =
      real(engine.lanes * (plan.rows_beyond() + plan.blocking.rows + engine.batches * engine.lane_batch));
  memory::Cost cost = Cursors::outlier_cost(plan, engine.lanes);
  cost[memory::kRaggedValues] += plan.ragged.beyond(rows, real(plan.order->rows));
  return cost;
}

Window::Window(WindowHost& host, size_t index, uint64_t lane, DrawRange draws, const std::optional<RingShare>& share)
    : host_(host),
      plan_(host.plan.windows[index]),
      path_(host.plan.strategy.cell_paths[index]),
      lane_(lane),
      draws_(draws),
      lane_epoch_(draws.begin < draws.end ? lane_epoch_at(draws.begin) : nullptr),
      share_(share),
      own_ring_(host.plan.tile, plan_.ring_tiles, draws.begin, lane_epoch_ ? held_in(*lane_epoch_).begin : draws.begin),
      wanted_(draws.begin),
      started_(draws.begin),
      ready_(draws.begin),
      cursors_(host.job, host.schema, plan_, host.context, host.row_files[plan_.source]) {
  if (lane_epoch_)
    next_block_ = lane_epoch_->first_near(lane_epoch_->block_at(draws.begin - lane_epoch_->first_draw()));
}

std::shared_ptr<const order::LaneEpoch> Window::lane_epoch_at(uint64_t draw) const {
  const uint64_t number = plan_.order->epoch_of(lane_, draw);
  std::shared_ptr<const order::Epoch>& epoch = host_.epochs[plan_.source];
  if (!epoch || epoch->number != number) epoch = std::make_shared<const order::Epoch>(plan_.order->epoch(number));
  return std::make_shared<const order::LaneEpoch>(*plan_.order, epoch, lane_, plan_.blocking);
}

/// The draws of an epoch that the ring takes: the window's own, and where blocks are permuted, the rest of those
/// blocks.
DrawRange Window::held_in(const order::LaneEpoch& lane_epoch) const {
  const uint64_t first = lane_epoch.first_draw();
  const uint64_t begin = std::max(draws_.begin, first) - first;
  const uint64_t end = std::min(draws_.end - first, lane_epoch.rows());
  if (!lane_epoch.permutes()) return {first + begin, first + end};
  return {first + lane_epoch.start_of(lane_epoch.block_at(begin)),
          first + lane_epoch.start_of(lane_epoch.block_at(end - 1) + 1)};
}

void Window::want(uint64_t end) {
  wanted_ = std::max(wanted_, std::min(draws_.end, end));
  admit();
}

void Window::admit() {
  // A resumed window also holds the start of its first block, until that is permuted. Only then is there room for more.
  const auto has_room = [this] {
    const bool first_block_under_way = plan_.blocking.reach != 0 && ready_ == draws_.begin && started_ > ready_;
    return blocks_.size() < plan_.most_blocks && !first_block_under_way;
  };
  try {
    while (started_ < wanted_ && has_room() && !failure_ && !start_failure_) start_block();
  } catch (...) {
    start_failure_ = std::current_exception();
  }
  if (blocks_.empty() && !failure_) failure_ = start_failure_;
}

void Window::start_block() {
  if (!lane_epoch_) {
    lane_epoch_ = lane_epoch_at(started_);
    next_block_ = 0;
  }
  const order::LaneEpoch& lane_epoch = *lane_epoch_;
  const DrawRange held = held_in(lane_epoch);
  const auto draw_at = [&](uint64_t index) {
    return std::clamp(lane_epoch.first_draw() + lane_epoch.start_of(index), held.begin, held.end);
  };
  const uint64_t reach = plan_.blocking.reach;
  const bool last = next_block_ + 1 == lane_epoch.blocks();
  // Output block j is complete once input block j + reach is read. The last input block completes all that are left.
  const DrawRange completes{draw_at(lane_epoch.first_near(next_block_)),
                            draw_at(last ? lane_epoch.blocks() : next_block_ + 1 - std::min(next_block_ + 1, reach))};
  const uint64_t reach_end = draw_at(lane_epoch.last_near(next_block_) + 1);
  if (!share_) {
    ring_.extend(reach_end, host_.context.budget());
  } else if (reach_end > draws_.begin) {
    ring_.extend(share_->lane_draw(std::min(reach_end, draws_.end) - 1) + 1, host_.context.budget());
  }

  Block& block =
      blocks_.emplace_back(Block{lane_epoch_, next_block_++, host_.next_priority++, held, completes, reach_end});
  started_ = std::max(started_, completes.end);
  if (last) lane_epoch_.reset();
  // Routing goes before the decoding of the block before, so that the threads never run out of tasks between blocks.
  const uint64_t priority = block.priority - std::min<uint64_t>(block.priority, 2);
  const auto walked = [this, &block, priority](const std::exception_ptr& failure) {
    if (failure) return on_routed(block, failure);
    host_.workers.submit({priority, &Times::order, [this, &block](ThreadScratch& /*scratch*/) { route(block); },
                          [this, &block](const std::exception_ptr& later) { on_routed(block, later); }});
  };
  host_.workers.submit({priority, &Times::walk, [this, &block](ThreadScratch& /*scratch*/) { walk(block); }, walked},
                       &walking_);
}

/// Does for a block all that depends on the blocks before it.
void Window::walk(Block& block) {
  const order::LaneEpoch& lane_epoch = *block.lane_epoch;
  if (lane_epoch.permutes()) {
    const uint64_t first =
        std::max(lane_epoch.first_near(block.index), lane_epoch.block_at(block.held.begin - lane_epoch.first_draw()));
    const uint64_t last = lane_epoch.block_at(block.reach_end - 1 - lane_epoch.first_draw());
    for (uint64_t near = first + permutations_.size(); near <= last; ++near) {
      permutations_.push_back(std::make_shared<const Permutation>(lane_epoch, near, plan_.blocking.rows,
                                                                  Routes::has_direct_cells(path_, host_.plan.tile),
                                                                  host_.context.budget()));
    }
  }
  block.in_reach = permutations_;
  block.pieces = cursors_.pieces(lane_epoch, block.index);
  const auto still_open = std::ranges::find_if(permutations_, [&](const auto& permutation) {
    return lane_epoch.first_draw() + lane_epoch.start_of(permutation->block()) >= block.completes.end;
  });
  if (path_ != CellPath::kDirect) block.to_apply.assign(permutations_.begin(), still_open);
  permutations_.erase(permutations_.begin(), still_open);
}

void Window::route(Block& block) {
  const order::LaneEpoch& lane_epoch = *block.lane_epoch;
  const auto permutations = std::exchange(block.in_reach, {});
  // The newest is this block's to draw. Other threads have usually drawn the rest by then.
  std::for_each(permutations.rbegin(), permutations.rend(), [&](const auto& each) { each->draw(lane_epoch); });
  block.routes.emplace(lane_epoch, block.index, block.held, ring_, share_, permutations, path_, plan_.read_rows(),
                       host_.context.budget());
  if (host_.schema.skip_array) {
    const rows::Cells marks = marks_of(block, 0);
    for (uint64_t row = 0, rows = lane_epoch.rows_read(block.index); row < rows; ++row) {
      if (marks.slots[row].wanted()) new (marks.at(row)) SkipMark;
    }
  }
  for (size_t i = 0; path_ == CellPath::kStaged && i < block.pieces.size(); ++i) {
    const uint64_t end =
        i + 1 < block.pieces.size() ? block.pieces[i + 1].first_row : lane_epoch.rows_read(block.index);
    block.copies.push_back(block.routes->staged_copies(block.pieces[i].first_row, end, ring_));
  }
}

/// Blocks start to decode in order, as each cursor's tasks must.
void Window::on_routed(Block& block, const std::exception_ptr& failure) {
  block.phase = Phase::kRouted;
  block.failure = failure;
  bool ended = false;
  for (Block& next : blocks_) {
    if (next.phase == Phase::kRouting) break;
    if (next.phase != Phase::kRouted) continue;
    next.phase = Phase::kDecoding;
    if (!next.failure) start_decoding(next);
    ended |= --next.tasks == 0;
  }
  if (ended) retire();
}

rows::Cells Window::marks_of(const Block& block, size_t first_row) const {
  const TileLayout::Array& array = host_.plan.tile.arrays[*host_.schema.skip_array];
  return {ring_.addresses(), block.routes->slots(array) + first_row, array.offset, array.width};
}

void Window::start_decoding(Block& block) {
  const TileLayout& tile = host_.plan.tile;
  for (const Cursors::Piece& piece : block.pieces) {
    for (Cursors::ReaderChain& chain : *piece.chains) {
      const auto decoding = std::make_shared<Decoding>(Decoding{&chain, &piece});
      if (host_.schema.skip_array) decoding->marker.emplace(marks_of(block, piece.first_row), host_.skip_places);
      if (path_ == CellPath::kStaged) {
        decoding->copies = block.copies[&piece - block.pieces.data()];
        decoding->copy_with = &host_.plan.writes_for(UINT64_MAX);
        decoding->block_rows = plan_.blocking.rows;
      }
      for (const Cursors::OpenReader& open : chain.readers) {
        for (const TileLayout::Array& array : std::span(tile.arrays).subspan(open.first_array, open.arrays)) {
          memory::Arena* arena =
              array.ragged ? &block.arenas.emplace_back(host_.context.budget(), plan_.arena_chunk) : nullptr;
          const rows::Slot* slots = block.routes->slots(array) + piece.first_row;
          decoding->cells.push_back(
              {ring_.addresses(), slots, array.offset, array.width, arena, &host_.plan.writes_for(array.width)});
        }
      }
      const auto done = [this, &block, decoding](const std::exception_ptr& /*none*/) {
        finish_task(block, decoding->failure, decoding->good_rows);
      };
      ++block.tasks;
      host_.workers.submit(
          {block.priority, &Times::decode, [decoding](ThreadScratch& scratch) { decoding->run(scratch); }, done},
          &chain.tasks);
    }
  }
}

void Window::start_permuting(Block& block) {
  constexpr uint64_t kTaskBytes = 512 * kKiB;
  const TileLayout& tile = host_.plan.tile;
  block.phase = Phase::kPermuting;
  for (const auto& permutation : block.to_apply) {
    for (size_t first = 0, end = 0; first < tile.arrays.size(); first = end) {
      for (uint64_t bytes = 0; end < tile.arrays.size() && bytes < kTaskBytes; ++end) {
        if (tile.arrays[end].narrow) bytes += tile.arrays[end].width * permutation->rows();
      }
      const auto permute = [this, &tile, applied = permutation.get(), first, end](ThreadScratch& scratch) {
        for (size_t index = first; index < end; ++index) {
          if (tile.arrays[index].narrow) applied->apply(ring_, tile.arrays[index], scratch.cells);
        }
      };
      ++block.tasks;
      host_.workers.submit({0, &Times::gather, permute,
                            [this, &block](const std::exception_ptr& failure) { finish_task(block, failure, 0); }});
    }
  }
}

void Window::finish_task(Block& block, const std::exception_ptr& failure, size_t good_rows) {
  if (failure && (!block.failure || good_rows < block.good_rows)) {
    block.failure = failure;
    block.good_rows = good_rows;
  }
  if (--block.tasks == 0) retire();
}

/// Blocks end in order, so a failure shows at the same draw whatever the threads did.
void Window::retire() {
  for (Block& block : blocks_) {
    if (block.failure || (block.tasks != 0 && block.phase != Phase::kPermuting)) break;
    if (block.phase != Phase::kPermuting) start_permuting(block);
  }
  bool progress = false;
  for (; !blocks_.empty() && blocks_.front().tasks == 0 && !failure_; progress = true) {
    Block& block = blocks_.front();
    failure_ = block.failure;
    if (failure_) {
      // In file order, the rows before the bad one can still be delivered.
      const uint64_t first_draw = block.lane_epoch->first_draw() + block.lane_epoch->start_of(block.index);
      if (!plan_.order->shuffled()) ready_ = std::max(ready_, first_draw + block.good_rows);
      continue;
    }
    ready_ = std::max(ready_, block.completes.end);
    if (!block.arenas.empty()) values_.emplace_back(block.reach_end, std::move(block.arenas));
    blocks_.pop_front();
  }
  if (!progress) return;
  release(draws_.begin);
  admit();
  host_.on_progress();
}

void Window::release(uint64_t end) {
  // The block of a resumed window's first draw starts before it, and is whole until it is permuted.
  if (end <= draws_.begin && ready_ == draws_.begin) return;
  own_ring_.release_before(end);
  while (!values_.empty() && values_.front().first <= end) values_.pop_front();
}

}  // namespace feedline::loader
