#include "loader/plan/engine_plan.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"
#include "format/view.h"
#include "loader/batch/assembler.h"
#include "loader/state/shuffle_sizes.h"
#include "loader/window/source_reader.h"
#include "loader/window/window_set.h"

namespace feedline::loader {
namespace {

// Sizes that amortise the scheduling of a task and of a block, and no more.
constexpr uint64_t kTaskBytes = 256 * kKiB;
constexpr uint64_t kFileOrderBlockBytes = kMiB;

// The most to spend on decoding a second copy of something early.
constexpr uint64_t kMostAheadBytes = 16 * kMiB;
constexpr uint64_t kMostParallelGroupBytes = 96 * kMiB;

/// Chooses the sizes. What they cost is for the parts that allocate to say.
class EnginePlanner {
 public:
  EnginePlanner(const Job& job, const Schedule& schedule, size_t stage, const Tuning& tuning)
      : job_(job), schedule_(schedule), schema_(job.schemas[stage]), order_(schedule.stage(stage)) {
    plan_.tuning = tuning;
    plan_.settings = job.config.settings;
    plan_.settings.lookahead = tuning.lookahead;
    plan_.stage = order_.spec();
    plan_.lane_batch = plan_.stage.global_batch / schedule.resolved().lanes;
    plan_.rank_batch = plan_.stage.global_batch / job.config.world_size;
    plan_.caller_batches = job.config.caller_batches;
  }

  EnginePlan plan(uint64_t step) && {
    choose_steps(step);
    for (const uint32_t source : plan_.stage.sources) plan_.windows.push_back(plan_window(source));
    plan_.strategy = choose_strategy(schema_, plan_, job_.config.forced);
    plan_.tile = TileLayout(schema_, tile_rows(schema_, plan_, plan_.strategy.assembly));
    size_rings();
    size_caches();

    plan_.cost += WindowSet::cost(plan_, plan_.thread);
    for (const WindowPlan& window : plan_.windows)
      plan_.cost += RowFile::cost(window, std::min(plan_.tuning.threads, plan_.lanes * window.cursors));
    plan_.cost += Assembler::cost(schema_, plan_, plan_.thread);
    plan_.cost += plan_.thread.cost().times(plan_.tuning.threads);
    return std::move(plan_);
  }

  WindowPlan plan_window(uint32_t index) {
    const order::SourceOrder& source = schedule_.sources()[index];
    WindowPlan window{index, &source, &job_.source(index), schedule_.group_sizes(index)};
    size_ragged_rows(window);
    const uint64_t row_bytes = schema_.cell_bytes() + whole(window.ragged.row);

    window.readers = window.format_readers = plan_source_readers(job_, index, schema_, plan_.settings);
    if (needs_row_file(window)) RowFile::plan(job_, schema_, window);
    const uint64_t block_bytes =
        std::max(kFileOrderBlockBytes / plan_.stage.sources.size(), 16 * kKiB * window.readers.size());
    // A lean run follows values that were larger than planned, so it decodes no more of them than a batch takes.
    const uint64_t most_rows = window.ragged.arrays != 0 && !plan_.tuning.allow_skew ? plan_.lane_batch : UINT64_MAX;
    window.blocking = order::blocking_of(source, std::clamp<uint64_t>(block_bytes / row_bytes, 1, most_rows));
    choose_parallelism(row_bytes, window);
    choose_chains(window);

    const order::StageSpec& stage = plan_.stage;
    const uint64_t draws =
        stage.epochs != 0 ? divide_up(stage.epochs * source.rows, source.lanes) : order_.lane_draws(stage.steps, 0);
    // A sliding window holds whole blocks, so it may hold a block more at each end.
    window.stage_rows = draws + (window.blocking.reach != 0 ? 2 * window.blocking.rows : 0);
    if (window.ragged.arrays != 0) {
      // An eighth of what one task writes to one array, so that the unused ends of chunks stay small.
      const double task_bytes =
          real(window.blocking.rows) * window.ragged.row / real(window.cursors * window.ragged.arrays);
      const uint64_t most = std::clamp(whole(32 * window.ragged.row), 128 * kKiB, kMiB);
      window.arena_chunk = std::bit_floor(std::clamp<uint64_t>(whole(task_bytes / 8), 256, most));
    }
    return window;
  }

