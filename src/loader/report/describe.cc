#include "loader/report/describe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/format.h"
#include "base/json.h"
#include "kernels/kernels.h"
#include "loader/batch/model_batch.h"
#include "loader/pack/figures.h"
#include "loader/report/mixing.h"
#include "loader/report/shares.h"
#include "loader/report/skipped.h"

namespace feedline::loader {
namespace {

double seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Json steps_json(uint64_t steps) { return steps == order::kEndless ? Json() : Json(steps); }

uint64_t sum(const std::vector<uint64_t>& values) { return std::accumulate(values.begin(), values.end(), uint64_t{0}); }

/// The rows that all ranks decode for each that they deliver.
double read_amplification(const Job& job, const Schedule& schedule, const order::StageSpec& stage) {
  // A rank decodes every lane that its slice of the global batch touches.
  const uint64_t lanes = schedule.resolved().lanes;
  const uint64_t ranks = job.config.world_size;
  const double shared = static_cast<double>(lanes + ranks - std::gcd(lanes, ranks)) / static_cast<double>(lanes);
  double read = 0;
  for (size_t index = 0; index < stage.sources.size(); ++index) {
    const order::SourceOrder& source = schedule.sources()[stage.sources[index]];
    read += static_cast<double>(stage.weights[index]) *
            static_cast<double>(source.whole() ? std::min(lanes, source.rows) : 1);
  }
  return shared * read / static_cast<double>(sum(stage.weights));
}

Json strategy_json(const Strategy& strategy) {
  Json cells = Json::array();
  for (const CellPath path : strategy.cell_paths) cells.push_back(name_of(path));
  return {{"assembly", name_of(strategy.assembly)},
          {"narrow_cells", std::move(cells)},
          {"copies", strategy.copies()},
          {"copy_reason", strategy.copies() ? Json(strategy.why_copy) : Json()}};
}

Json stage_json(const Job& job, const Schedule& schedule, const Plan& plan, size_t index) {
  const order::StageOrder& stage = schedule.stage(index);
  const order::StageSpec& spec = stage.spec();
  Json mix = Json::array();
  for (const Share& share : shares_of(schedule, index)) {
    mix.push_back({{"name", job.config.label(spec.sources[mix.size()])},
                   {"share", share.rows},
                   {"weight", share.weight},
                   {"runs_out_at", or_null(share.runs_out_at)}});
  }
  Json outputs = Json::array();
  for (const Output& output : delivered_outputs(job.schemas[index]))
    outputs.push_back({{"name", output.name}, {"dtype", name_of(output.type.dtype)}, {"shape", output.type.shape}});
  return {{"steps", steps_json(stage.steps())},
          {"rows", steps_json(stage.rows())},
          {"batch_size", spec.global_batch / job.config.world_size},
          {"global_batch_size", spec.global_batch},
          {"dropped_rows", stage.dropped_rows()},
          {"pads_tail", spec.tail == order::Tail::kPad},
          {"read_amplification", read_amplification(job, schedule, spec)},
          {"strategy", strategy_json(plan_engine(job, schedule, index, 0, plan.tuning).strategy)},
          {"sources", std::move(mix)},
          {"outputs", std::move(outputs)}};
}

}  // namespace

std::vector<std::string> warnings_of(const Job& job, const Schedule& schedule) {
  std::vector<std::string> warnings = job.config.warnings;
  warnings.insert(warnings.end(), job.catalog.warnings.begin(), job.catalog.warnings.end());
  for (std::string& warning : mix_warnings(job.config, schedule)) warnings.push_back(std::move(warning));
  for (size_t stage = 0; stage < schedule.stages(); ++stage) {
    if (schedule.steps_of(stage) == 0) warnings.push_back(dropped_rows_warning(job, schedule, stage));
  }
  for (size_t source = 0; source < schedule.sources().size(); ++source)
    warnings.push_back(mixing_of(job, schedule, source).warning);
  std::erase(warnings, "");
  return warnings;
}

std::string dropped_rows_warning(const Job& job, const Schedule& schedule, size_t stage) {
  const uint64_t rows = schedule.dropped_rows_of(stage);
  if (rows == 0 || job.config.stages[stage].tail == order::Tail::kDrop) return "";
  return strf(
      "{}: {} dropped from each pass, as the last batch has fewer rows than the {} ranks. To get every row once and in "
      "order, as an evaluation needs, set tail=\"pad\" and lanes=1, and keep the rows where \"_valid\" is true.",
      job.config.stages[stage].place, rows == 1 ? "1 row is" : strf("{} rows are", rows), job.config.world_size);
}

std::string plan_json(const Job& job, const Schedule& schedule, const Plan& plan, const Position& position) {
  Json items = Json::array();
  for (uint8_t item = 0; item < memory::kItems; ++item) {
    const auto bytes = static_cast<uint64_t>(std::ceil(plan.items[item]));
    if (bytes != 0) items.push_back({{"name", name_of(static_cast<memory::Item>(item))}, {"bytes", bytes}});
  }
  Json stages = Json::array();
  double amplification = 1;
  for (size_t index = 0; index < schedule.stages(); ++index) {
    stages.push_back(stage_json(job, schedule, plan, index));
    amplification = std::max(amplification, stages.back()["read_amplification"].get<double>());
  }
  Json sources = Json::array();
  for (size_t index = 0; index < schedule.sources().size(); ++index) {
    const order::SourceOrder& order = schedule.sources()[index];
    const format::Summary& summary = job.source(index);
    const Mixing mixing = mixing_of(job, schedule, index);
    sources.push_back({{"name", job.config.label(index)},
                       {"encoding", summary.format->info().name},
                       {"shards", summary.shards.size()},
                       {"row_groups", summary.groups.size()},
                       {"rows", order.rows},
                       {"window_rows", order.shuffle.window_rows},
                       {"cursors", order.shuffle.cursors},
                       {"run_rows", order.shuffle.run_rows},
                       {"places", mixing.places},
                       {"read_factor", mixing.read_factor},
                       {"disk_bytes", mixing.disk_bytes},
                       {"shuffle", mixing.text}});
  }
  return dump_json({{"memory_bound", plan.bound()},
                    {"memory_limit", plan.limit},
                    {"items", std::move(items)},
                    {"steps", steps_json(schedule.pass_steps(position).value_or(order::kEndless))},
                    {"read_amplification", amplification},
                    {"rank", job.config.rank},
                    {"world_size", job.config.world_size},
                    {"rank_from", job.config.rank_source},
                    {"lanes", schedule.resolved().lanes},
                    {"order_version", schedule.resolved().order_version},
                    {"on_error", job.config.settings.skips ? "skip" : "raise"},
                    {"threads", plan.tuning.threads},
                    {"prefetch_batches", plan.tuning.prefetch_batches},
                    {"lookahead", plan.tuning.lookahead},
                    {"simd", name_of(best_isa())},
                    {"stages", std::move(stages)},
                    {"sources", std::move(sources)},
                    {"warnings", warnings_of(job, schedule)}});
}

std::string stats_json(const Job& job, const Schedule& schedule, const Plan& plan, const Position& position,
                       const Totals& totals, const memory::Budget::Usage& usage) {
  const order::Draws draws = schedule.draws_at(position);
  Json sources = Json::array();
  for (size_t index = 0; index < draws.size(); ++index) {
    const order::SourceOrder& order = schedule.sources()[index];
    const uint64_t rows = sum(draws[index]);
    sources.push_back({{"name", job.config.label(index)},
                       {"rows", rows},
                       {"epochs", static_cast<double>(rows) / static_cast<double>(order.rows)}});
    sources.back().update(pack_figures(job, schedule, index, rows));
  }
  const Times& times = totals.runner.engines.times;
  const io::Counters& storage = totals.runner.engines.storage;
  return dump_json({{"memory_bound", plan.bound()},
                    {"peak_bytes", usage.peak},
                    {"used_bytes", usage.used},
                    {"retained_bytes", usage.retained},
                    {"pinned_bytes", usage.page_locked},
                    {"lean_restarts", totals.runner.lean_restarts},
                    {"pass", position.pass},
                    {"stage", std::min(position.stage(), schedule.stages() - 1)},
                    {"step", position.pass_step()},
                    {"batches", totals.batches},
                    {"rows", totals.rows},
                    {"bytes", totals.bytes},
                    {"dropped_rows", position.dropped_rows},
                    {"skipped_rows", totals.skipped.rows},
                    {"skipped_shards", job.catalog.damaged.size()},
                    {"skipped_places", skipped_places(job, totals.skipped)},
                    {"sources", std::move(sources)},
                    {"threads", plan.tuning.threads},
                    {"wait_seconds", seconds(totals.wait_ns)},
                    {"read_seconds", seconds(times.read)},
                    {"decompress_seconds", seconds(times.decompress)},
                    {"decode_seconds", seconds(times.decode)},
                    {"order_seconds", seconds(times.walk + times.order)},
                    {"walk_seconds", seconds(times.walk)},
                    {"gather_seconds", seconds(times.gather)},
                    {"field_transform_seconds", seconds(times.transform)},
                    {"schedule_seconds", seconds(times.schedule)},
                    {"idle_seconds", seconds(times.idle)},
                    {"read_requests", storage.requests},
                    {"read_retries", storage.retries},
                    {"read_bytes", storage.bytes},
                    {"cache_read_bytes", storage.cache_read_bytes},
                    {"cache_written_bytes", storage.cache_written_bytes},
                    {"cache_unstored_bytes", storage.cache_unstored_bytes},
                    {"cache_damaged_blocks", storage.cache_damaged_blocks}});
}

}  // namespace feedline::loader
