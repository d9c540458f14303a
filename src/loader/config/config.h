#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/catalog.h"
#include "dataset/text/text_field.h"
#include "feedline/loader.h"
#include "loader/config/field.h"
#include "loader/config/pack.h"
#include "loader/plan/strategy.h"
#include "order/stage_order.h"

namespace feedline::loader {

inline constexpr uint64_t kMaxConfigBytes = 64 * kMiB;
inline constexpr uint64_t kMaxStages = 1024;
inline constexpr uint64_t kMaxSources = 1024;
inline constexpr uint64_t kMaxLanes = 65536;
inline constexpr uint64_t kMaxCursors = 1024;
inline constexpr uint64_t kMaxWindowRows = uint64_t{1} << 30;
inline constexpr uint64_t kMaxRunRows = uint64_t{1} << 52;
inline constexpr uint64_t kMaxBatchRows = uint64_t{1} << 30;

struct ShuffleConfig {
  std::optional<uint64_t> window_rows;
  std::optional<uint64_t> cursors;
  std::optional<uint64_t> run_rows;
  bool full = false;

  bool operator==(const ShuffleConfig&) const = default;
};

/// One source of the job, however many stages use it.
struct SourceConfig : dataset::SourceSpec {
  std::optional<ShuffleConfig> shuffle;  ///< of its stages, which must agree
  uint64_t pack_length = 0;              ///< likewise
  bool pack_has_eos = false;             ///< likewise
  Packing packing;                       ///< likewise
  size_t first_stage = 0;                ///< that draws from it
  uint64_t recipe = 0;                   ///< a hash of all the keys that decide what its rows decode to

  /// The units in a row, if rows are cut from a series of tokens. Otherwise 0: the source's Summary counts its rows.
  uint64_t cut_length() const { return packing.whole ? 0 : pack_length; }

  bool has_data() const { return !files.empty() || !manifest.empty(); }
};

struct StageConfig {
  std::string place;
  std::vector<uint32_t> sources;
  std::vector<double> weights;  ///< none: in proportion to rows
  uint64_t global_batch = 0;
  bool batch_per_rank = false;
  uint64_t epochs = 0;
  uint64_t steps = order::kEndless;
  order::Tail tail = order::Tail::kKeep;
  std::optional<PackConfig> pack;
  /// Without weights, its author may expect equal shares: it doesn't read each source whole, or it says "infinite",
  /// as every config of o41-training-data does.
  bool may_mean_equal_shares = false;
};

struct Config {
  std::string name;
  std::vector<FieldConfig> fields;              ///< none: all the columns that can be served
  std::vector<dataset::TextField> text_fields;  ///< set when the Job opens
  std::string folder;                           ///< that relative paths start from
  std::vector<SourceConfig> sources;
  std::vector<StageConfig> stages;
  uint64_t seed = 0;
  uint64_t rank = 0;
  uint64_t world_size = 1;
  std::string rank_source;   ///< where those two came from, in words
  std::string rank_problem;  ///< if not empty, why the rank isn't known yet. No batch may be read
  std::optional<uint64_t> lanes;
  std::optional<uint64_t> order_version;
  uint64_t threads = 1;
  uint64_t prefetch_batches = 2;
  uint64_t caller_batches = 2;  ///< the newest that the bound covers
  std::optional<uint64_t> memory_limit;
  uint64_t default_memory_limit = 0;  ///< this rank's share of what was available at open
  uint64_t headroom = 0;
  std::optional<uint64_t> max_shard_rows;
  bool allow_incomplete_group = false;
  bool provenance = false;
  bool row_seeds = false;
  bool fill_nulls = false;
  double max_skipped = 0.01;  ///< if `settings.skips`
  format::Settings settings;
  io::Options storage;
  uint64_t text_bytes = 0;
  std::vector<std::string> warnings;
  ForcedStrategy forced;  ///< no key sets it

  /// Call it before the data is opened, since a run on version 1 keeps the choice of files that it began with.
  void open_for_version(uint64_t version);

  /// The source's name, or else "source 3".
  std::string label(size_t source) const;
};

/// Throws ConfigError. It touches none of the data.
Config parse_config(const ConfigText& text);

/// The threads of a rank that has `cores`, if the config doesn't give them.
uint64_t default_threads(std::span<const FieldConfig> fields, uint64_t cores);

}  // namespace feedline::loader