 private:
  void choose_steps(uint64_t step) {
    const uint64_t rank = job_.config.rank;
    const uint64_t full = order_.full_steps();
    const std::vector<order::LaneRange> usual = order_.ranges(0, rank);
    const std::vector<order::LaneRange> last = order_.steps() > full ? order_.ranges(full, rank) : usual;
    const bool apart =
        full != 0 && !last.empty() && (last.front().lane < usual.front().lane || last.back().lane > usual.back().lane);
    const std::vector<order::LaneRange>& ranges = apart && step >= full ? last : usual;
    plan_.first_step = apart && step >= full ? full : 0;
    plan_.end_step = apart && step < full ? full : order_.steps();
    plan_.first_lane = ranges.empty() ? 0 : ranges.front().lane;
    plan_.lanes = ranges.empty() ? 0 : ranges.back().lane - plan_.first_lane + 1;
    plan_.batches = std::min(plan_.tuning.prefetch_batches, plan_.end_step - plan_.first_step);
  }

  /// Whether reading single rows would decode far more than they hold, or take a request for each.
  bool needs_row_file(const WindowPlan& window) const {
    constexpr double kCheapSeekBytes = 16 * kKiB;
    constexpr uint64_t kMostLoadsOfPool = 4;
    if (!window.order->shuffled() || window.order->whole()) return false;
    const ReadCosts costs(job_, window.source);
    // A default run is shorter than a pool only where the source is small.
    const uint64_t run = window.order->shuffle.run_rows;
    const bool run_is_chosen = window.order->shuffle.full || job_.config.sources[window.source].shuffle->run_rows;
    if (run_is_chosen && run * kMostLoadsOfPool < costs.pool_rows) return true;
    // A shuffle that is full only because its rows are cheap to read singly never takes disk space unasked.
    if (!window.order->shuffle.full || !job_.config.sources[window.source].shuffle->full) return false;
    return costs.seek > std::max(kCheapSeekBytes, costs.row) || (window.summary->has_latency && costs.row < real(kMiB));
  }

  /// The layouts of the shards that the windows are in must stay, or each run would take a parse of a footer.
  void size_caches() {
    constexpr double kMostSeekTableBytes = 8 * kMiB;
    constexpr double kChunkTableBytes = 768;
    constexpr double kFileBytesForEachTableByte = 256;
    const double least = real(plan_.settings.layout_cache_bytes);
    double all = 0;
    double in_use = 0;
    double tables = 0;
    for (const WindowPlan& window : plan_.windows) {
      const format::Summary& source = format::files_of(*window.summary);
      const order::Shuffle& shuffle = window.order->shuffle;
      const double chunks = real(source.groups.size()) * real(window.format_readers.size());
      double chunk_bytes = 0;
      for (const format::Column& column : source.columns)
        chunk_bytes = std::max(chunk_bytes, real(column.buffers.stored_chunk));
      if (source.format->info().columnar)
        tables += chunks * (kChunkTableBytes + chunk_bytes / kFileBytesForEachTableByte);
      const uint64_t layout = source.format->layout_bytes(source, window.group_sizes.most_in_shard);
      if (layout == 0 || source.layouts.size() == source.shards.size()) continue;
      const double shard = real(layout + LruCache<int, int>::kEntryBytes);
      const double own = shard * real(source.shards.size());
      all += own;
      if (shuffle.segment_runs > 1)
        in_use += std::min(own, shard * real(plan_.lanes * (order::hand_runs(shuffle) * 5 / 4 + 3 * window.cursors)));
    }
    plan_.settings.layout_cache_bytes = whole(std::max(least, in_use));
    plan_.layout_bytes = std::min(all, real(plan_.settings.layout_cache_bytes) + least);
    if (schedule_.resolved().order_version != 1)
      plan_.settings.seek_table_bytes = whole(std::min(tables, kMostSeekTableBytes));
  }

