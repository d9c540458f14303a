#pragma once

#include <optional>

#include "cli/html.h"
#include "cli/loader/preview_cells.h"
#include "feedline/batch.h"
#include "loader/config/config.h"
#include "transform/text/detokenizer.h"

namespace feedline::cli {

/// A batch of "outputs": "transformers" with a row for each sequence again. Any other batch stays as it is.
Batch in_rows(Batch batch);

/// The tokens of a batch, with the outputs that say where documents start and what is trained on. It goes by the names
/// that `pack` and the trainers use, and points into the batch.
class BatchTokens {
 public:
  /// Nothing unless the batch has tokens, and either one of those outputs or a field that tokenised them.
  static std::optional<BatchTokens> of(const Batch& batch, const loader::Config& config);

  size_t rows() const;

  /// Adds the key to the colours.
  void explain(HtmlPage& page) const;

  /// Adds one row, after a line that starts with `title`.
  void add_row(HtmlPage& page, size_t row, const std::string& title) const;

 private:
  size_t flat_padding(size_t row) const;
  std::string words(const TensorRow& tokens, size_t begin, size_t end) const;

  std::optional<transform::Detokenizer> detokenizer_;  ///< none if the ids came from the files
  bool flattened_ = false;
  const Tensor* tokens_ = nullptr;
  const Tensor* segments_ = nullptr;
  const Tensor* positions_ = nullptr;
  const Tensor* attention_ = nullptr;
  const Tensor* labels_ = nullptr;
  const Tensor* loss_mask_ = nullptr;
};

}  // namespace feedline::cli
