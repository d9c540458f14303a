#include "loader/config/stage_columns.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "dataset/names.h"
#include "dataset/partitions.h"
#include "io/glob.h"
#include "kernels/hash.h"
#include "rows/errors.h"

namespace feedline::loader {
namespace {

using format::Column;

/// Why rows of this type can't be served, if they can't.
std::string unservable(const RowType& type) {
  const bool has_fixed_axis = !type.shape.empty() && type.shape.back() != kRagged;
  if (is_text(type.dtype) && has_fixed_axis) return "a list of strings has the shape [-1]";
  if (type.ragged_levels() > 2) return "only two levels of a row can vary in length, and a string is one";
  if (type.ragged_levels() == 2 && has_fixed_axis) return "no fixed axis can follow two that vary";
  return "";
}

/// What `fillNulls` gives a field.
Literal default_fill(DType dtype, const std::string& place) {
  if (is_text(dtype)) return {DType::kStr, 0, "", place};
  return is_float(dtype) ? Literal{DType::kStr, 0, "nan", place} : Literal{DType::kI64, 0, "", place};
}

/// The bucket of a `fill` or a `pad`, which may be text or an integer whatever each column is.
std::string hashed_literal(const Literal& fill, uint64_t buckets) {
  if (fill.type == DType::kF64) fail<ConfigError>("{}: expected an integer, or text in quotes, to hash.", fill.place);
  const Ref text{reinterpret_cast<const std::byte*>(fill.text.data()), fill.text.size()};
  const uint64_t bucket = fill.type == DType::kStr ? bucket_of(text, buckets) : bucket_of(fill.bits, buckets);
  return {reinterpret_cast<const char*>(&bucket), sizeof bucket};
}

/// Whether the field hashes lists of strings. No window holds those in a fixed shape, so their reader hashes them.
bool hashes_lists(const FieldConfig& field, const Column& column) {
  return field.buckets != 0 && !column.shape.empty() && column.dtype && is_text(*column.dtype);
}

/// The type that a field without a `dtype` reads a column in.
std::optional<DType> natural_dtype(const FieldConfig& field, const Column& column) {
  const bool as_integers =
      field.tick != 0 || (field.buckets != 0 && column.is_whole_decimal()) || hashes_lists(field, column);
  return as_integers ? DType::kI64 : column.dtype;
}

/// Refuses what a refined ragged row can't be: see dataset/refiner.h.
void check_refinement(const FieldConfig& field, const ColumnSpec& spec) {
  const bool through_words = spec.tick != 0 || (spec.nan_is_null && !is_float(spec.type.dtype));
  const char* key = spec.tick != 0 ? "unit" : "nanIsNull";
  if ((spec.tick != 0 || spec.nan_is_null) && spec.type.ragged_levels() == 2)
    fail<ConfigError>(R"({}: "{}" can't serve two ragged levels. Give a fixed "shape", with "pad".)", field.place, key);
  if (through_words && spec.type.ragged_levels() == 1 && size_of(spec.type.dtype) != sizeof(int64_t))
    fail<ConfigError>(R"({}: a ragged field with "{}" can't be {}. Set "dtype": "i64".)", field.place, key,
                      name_of(spec.type.dtype));
  const bool pads_with_nan = field.pad && (field.pad->type == DType::kStr && to_lower(field.pad->text) == "nan");
  if (spec.nan_is_null && pads_with_nan)
    fail<ConfigError>(R"({}: with "nanIsNull", a NaN can't pad a row. Give another "pad".)", field.place);
}

}  // namespace

std::optional<RowType> inferred_type(const Column& column, std::string& problem) {
  problem = !column.unservable.empty() ? column.unservable : !column.dtype ? "all its values are null" : "";
  if (!problem.empty()) return std::nullopt;
  if (!column.tensor.empty()) return RowType{*column.dtype, column.tensor};
  RowType type{*column.dtype, column.shape};
  double values = 1;
  for (const int64_t extent : type.shape) values *= static_cast<double>(std::abs(extent));
  // The first rows agree in shape. The footers tell whether the rest do.
  const bool dense = std::ranges::count(type.shape, kRagged) == 0;
  if (values > kMaxRowValues || (dense && column.row_values != type.dense_values()))
    type.shape.assign(type.shape.size(), kRagged);
  problem = unservable(type);
  return problem.empty() ? std::optional(type) : std::nullopt;
}

const Column& StageColumns::column_in(uint32_t source, const std::string& name) const {
  if (const Column* column = dataset::named_column(summary(source), name)) return *column;
  if (const Column* stored = summary(source).find(name); stored != nullptr && !config_.fields.empty())
    refuse(source, *stored, R"("rename" gives it another name. Use that one)");
  std::vector<std::string> known;
  for (const Column& column : summary(source).columns) {
    if (!column.renamed) known.push_back(column.name);
  }
  fail<DataError>(R"({} Name the columns that all sources have in "fields", or "rename" those of a source.)",
                  format::missing_column(summary(source).shards[0].uri, name, known));
}

/// The column over all the stage's sources.
Column StageColumns::merged_column(const std::string& name) const {
  const auto as_read = [&](uint32_t source) {
    Column column = column_in(source, name);
    if (stage_.pack && std::exchange(column.stream, false)) column.shape = {kRagged};  // to a Packer it is one list
    return column;
  };
  Column merged = as_read(stage_.sources[0]);
  for (const uint32_t source : std::span(stage_.sources).subspan(1))
    merged.merge(as_read(source), summary(source).shards[0].uri);
  return merged;
}

void StageColumns::warn(const std::string& warning) {
  if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
}

void StageColumns::refuse(uint32_t source, const Column& column, const std::string& reason) const {
  const io::Object& shard = summary(source).shards[summary(source).groups[0].shard];
  fail<DataError>("{}, column {}: {}.", printable(shard.uri), printable(column.name), reason);
}

/// A sentence, or nothing for a column that gives a field.
std::string StageColumns::why_left_out(const Column& column) const {
  constexpr const char* kHowToServe = R"(Give its field a "fill", or set "fillNulls": true, to serve it.)";
  const bool fills = config_.fill_nulls && !stage_.pack;
  std::string problem;
  if (column.conflict.empty() && !inferred_type(column, problem)) return problem + ".";
  if (!column.partial.empty() && !fills)
    return strf("{} {}", column.partial.substr(0, column.partial.find(" Its columns are ")), kHowToServe);
  if (column.all_null && column.nulls != 0 && !fills && !stage_.pack)
    return strf("all its values are null. {}", kHowToServe);
  return "";
}

std::vector<FieldConfig> StageColumns::inferred_fields() {
  std::vector<FieldConfig> fields;
  const format::Summary& first = summary(stage_.sources[0]);
  for (const uint32_t source : stage_.sources) {
    for (const Column& own : summary(source).columns) {
      const bool tokens = (own.shape.size() == 1 || own.stream) && own.dtype && is_integer(*own.dtype);
      if (own.renamed || (stage_.pack && !tokens)) continue;
      std::string reason;
      if (own.partition) {
        if (dataset::partition_varies(summary(source), own.stored_as.empty() ? own.name : own.stored_as))
          reason = R"(a partition is served only when "fields" names it.)";
      } else if (source != stage_.sources[0]) {
        if (dataset::named_column(first, own.name) == nullptr)
          reason = strf(R"({} lacks it. Give its field a "fill" to serve it.)", config_.label(stage_.sources[0]));
      } else {
        // What only some shards of this source have needn't be in the others.
        reason =
            !own.partial.empty() && !config_.fill_nulls ? why_left_out(own) : why_left_out(merged_column(own.name));
        if (reason.empty()) fields.push_back({.place = stage_.place, .name = own.name, .from = own.name});
      }
      if (!reason.empty()) warn(strf("The column {} ({}) is left out: {}", quote(own.name), own.type, reason));
    }
  }
  if (fields.empty() && !stage_.pack)
    fail<DataError>("{}: no column can be served. {}", stage_.place, join(warnings_, " "));
  return fields;
}

bool StageColumns::is_stack(const FieldConfig& field) const {
  if (!field.stacked.empty()) return true;
  const auto has_that_name = [&](uint32_t source) {
    const Column* column = dataset::named_column(summary(source), field.from);
    return column != nullptr && column->was_seen();
  };
  return io::has_wildcard(field.from) && std::ranges::none_of(stage_.sources, has_that_name);
}

ColumnSpec StageColumns::spec_of(const FieldConfig& field) {
  return is_stack(field) ? stack_spec(field) : column_spec(field);
}

std::vector<std::string> StageColumns::stacked_names(const FieldConfig& field) const {
  std::vector<std::string> names;
  for (const std::string& entry : field.stacked.empty() ? std::vector{field.from} : field.stacked) {
    if (!is_stack({.from = entry})) {
      names.push_back(entry);
      continue;
    }
    std::set<std::string> matched;
    for (const uint32_t source : stage_.sources) {
      for (const Column& column : summary(source).columns) {
        const bool matches = !column.renamed && column.was_seen() && io::name_matches(entry, column.name);
        if (matches && matched.insert(column.name).second) names.push_back(column.name);
      }
    }
    if (matched.empty())
      fail<DataError>("{}: the pattern matches nothing. {}", field.place, merged_column(entry).absent);
  }
  return names;
}

/// The type that holds every member's values.
DType StageColumns::stack_dtype(const FieldConfig& field, const std::vector<std::string>& names) const {
  if (field.buckets != 0 || field.dtype || field.tick != 0) return field.dtype.value_or(DType::kI64);
  Column common;
  for (const std::string& name : names) {
    const Column column = merged_column(name);
    if (column.dtype && !is_text(*column.dtype)) common.merge({.dtype = column.dtype}, "");
    if (!common.mixed.empty()) {
      fail<ConfigError>(R"({}: {} is {}, and no type holds both that and the columns before it. Give a "dtype".)",
                        field.place, quote(name), column.type);
    }
  }
  return common.dtype.value_or(DType::kI64);
}

ColumnSpec StageColumns::stack_spec(const FieldConfig& field) {
  const std::vector<std::string> names = stacked_names(field);
  const auto count = static_cast<int64_t>(names.size());
  ColumnSpec stack{.column = names[0],
                   .type = {stack_dtype(field, names), field.shape.value_or(std::vector{count})},
                   .masked = !field.mask.empty()};
  if (stage_.pack || (field.transform && field.buckets == 0))
    fail<ConfigError>(R"({}: stacked columns can be hashed, but not packed or transformed. Name one in "from".)",
                      field.place);
  if (stack.type.ragged_levels() != 0 || std::cmp_not_equal(stack.type.dense_values(), count)) {
    fail<ConfigError>(
        R"({}: its {} stacked columns can't make {}{}. Leave "shape" out, and give a "dtype" of numbers.)", field.place,
        count, name_of(stack.type.dtype), shape_text(stack.type.shape));
  }
  for (const std::string& name : names) {
    const Column column = merged_column(name);
    const DType own = natural_dtype(field, column).value_or(DType::kI64);
    const bool hashable = is_text(own) || is_integer(own);
    if (!column.shape.empty() || (field.buckets != 0 ? !hashable : is_text(own) && !column.partition)) {
      fail<ConfigError>("{}: {} is {}, but a stack takes {}.", field.place, quote(name), column.type,
                        !column.shape.empty() ? "single values. Give it a field of its own"
                        : field.buckets != 0  ? R"(only strings and integers with "hash". Give it a field of its own)"
                                              : R"(numbers. Add "hash" to map strings to numbers)");
    }
    FieldConfig single = field;
    single.from = name;
    single.shape = std::vector<int64_t>{};
    single.pad.reset();
    if (field.buckets == 0) single.dtype = stack.type.dtype;
    if (field.buckets != 0 && field.fill) single.fill = default_fill(own, field.place);
    ColumnSpec& member = stack.members.emplace_back(column_spec(single));
    if (field.buckets == 0) continue;
    if (member.fill) member.fill = hashed_literal(field.fill.value_or(default_fill(own, field.place)), field.buckets);
    member.type.dtype = DType::kI64;
    member.buckets = field.buckets;
  }
  return stack;
}

ColumnSpec StageColumns::column_spec(const FieldConfig& field) {
  const Column column = merged_column(field.from);
  check_presence(field, column);
  check_unit(field, column);
  ColumnSpec spec{
      .column = field.from,
      .type = type_of(field, column),
      .truncate = field.truncate,
      .masked = !field.mask.empty(),
      .max_bytes = field.max_bytes,
      .keep_end = field.keep_end,
      .tick = field.tick,
      .round_down = field.truncate,
      .nan_is_null = field.nan_is_null && column.dtype && is_float(*column.dtype) && !column.is_whole_decimal()};
  const DType dtype = spec.type.dtype;
  if (hashes_lists(field, column)) spec.buckets = field.buckets;
  const auto bytes_of = [&](const Literal& value) {
    return spec.buckets != 0 ? hashed_literal(value, spec.buckets) : literal_bytes(value, dtype);
  };
  if (field.pad) spec.pad = bytes_of(*field.pad);
  if (field.fill || (config_.fill_nulls && !stage_.pack))
    spec.fill = bytes_of(field.fill.value_or(default_fill(spec.buckets != 0 ? DType::kStr : dtype, field.place)));
  check_refinement(field, spec);
  note_losses(field, column, spec);
  return spec;
}

void StageColumns::check_presence(const FieldConfig& field, const Column& column) const {
  for (const uint32_t source : stage_.sources) {
    const Column& own = column_in(source, field.from);
    // Where records needn't have the same keys, one that no scan has seen may still turn up.
    const bool may_turn_up = field.fill && !summary(source).format->info().fixed_columns;
    if (!column.was_seen() && !own.was_seen() && !may_turn_up)
      throw DataError(own.absent.empty() ? own.partial : own.absent);
    if (!own.conflict.empty()) throw DataError(own.conflict);
    if (!own.unservable.empty()) refuse(source, own, own.unservable + ". Leave it out");
  }
  if (column.partial.empty() || (!stage_.pack && (field.fill || config_.fill_nulls))) return;
  fail<DataError>("{} {}", column.partial,
                  stage_.pack ? "Every shard must have the column to pack. Leave out those that don't."
                              : R"(Give its field a "fill" for the rows that lack it.)");
}

void StageColumns::check_unit(const FieldConfig& field, const Column& column) const {
  if (field.tick == 0 && !column.mixed_unit.empty()) throw DataError(column.mixed_unit);
  if (field.tick == 0) return;
  if (stage_.pack || field.transform)
    fail<ConfigError>(R"({}: a field that is packed or transformed has no "unit". Leave it out.)", field.place);
  for (const uint32_t source : stage_.sources) {
    const Column& own = column_in(source, field.from);
    if (own.dtype && own.unit.empty())
      refuse(source, own, strf(R"(it is {}, which isn't a time. Leave "unit" out)", own.type));
  }
}

RowType StageColumns::type_of(const FieldConfig& field, const Column& column) const {
  const bool infer_shape = !field.shape && (!field.dtype || !column.tensor.empty()) && !stage_.pack;
  const DType dtype = field.dtype.value_or(natural_dtype(field, column).value_or(DType::kI64));
  RowType type{dtype, field.shape.value_or(std::vector<int64_t>{})};
  if (!field.dtype && !column.conflict.empty()) throw DataError(column.conflict);
  if (!field.dtype && !column.mixed.empty() && dtype == column.dtype) throw DataError(column.mixed);
  if (infer_shape && column.dtype) {
    std::string problem;
    const auto inferred = inferred_type(column, problem);
    if (!inferred) refuse(stage_.sources[0], column, problem + ". Give its field a fixed \"shape\", or leave it out");
    type.shape = inferred->shape;
  } else if (infer_shape) {
    type.shape = column.shape;
  }
  if (is_text(type.dtype) && column.dtype && column.shape.empty() && type.shape == std::vector{kRagged})
    type.shape.clear();
  if (stage_.pack) type.shape = {static_cast<int64_t>(stage_.pack->length)};
  if (const std::string problem = unservable(type); !problem.empty())
    fail<ConfigError>("{}: {}. Change its \"shape\".", field.place, problem);
  const RowType stored{hashes_lists(field, column) ? DType::kStr : type.dtype, type.shape};
  for (const uint32_t source : stage_.sources) check_fit(source, column_in(source, field.from), stored);
  return type;
}

void StageColumns::check_packing(uint32_t source, const Column& column) const {
  if (stage_.pack->whole && column.stream)
    refuse(source, column, R"(it is one stream of tokens, with no documents to keep whole. Leave "whole" out)");
  if (!stage_.pack->eos && !column.stream && !stage_.pack->whole)
    fail<ConfigError>("{}.pack.eos: it is missing. Give the id of the token that ends a document.", stage_.place);
  const format::FormatInfo& format = summary(source).format->info();
  if (!format.packs && !summary(source).can_pack(column)) {
    fail<ConfigError>("{}: \"pack\" needs a format whose files count their tokens, such as Parquet, but {} is {}.",
                      stage_.place, config_.label(source), format.name);
  }
  if (!summary(source).can_pack(column))
    refuse(source, column, strf("it is {}, but \"pack\" needs a list of integers", column.type));
}

void StageColumns::check_partition(uint32_t source, const Column& column, DType dtype) const {
  for (const io::Object& shard : summary(source).shards) {
    const auto text = dataset::partition_text(shard.uri, column.stored_as.empty() ? column.name : column.stored_as);
    try {
      if (text) dataset::partition_value(*text, dtype);
    } catch (const rows::RowError& error) {
      fail<DataError>("{}, column {}: {}", printable(shard.uri), printable(column.name), error.what());
    }
  }
}

void StageColumns::check_fit(uint32_t source, const Column& column, const RowType& type) const {
  if (stage_.pack) check_packing(source, column);
  if (!stage_.pack && column.stream)
    refuse(source, column,
           R"(it is one stream of tokens, with no rows. Add "pack": {"length": n} to cut it into sequences)");
  if (!column.dtype || column.stream) return;
  if (column.partition) {
    check_partition(source, column, type.dtype);
  } else if (is_text(*column.dtype) != is_text(type.dtype)) {
    refuse(source, column,
           strf("it is {}, which can't become {}. Set \"dtype\": \"{}\"", column.type, name_of(type.dtype),
                name_of(*column.dtype)));
  }
  const size_t depth = column.shape.size();
  const bool dense = type.ragged_levels() == 0;
  if (depth == type.shape.size() ||
      (dense && !type.shape.empty() && (depth == 1 || (depth == 0 && type.dense_values() == 1))))
    return;
  const char* fix = depth == 0   ? "Leave \"shape\" out"
                    : depth == 1 ? "Set \"shape\" to [n] for rows of n values, or to [-1] for ragged rows"
                                 : "Give a \"shape\" with an axis for each level of lists";
  refuse(source, column, strf("it is {}, but the shape is {}. {}", column.type, shape_text(type.shape), fix));
}

/// Warns of what a field delivers otherwise than a user may think.
void StageColumns::note_losses(const FieldConfig& field, const Column& column, const ColumnSpec& spec) {
  if (column.long_ids && !field.dtype && spec.type.dtype == DType::kF64) {
    warn(strf(
        R"(The column {} ({}) is delivered as f64, which rounds integers past 2^53. Set "dtype": "i64" to keep them.)",
        quote(column.name), column.type));
  }
  if (!column.permutation.empty() && spec.type.shape != column.tensor) {
    warn(strf(
        R"(The column {} ({}) is stored with its axes permuted, and is delivered in that order. Leave "shape" out to get the tensor.)",
        quote(column.name), column.type));
  }
  if (column.nulls != 0 && !spec.fill && !stage_.pack)
    with_nulls_.push_back(strf("{} ({})", quote(column.name), format_count(column.nulls)));
}

void StageColumns::warn_of_nulls() {
  if (with_nulls_.empty()) return;
  warn(strf(
      R"(A null is an error when it is read, and the files show nulls in {}. Set "fillNulls": true, or give each of )"
      R"(these fields a "fill".)",
      join(with_nulls_, ", ")));
}

}  // namespace feedline::loader