  void size_ragged_rows(WindowPlan& window) {
    RaggedSize delivered;
    for (size_t index = 0; index < schema_.arrays.size(); ++index) {
      const Array& array = schema_.arrays[index];
      if (array.type.ragged_levels() == 0) continue;
      const ColumnSpec& spec = schema_.specs[*array.spec];
      const format::Column& column = *window.summary->find(spec.column);
      const RaggedSize size(array.type, spec, column, *window.order, schedule_.resolved().order_version);
      window.ragged += size;
      if (!schema_.outputs[index].transform) delivered += size;
    }
    plan_.widest_held.widen(window.ragged);
    plan_.widest_delivered.widen(delivered);
  }

  void choose_parallelism(uint64_t row_bytes, WindowPlan& window) const {
    const order::SourceOrder& source = *window.order;
    const Tuning& tuning = plan_.tuning;
    const size_t sources = plan_.stage.sources.size();
    const uint64_t block = window.blocking.rows;
    const uint64_t largest = window.group_sizes.largest;
    const uint64_t groups = window.summary->groups.size();
    const uint64_t lane_rows = source.whole() ? source.rows : divide_up(source.rows, source.lanes);
    const uint64_t lane_groups = std::min(groups, lane_rows * source.row_units / window.group_sizes.smallest + 2);
    if (tuning.read_ahead && (window.blocking.reach != 0 || block <= kMostAheadBytes / row_bytes))
      window.ahead_rows = block;
    if (!source.shuffled() && tuning.read_ahead) {
      // One cursor is one thread for each column. Where row groups are small enough, several are decoded at once.
      const bool worthwhile =
          source.row_units == 1 && source.rows / groups >= block / 4 && plan_.lanes * sources < tuning.threads;
      if (worthwhile)
        window.parallel_groups =
            std::min({tuning.threads, lane_groups, 1 + kMostParallelGroupBytes / row_bytes / largest});
      choose_parts(row_bytes, lane_rows, window);
      window.ahead_rows += (window.parallel_groups - 1) * (window.part_rows != 0 ? window.part_rows : largest);
    }
    window.cursors = source.shuffled() ? std::min(source.shuffle.cursors, source.by_groups() ? lane_groups : lane_rows)
                                       : window.parallel_groups;
    const uint64_t wanted = divide_up(plan_.batches * plan_.lane_batch / sources + window.ahead_rows, block);
    window.most_blocks = window.blocking.reach != 0 ? 4 : std::clamp<uint64_t>(wanted, 1, 256);
  }

  /// In file order, lets several sets of readers take turns where row groups leave threads idle: in one large row
  /// group, a JSONL file, or a packed source.
  void choose_parts(uint64_t row_bytes, uint64_t lane_rows, WindowPlan& window) const {
    constexpr uint64_t kSmallestPartBytes = 4 * kMiB;
    const uint64_t windows = plan_.lanes * plan_.stage.sources.size();
    if (windows == 0 || window.readers.empty() || window.summary->has_latency ||
        schedule_.resolved().order_version == 1)
      return;
    const ReadCosts costs(job_, window.source);
    if (costs.group_rows == 0 || !costs.can_seek()) return;
    // Each part starts with a seek, which must be a small share of its work. Tokenising dwarfs it.
    const double reads_for_each_seek = job_.config.text_fields.empty() ? 8 : 1;
    const uint64_t rows = std::max({window.blocking.rows, kSmallestPartBytes / row_bytes,
                                    whole(reads_for_each_seek * costs.seek / costs.row), 4 * costs.pool_rows});
    double part_bytes = real(rows) * real(row_bytes);
    for (const format::ReaderPlan& reader : window.readers) part_bytes += reader.cost[memory::kPages];
    const uint64_t parts = std::min({divide_up(plan_.tuning.threads, windows * busy_readers(window)), lane_rows / rows,
                                     1 + static_cast<uint64_t>(real(kMostParallelGroupBytes) / part_bytes)});
    if (parts <= window.parallel_groups) return;
    window.parallel_groups = parts;
    window.part_rows = rows;
  }

