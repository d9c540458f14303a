#pragma once

#include <optional>
#include <string>
#include <vector>

#include "types/row_type.h"

namespace feedline {

/// The half of a field that a reader sees: a column, and the type and shape that its rows are held to. What the batch
/// calls it, and any transform, are the loader's business.
struct ColumnSpec {
  std::string column;
  RowType type;
  std::optional<std::string> pad;   ///< one value of `type`, which lengthens short rows
  std::optional<std::string> fill;  ///< one value of `type`, which stands for a null
  bool truncate = false;
  bool masked = false;  ///< the reader also writes a mask, which is false at each pad and fill
  std::optional<uint64_t> max_bytes;
  bool keep_end = false;  ///< `truncate` cuts off the start of a row

  // dataset/readers.h sees to the rest. A format gets a spec without them, except as noted.

  /// If not 0, times are delivered in ticks of this many nanoseconds. A format gets microseconds here for a column with
  /// `wide_time`, and must then give those.
  int64_t tick = 0;
  bool round_down = false;  ///< a time may lose the part that is less than a tick
  bool nan_is_null = false;
  /// If not 0, each value becomes an i64 below this: see kernels/hash.h. A format that `hashes` gets it for a column of
  /// single strings, and every format for lists of strings, which its RowWriter hashes.
  uint64_t buckets = 0;
  /// If there are any, a row is one value from each of these, and `column` is that of the first.
  std::vector<ColumnSpec> members;

  /// The mask has the same shape, with a whole string as one value.
  RowType mask_type() const { return {DType::kBool, type.shape}; }
};

}  // namespace feedline
