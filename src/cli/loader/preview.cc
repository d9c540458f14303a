#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/loader/commands.h"
#include "cli/loader/inputs.h"
#include "cli/loader/preview_image.h"
#include "cli/loader/preview_tokens.h"
#include "cli/report.h"
#include "cli/section.h"
#include "loader/config/config.h"
#include "transform/image/image.h"
#include "types/row_type.h"

namespace feedline::cli {
namespace {

struct PreviewOptions {
  Inputs inputs;
  Report report;
  bool json = false;
  std::optional<uint64_t> step;
  uint64_t rows = 32;
};

void go_to_step(Loader& loader, uint64_t step) {
  const std::string rows = loader.explain(step);
  auto now = Json::parse(loader.stats())["step"].get<uint64_t>();
  if (step < now) {
    loader.restart_pass();
    now = 0;
    // That forgets where advance() ended a stage.
    if (loader.explain(step) != rows)
      fail<UsageError>("Step {} lies before the state's, and after a stage that ended early. Give an earlier state.",
                       step);
  }
  loader.skip(step - now);
}

Batch read_step(Loader& loader, std::optional<uint64_t> step) {
  if (step) {
    go_to_step(loader, *step);
  } else if (loader.at_pass_end()) {
    loader.end_pass();
    loader.next_pass();
  }
  std::optional<Batch> batch = loader.next();
  if (!batch) fail<ConfigError>("The pass has no step to show. `feedline plan` gives the rows of each source.");
  return std::move(*batch);
}

/// The first rows of one rank's batch, for the terminal, for JSON and for a page.
class Preview {
 public:
  Preview(const loader::Config& config, Loader& loader, const PreviewOptions& options)
      : config_(config),
        delivered_(read_step(loader, options.step)),
        batch_(in_rows(delivered_)),
        rank_(loader.rank()),
        shown_(std::min(options.rows, batch_.rows)),
        places_(batch_.rows, "padding") {
    const Json step = Json::parse(loader.explain(batch_.step));
    const size_t root = root_length(step["rows"]);
    for (const Json& row : step["rows"]) {
      if (row["rank"] == rank_.rank) places_.at(row["index"].get<size_t>()) = place_of(row, root);
    }
  }

  std::string text() const { return printable(headline()) + "\n\n" + outputs().text() + "\n" + rows().text(); }