  /// The bytes that a reader handles for each row.
  double work_of(const WindowPlan& window, const format::ReaderPlan& reader) const {
    const ColumnSpec& spec = schema_.specs[reader.first_spec];
    const format::Column& column = *window.summary->find(spec.column);
    return std::max(real(spec.type.cell_bytes()), 4 * column.values.most_mean + column.text.most_mean);
  }

  /// The threads that one set of readers keeps busy. An id beside a column of tokens is a reader, but no work.
  uint64_t busy_readers(const WindowPlan& window) const {
    double all = 0;
    double heaviest = 1;
    for (const format::ReaderPlan& reader : window.readers) {
      all += work_of(window, reader);
      heaviest = std::max(heaviest, work_of(window, reader));
    }
    return std::max<uint64_t>(1, static_cast<uint64_t>(all / heaviest));
  }

  /// Joins the readers of light columns into one task.
  void choose_chains(WindowPlan& window) const {
    const double task_rows = std::max(1.0, real(window.blocking.rows) / real(window.cursors));
    double bytes = kTaskBytes;
    for (size_t reader = 0; reader < window.readers.size(); ++reader) {
      if (bytes >= kTaskBytes) {
        window.chains.push_back(reader);
        bytes = 0;
      }
      bytes += task_rows * work_of(window, window.readers[reader]);
    }
    window.chains.push_back(window.readers.size());
  }

  void size_rings() {
    if (plan_.strategy.assembly == Assembly::kSharedRing) {
      for (const WindowPlan& window : plan_.windows) plan_.shared_ahead += window.ahead_rows;
      const uint64_t beyond = plan_.shared_ahead + static_cast<uint64_t>(plan_.shared_reach());
      plan_.shared_tiles = std::min(plan_.batches + divide_up(beyond, plan_.lane_batch), order_.steps());
      return;
    }
    for (WindowPlan& window : plan_.windows) {
      // The first row held may lie inside a tile: a resumed window starts at the edge of a block, and a tile that isn't
      // a batch starts anywhere.
      const uint64_t spare_tiles = window.blocking.reach != 0 || plan_.strategy.copies() ? 1 : 0;
      const uint64_t held = std::min(window.rows_beyond() + plan_.batches * plan_.lane_batch, window.stage_rows);
      window.ring_tiles = divide_up(held, plan_.tile.rows) + spare_tiles;
    }
  }

  const Job& job_;
  const Schedule& schedule_;
  const Schema& schema_;
  const order::StageOrder& order_;
  EnginePlan plan_;
};

}  // namespace

double WindowPlan::places() const {
  if (order->shuffle.run_rows == 0) return real(cursors);
  return real(cursors) + real(blocking.window_rows()) / real(order->shuffle.run_rows);
}

double EnginePlan::shared_reach() const {
  const order::ShareTree weights(stage.weights);
  double reach = 0;
  for (size_t index = 0; index < windows.size(); ++index) {
    const uint64_t rows = windows[index].blocking.window_rows();
    reach = std::max(reach, order::Mix::longest_gap(weights, index, rows - 1, stage.epochs == 0));
  }
  return reach;
}

const Kernels& EnginePlan::writes_for(uint64_t bytes) const {
  constexpr uint64_t kShortestBypass = 512;
  constexpr double kCacheBytes = 8 * kMiB;
  const bool bypass = bytes >= kShortestBypass && cost[memory::kWindow] + cost[memory::kReadyBatches] > kCacheBytes;
  return kernels(best_isa(), bypass ? WriteMode::kBypass : WriteMode::kCached);
}

EnginePlan plan_engine(const Job& job, const Schedule& schedule, size_t stage, uint64_t step, const Tuning& tuning) {
  return EnginePlanner(job, schedule, stage, tuning).plan(step);
}

uint64_t row_file_bytes(const Job& job, const Schedule& schedule, size_t source) {
  const WindowPlan window =
      EnginePlanner(job, schedule, job.config.sources[source].first_stage, {}).plan_window(source);
  return window.row_file ? window.row_file->disk_bytes : 0;
}

}  // namespace feedline::loader
