#include "loader/config/schema.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "loader/batch/model_batch.h"
#include "loader/config/stage_columns.h"

namespace feedline::loader {
namespace {

class Resolver {
 public:
  Resolver(const Config& config, const dataset::Catalog& catalog, const StageConfig& stage,
           std::vector<std::string>& warnings)
      : config_(config), stage_(stage), columns_(config, catalog, stage, warnings) {}

  Schema resolve() && {
    const std::vector<FieldConfig> fields = config_.fields.empty() ? columns_.inferred_fields() : config_.fields;
    if (stage_.pack && config_.fields.empty() && fields.size() != 1) {
      fail<ConfigError>(R"({}: "pack" needs to know which list holds the token ids, but there are {}. Name it in )"
                        R"("fields", before any that are aligned with it, such as "labels".)",
                        stage_.place, fields.size());
    }
    for (const FieldConfig& field : fields) add_field(field);
    if (stage_.pack) finish_pack(*stage_.pack, fields);
    columns_.warn_of_nulls();
    schema_.first_array.push_back(schema_.arrays.size());
    if (config_.provenance) {
      add_output({"_source", {DType::kI32}});
      add_output({"_shard", {DType::kI32}});
      const bool cut = stage_.pack && !stage_.pack->whole;
      if (cut) add_output({"_row_group", {DType::kI32}});
      add_output({cut ? "_token" : stage_.pack ? "_sequence" : "_row", {DType::kI64}});
    }
    if (config_.row_seeds) add_output({"_seed", {DType::kI64}});
    if (stage_.tail == order::Tail::kPad || config_.settings.skips) {
      schema_.valid_array = schema_.arrays.size();
      add_output({"_valid", {DType::kBool}});
    }
    const auto needs_origins = [](const Output& output) {
      return output.transform && output.transform->needs_origins();
    };
    if (std::ranges::any_of(schema_.outputs, needs_origins)) {
      schema_.origin_array = schema_.arrays.size();
      schema_.arrays.push_back({{DType::kU64, {sizeof(transform::Origin) / sizeof(uint64_t)}}});
    }
    if (config_.settings.skips) {
      schema_.skip_array = schema_.arrays.size();
      schema_.arrays.push_back({{DType::kU32}});
    }
    if (schema_.pack_outputs != PackOutputs::kPlain) check_model_outputs();
    return std::move(schema_);
  }

 private:
  void add_field(const FieldConfig& config) {
    const size_t index = schema_.specs.size();
    ColumnSpec spec = columns_.spec_of(config);
    if (stage_.pack && index != 0 && config.name == "labels") {
      labels_ = index;
      if (!spec.pad && is_signed(spec.type.dtype))
        spec.pad = literal_bytes({DType::kI64, static_cast<uint64_t>(rows::kNoLoss)}, spec.type.dtype);
    }
    if (config.pad_multiple != 0) check_longest(config, spec);
    if (spec.masked && (stage_.pack || spec.type.ragged_levels() == 2)) {
      fail<ConfigError>("{}: {}. Leave \"mask\" out.", config.place,
                        stage_.pack ? "a packed field's padding is where segment_ids is 0"
                                    : "a field with two ragged levels has no mask");
    }
    schema_.first_array.push_back(schema_.arrays.size());
    add_output({config.name, spec.type, spec.pad, nullptr, config.pad_multiple}, index);
    if (config.transform && spec.members.empty() && spec.buckets == 0)
      schema_.outputs.back() = {config.name, transformed(config, spec.type), {}, config.transform};
    if (spec.masked) add_output({config.mask, spec.mask_type(), {}, nullptr, config.pad_multiple}, index);
    if (stage_.pack && index == 0) {
      add_output({"position_ids", {DType::kI32, spec.type.shape}}, index);
      add_output({"segment_ids", {DType::kI32, spec.type.shape}}, index);
    }
    schema_.specs.push_back(std::move(spec));
  }

  void check_longest(const FieldConfig& config, const ColumnSpec& spec) const {
    const char* problem = stage_.pack                             ? "a packed field has the length of its sequences"
                          : is_text(spec.type.dtype)              ? "strings aren't padded"
                          : config.transform && spec.buckets == 0 ? "a transform takes rows as they are"
                          : spec.type.ragged_levels() != 1        ? "the axes after it must be fixed"
                                                                  : nullptr;
    if (problem != nullptr)
      fail<ConfigError>(R"({}: its shape is "longest", but {}. Change its "shape".)", config.place, problem);
  }