  Json json() const {
    Json tensors = Json::array();
    for (const Tensor& tensor : delivered_.tensors)
      tensors.push_back({{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", shape_of(tensor)}});
    Json shown = Json::array();
    for (size_t row = 0; row < shown_; ++row) {
      Json values = Json::object();
      for (const Tensor* tensor : columns()) values[tensor->name] = TensorRow(*tensor, row).summary();
      shown.push_back({{"from", places_[row]}, {"values", std::move(values)}});
    }
    return {{"step", batch_.step},       {"stage", batch_.stage},         {"rank", rank_.rank},
            {"batch_rows", batch_.rows}, {"outputs", std::move(tensors)}, {"rows", std::move(shown)}};
  }

  std::string html() const {
    HtmlPage page(strf("feedline preview: step {}", batch_.step));
    page.paragraph(headline());
    for (const Tensor& tensor : batch_.tensors) {
      if (const auto* options = image_options_of(tensor)) add_pictures(page, tensor, *options);
    }
    if (const auto tokens = BatchTokens::of(batch_, config_)) {
      tokens->explain(page);
      for (size_t row = 0; row < std::min(shown_, tokens->rows()); ++row)
        tokens->add_row(page, row, strf("Row {}", row));
    }
    rows().add_to(page);
    outputs().add_to(page);
    return page.render();
  }

 private:
  static Json first_place(const Json& row) {
    return row.contains("spans") && !row["spans"].empty() ? row["spans"][0] : row;
  }

  /// The length of the folder that all the rows' files lie under, with its slash.
  static size_t root_length(const Json& rows) {
    std::string root = rows.empty() ? "" : first_place(rows[0]).value("file", "");
    for (const Json& row : rows) {
      const std::string file = first_place(row).value("file", "");
      root.erase(std::ranges::mismatch(root, file).in1, root.end());
    }
    return root.rfind('/') + 1;
  }

  /// The file's path from `root` and the row in it, or for a packed row its first token.
  static std::string place_of(const Json& row, size_t root) {
    const Json place = first_place(row);
    const bool packed = place.contains("tokens");
    std::string name = place.value("file", "").substr(root);
    if (const format::Format* format = format::format_of_file(name); format != nullptr && format->info().from_listing)
      return name;
    if (row.contains("sequence")) return strf("{}, sequence {}", name, row["sequence"].dump());
    if (!packed) return strf("{}, row {}", name, place.value("row", Json()).dump());
    return strf("{}, row group {}, token {}", name, place["row_group"].dump(), place["tokens"][0].dump());
  }

  /// With a -1 for each axis that varies.
  static std::vector<int64_t> shape_of(const Tensor& tensor) {
    if (tensor.offsets.empty()) return tensor.shape;
    std::vector<int64_t> shape{static_cast<int64_t>(TensorRow::rows_of(tensor))};
    shape.insert(shape.end(), tensor.offsets.size() - (is_text(tensor.dtype) ? 1 : 0), kRagged);
    shape.insert(shape.end(), tensor.shape.begin() + 1, tensor.shape.end());
    return shape;
  }

  const transform::image::Options* image_options_of(const Tensor& tensor) const {
    const auto field = std::ranges::find(config_.fields, tensor.name, &loader::FieldConfig::name);
    return field == config_.fields.end() ? nullptr : transform::image_options(field->transform.get());
  }

  /// The outputs that a table can show: those with a row for each of the batch's, other than images.
  std::vector<const Tensor*> columns() const {
    std::vector<const Tensor*> found;
    for (const Tensor& tensor : batch_.tensors) {
      if (TensorRow::rows_of(tensor) == batch_.rows && image_options_of(tensor) == nullptr) found.push_back(&tensor);
    }
    return found;
  }

  std::string headline() const {
    return strf("Step {} of stage {}, on rank {} of {}: {} of its {} rows.", batch_.step, batch_.stage, rank_.rank,
                rank_.world_size, shown_ == batch_.rows ? "all" : strf("the first {}", shown_),
                format_count(batch_.rows));
  }

  Section outputs() const {
    Section table{"Outputs", "lll", {"output", "dtype", "shape"}, {}};
    for (const Tensor& tensor : delivered_.tensors)
      table.rows.push_back({tensor.name, std::string(name_of(tensor.dtype)), shape_text(shape_of(tensor))});
    return table;
  }

  Section rows() const {
    Section table{"Rows", "rl", {"row", "from"}, {}};
    for (size_t row = 0; row < shown_; ++row) table.rows.push_back({std::to_string(row), places_[row]});
    for (const Tensor* tensor : columns()) {
      table.alignment += tensor->offsets.empty() && tensor->shape.size() == 1 ? 'r' : 'l';
      table.headings.push_back(tensor->name);
      for (size_t row = 0; row < shown_; ++row) table.rows[row].push_back(TensorRow(*tensor, row).summary());
    }
    return table;
  }

  void add_pictures(HtmlPage& page, const Tensor& images, const transform::image::Options& options) const {
    constexpr size_t kLabelsShown = 4;  // the table has the rest
    std::vector<const Tensor*> labels = columns();
    labels.resize(std::min(labels.size(), kLabelsShown));
    std::vector<Picture> pictures;
    for (size_t row = 0; row < shown_; ++row) {
      Picture& picture = pictures.emplace_back(picture_of(TensorRow(images, row), options));
      for (const Tensor* label : labels)
        picture.labels.push_back(label->name + ": " + TensorRow(*label, row).summary());
      picture.source = places_[row];
    }
    page.heading(images.name);
    page.gallery(pictures);
  }

  const loader::Config& config_;
  Batch delivered_;
  Batch batch_;  ///< the same, with a row for each sequence if it was flattened
  Rank rank_;
  size_t shown_;
  std::vector<std::string> places_;  ///< of each row of the batch
};

int preview(const PreviewOptions& options) {
  options.report.check();
  Loader loader = options.inputs.open();
  const loader::Config config = loader::parse_config(options.inputs.config());
  const Preview preview(config, loader, options);
  const Json result = preview.json();
  options.report.write(result, [&] { return preview.html(); });
  if (options.json) {
    print_json(result);
  } else {
    print(preview.text());
  }
  return 0;
}

}  // namespace

void add_preview(Command& program) {
  Command command = program.subcommand("preview", "Show what a step holds: its images, its tokens, or a table",
                                       "feedline preview train.json --report step.html");
  auto& options = command.state<PreviewOptions>();
  options.inputs.declare_job(command);
  command.option("--step", options.step, "The step, counted from 0 over all the stages of a pass (default: the next)");
  command.option("--rows", options.rows, "The most rows to show");
  command.flag("--json", options.json, "Print JSON in place of the table");
  options.report.declare(command);
  command.run([&options] { return preview(options); });
}

}  // namespace feedline::cli
