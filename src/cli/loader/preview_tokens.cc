#include "cli/loader/preview_tokens.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "dataset/text/find_model.h"
#include "types/row_type.h"

namespace feedline::cli {
namespace {

constexpr double kIgnoredLabel = -100;
constexpr size_t kTokensShown = 16384;

const Tensor* find_tensor(const Batch& batch, std::string_view name) {
  const auto found = std::ranges::find(batch.tensors, name, &Tensor::name);
  return found == batch.tensors.end() ? nullptr : &*found;
}

bool is_flattened(const Batch& batch) {
  return std::ranges::any_of(batch.tensors, [](const Tensor& tensor) { return tensor.shape.empty(); });
}

/// One list of numbers for each row.
bool is_sequence(const Tensor& tensor) {
  return !is_text(tensor.dtype) && tensor.shape.size() + tensor.offsets.size() == 2;
}

bool same_lengths(const Tensor& a, const Tensor& b) {
  return a.shape == b.shape && std::ranges::equal(a.offsets, b.offsets, std::ranges::equal);
}

std::string counted(size_t count, std::string_view noun) {
  return strf("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace

Batch in_rows(Batch batch) {
  if (!is_flattened(batch) || batch.rows == 0) return batch;
  const auto rows = static_cast<int64_t>(batch.rows);
  for (Tensor& tensor : batch.tensors) {
    if (tensor.shape.size() == 2) tensor.shape = {rows, tensor.shape[1] / rows};
  }
  return batch;
}

std::optional<BatchTokens> BatchTokens::of(const Batch& batch, const loader::Config& config) {
  BatchTokens view;
  view.flattened_ = is_flattened(batch);
  view.tokens_ = find_tensor(batch, "input_ids");
  if (view.tokens_ == nullptr) view.tokens_ = &batch.tensors.front();
  if (!is_sequence(*view.tokens_) || !is_integer(view.tokens_->dtype)) return std::nullopt;
  const auto field = std::ranges::find(config.fields, view.tokens_->name, &loader::FieldConfig::name);
  if (field != config.fields.end() && field->text) {
    view.detokenizer_.emplace(
        dataset::read_model_files(io::make_store(config.storage), config.folder, field->text->tokenizer));
  }
  bool any = view.detokenizer_.has_value();
  const auto beside = [&](std::string_view name) {
    const Tensor* tensor = find_tensor(batch, name);
    const bool fits =
        tensor != nullptr && tensor != view.tokens_ && is_sequence(*tensor) && same_lengths(*tensor, *view.tokens_);
    any |= fits;
    return fits ? tensor : nullptr;
  };
  view.segments_ = beside("segment_ids");
  view.positions_ = beside("position_ids");
  view.attention_ = beside("attention_mask");
  view.labels_ = beside("labels");
  view.loss_mask_ = beside("loss_mask");
  return any ? std::optional(view) : std::nullopt;
}

size_t BatchTokens::rows() const { return TensorRow::rows_of(*tokens_); }

/// Where the padding at the end of a row starts. In a flattened batch it is a last document that repeats one token and
/// has no loss.
size_t BatchTokens::flat_padding(size_t row) const {
  const TensorRow tokens(*tokens_, row);
  for (size_t at = tokens.size(); flattened_ && at-- > 0;) {
    if (tokens.number(at) != tokens.number(tokens.size() - 1) || TensorRow(*labels_, row).number(at) != kIgnoredLabel)
      break;
    if (TensorRow(*positions_, row).number(at) == 0) return at;
  }
  return tokens.size();
}

/// The text of some tokens, or else their ids. A pad may be a number that is no token.
std::string BatchTokens::words(const TensorRow& tokens, size_t begin, size_t end) const {
  std::vector<uint32_t> ids;
  std::vector<std::string> numbers;
  for (size_t at = begin; at < end; ++at) {
    const double id = tokens.number(at);
    if (id >= 0 && id <= UINT32_MAX) ids.push_back(static_cast<uint32_t>(id));
    numbers.push_back(tokens.value(at));
  }
  const std::string text = detokenizer_ && ids.size() == numbers.size() ? detokenizer_->text_of(ids) : "";
  return text.empty() ? join(numbers, " ") : text;
}

void BatchTokens::explain(HtmlPage& page) const {
  page.heading(tokens_->name);
  std::vector<Stretch> key{{"a document", 0, true}, {"the next document", 1, true}};
  if (labels_ != nullptr || loss_mask_ != nullptr)
    key.push_back({labels_ != nullptr ? "no loss: the label is -100" : "no loss: loss_mask is 0", 1, false, true});
  key.push_back({"padding", std::nullopt, true, true});
  page.passage("Key", key);
}

void BatchTokens::add_row(HtmlPage& page, size_t row, const std::string& title) const {
  const auto is = [row](const Tensor* tensor, size_t at, double value) {
    return tensor != nullptr && TensorRow(*tensor, row).number(at) == value;
  };
  const TensorRow tokens(*tokens_, row);
  const size_t end = flat_padding(row);
  std::vector<Stretch> stretches;
  std::vector<size_t> firsts;
  size_t documents = 0;
  size_t padded = 0;
  size_t trained = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const bool padding = at >= end || is(segments_, at, 0) || is(attention_, at, 0);
    const bool new_segment =
        segments_ != nullptr && at != 0 && !is(segments_, at - 1, TensorRow(*segments_, row).number(at));
    const bool starts = !padding && (documents == 0 || (segments_ != nullptr ? new_segment : is(positions_, at, 0)));
    const bool masked = padding || is(labels_, at, kIgnoredLabel) || is(loss_mask_, at, 0);
    documents += starts ? 1 : 0;
    padded += padding ? 1 : 0;
    trained += masked ? 0 : 1;
    if (at >= kTokensShown) continue;
    const std::optional<size_t> colour = padding ? std::nullopt : std::optional(documents - 1);
    if (stretches.empty() || stretches.back().colour != colour || stretches.back().faint != masked) {
      stretches.push_back({"", colour, stretches.empty() || stretches.back().colour != colour, masked});
      firsts.push_back(at);
    }
  }
  firsts.push_back(std::min(tokens.size(), kTokensShown));
  for (size_t index = 0; index < stretches.size(); ++index)
    stretches[index].text = words(tokens, firsts[index], firsts[index + 1]);
  std::string line =
      strf("{}: {} in {}", title, counted(tokens.size() - padded, "token"), counted(documents, "document"));
  if (labels_ != nullptr || loss_mask_ != nullptr) line += strf(", {} with a loss", format_count(trained));
  if (padded != 0) line += strf(", and {} of padding", format_count(padded));
  if (tokens.size() > kTokensShown) line += strf(". The first {} are shown", format_count(kTokensShown));
  page.passage(line, stretches);
}

}  // namespace feedline::cli