  void finish_pack(const PackConfig& pack, const std::vector<FieldConfig>& fields) {
    schema_.pack = pack.added(schema_.specs, labels_);
    schema_.pack_outputs = pack.outputs;
    schema_.shifted_dtype = fields[0].dtype.value_or(DType::kI64);
    for (size_t index = 0; index < fields.size(); ++index) {
      const DType dtype = schema_.specs[index].type.dtype;
      if (pack.outputs != PackOutputs::kPlain && (index == 0 || index == labels_) && !is_integer(dtype)) {
        fail<ConfigError>(R"({}: with "outputs", tokens and labels are integers, but this is {}. Leave "dtype" out.)",
                          fields[index].place, name_of(dtype));
      }
      if (fields[index].transform && (pack.outputs != PackOutputs::kPlain || pack.whole))
        fail<ConfigError>(R"({}: a pack with "whole" or "outputs" has no transform. Leave it out.)",
                          fields[index].place);
      if (pack.outputs == PackOutputs::kTransformers && fields[index].name == "attention_mask") {
        fail<ConfigError>(R"({}: with an "attention_mask", transformers lets a packed document attend to those before )"
                          "it. Leave the field out.",
                          fields[index].place);
      }
    }
    if (!pack.packing().looks_ahead) return;
    schema_.next_label_array = schema_.arrays.size();
    add_output({"_next_label", {DType::kU64, {2}}}, fields.size() - 1);
  }

  void check_model_outputs() const {
    const uint64_t tokens = stage_.global_batch / config_.world_size * stage_.pack->length;
    if (schema_.pack_outputs == PackOutputs::kTransformers && tokens > INT32_MAX) {
      fail<ConfigError>(
          R"({}: a flattened batch has fewer than 2^31 tokens, but this would have {}. Lower "batchSize".)",
          stage_.place, tokens);
    }
    std::set<std::string> names;
    for (const Output& output : delivered_outputs(schema_)) {
      if (names.insert(output.name).second) continue;
      fail<ConfigError>(
          R"({}: "outputs" makes {} itself. Put the token ids first in "fields", and give any other field )"
          R"(of that name another "name".)",
          stage_.place, quote(output.name));
    }
  }

  static RowType transformed(const FieldConfig& config, const RowType& input) {
    try {
      return config.transform->output_type(input);
    } catch (const ConfigError& error) {
      fail<ConfigError>("{}: {}", config.place, error.what());
    }
  }

  /// Adds an output, and an array of the same type.
  void add_output(Output output, std::optional<size_t> spec = {}) {
    if (!names_.insert(output.name).second)
      fail<ConfigError>("{}: two outputs are named {}. Give one field another \"name\".", config_.name,
                        quote(output.name));
    schema_.arrays.push_back({output.type, spec});
    schema_.outputs.push_back(std::move(output));
  }

  const Config& config_;
  const StageConfig& stage_;
  StageColumns columns_;
  Schema schema_;
  std::set<std::string> names_;
  size_t labels_ = 0;  ///< as in rows::Pack
};

}  // namespace

bool Schema::has_ragged_output() const {
  return std::ranges::any_of(outputs, [](const Output& output) { return output.type.ragged_levels() != 0; });
}

bool Schema::has_transform() const {
  return std::ranges::any_of(outputs, [](const Output& output) { return output.transform != nullptr; });
}

uint64_t Schema::cell_bytes() const {
  uint64_t bytes = 0;
  for (size_t index = 0; index < arrays.size(); ++index)
    bytes += index == valid_array || index == skip_array ? 0 : arrays[index].type.cell_bytes();
  return bytes;
}

uint64_t Schema::cost() const {
  uint64_t columns = 0;
  for (const ColumnSpec& spec : specs) columns += 1 + spec.members.size();
  return 512 * columns + 256 * outputs.size();
}

double ragged_bytes(const RowType& type, double values, double text) {
  const double sizes = type.ragged_levels() == 2 ? values * sizeof(uint64_t) : 0;
  return sizes + (is_text(type.dtype) ? text : values * static_cast<double>(size_of(type.dtype)));
}

Schema resolve_schema(const Config& config, const dataset::Catalog& catalog, const StageConfig& stage,
                      std::vector<std::string>& warnings) {
  return Resolver(config, catalog, stage, warnings).resolve();
}

}  // namespace feedline::loader
