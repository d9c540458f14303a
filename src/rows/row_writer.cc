#include "rows/row_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/format.h"
#include "kernels/hash.h"
#include "kernels/kernels.h"
#include "rows/errors.h"

namespace feedline::rows {
namespace {

void store_ref(const Cells& cells, size_t row) {
  const std::span<std::byte> value = cells.arena->finish();
  const Ref ref{value.data(), value.size()};
  std::memcpy(cells.at(row), &ref, sizeof ref);
}

/// The start or the end of a string that is over `max_bytes`, in whole characters.
std::string_view shortened(std::string_view value, const ColumnSpec& spec) {
  const auto inside_character = [&](size_t at) {
    return spec.type.dtype == DType::kStr && at > 0 && at < value.size() && (value[at] & 0xc0) == 0x80;
  };
  size_t cut = spec.keep_end ? value.size() - *spec.max_bytes : *spec.max_bytes;
  while (inside_character(cut)) cut = spec.keep_end ? cut + 1 : cut - 1;
  return spec.keep_end ? value.substr(cut) : value.substr(0, cut);
}

}  // namespace

RowWriter::RowWriter(const ColumnSpec& spec)
    : spec_(spec),
      rank_(spec.type.shape.size()),
      ragged_levels_(spec.type.ragged_levels()),
      value_bytes_(size_of(spec.type.dtype)),
      rings_(spec.keep_end ? rank_ + 1 : 0) {
  strides_[rank_] = 1;
  for (size_t level = rank_; level > 0; --level) {
    const int64_t extent = spec.type.shape[level - 1];
    extents_[level] = extent == kRagged ? UINT64_MAX : extent;
    strides_[level - 1] = extent == kRagged ? 0 : static_cast<uint32_t>(extent * strides_[level]);
  }
  if (spec.max_bytes && rank_ > 0 && ragged_levels_ == 1) extents_[1] = *spec.max_bytes / (strides_[1] * value_bytes_);
}

void RowWriter::begin(std::span<const Cells> arrays, size_t row) {
  arrays_ = arrays;
  row_ = row;
  out_ = ragged_levels_ == 0 ? arrays[0].at(row) : nullptr;
  mask_ = !spec_.masked || arrays[1].arena != nullptr ? nullptr : arrays[1].at(row);
  flat_ = false;
}

void RowWriter::end() {
  if (ragged_levels_ == 0) return;
  store_ref(arrays_[0], row_);
  if (spec_.masked && mask_ == nullptr) store_ref(arrays_[1], row_);
}

void RowWriter::abandon() {
  level_ = dropped_level_ = 0;
  for (const Cells& cells : arrays_.first(spec_.masked ? 2 : 1)) {
    if (cells.arena != nullptr) cells.arena->finish();
  }
}

std::byte* RowWriter::append(size_t bytes) {
  if (out_ != nullptr) return std::exchange(out_, out_ + bytes);
  memory::Arena& arena = *arrays_[0].arena;
  if (ragged_levels_ == 2 && spec_.max_bytes) {
    const uint64_t sizes = counts_[1] * sizeof(uint64_t);
    if (arena.open_value().size() + bytes > sizes + std::min(*spec_.max_bytes, UINT64_MAX - sizes)) {
      fail<RowError>("the row has more than the {} bytes of \"maxBytes\". Raise that.", *spec_.max_bytes);
    }
  }
  return arena.extend(bytes);
}

void RowWriter::mark(size_t values, bool real) {
  if (!spec_.masked || values == 0) return;
  std::memset(mask_ != nullptr ? std::exchange(mask_, mask_ + values) : arrays_[1].arena->extend(values), real, values);
}

void RowWriter::append_copies(const std::string& value, size_t count) {
  arrays_[0].writes->fill(append(count * value_bytes_), value.data(), value_bytes_, count);
  mark(count, /*real=*/false);
}

/// Counts items into the innermost open list, and returns how many of them are kept.
size_t RowWriter::admit(size_t count) {
  if (level_ == 0) return count;
  const uint64_t before = std::exchange(counts_[level_], counts_[level_] + count);
  if (dropped_level_ != 0) return 0;
  if (counts_[level_] <= extent()) return count;
  if (spec_.keep_end && extent() != 0) return overwrite(before, count);
  return before >= extent() ? 0 : extent() - before;
}

/// Points the writes at the oldest items of a list that `count` more take past its extent.
size_t RowWriter::overwrite(uint64_t before, size_t count) {
  Ring& ring = rings_[level_];
  if (before <= extent()) {
    const uint64_t unused = (extent() - before) * stride();
    const uint64_t values = extent() * stride();
    ring = {append(unused * value_bytes_) - (values - unused) * value_bytes_, nullptr, before % extent(), out_};
    mark(unused, /*real=*/false);
    ring.mask_after = mask_;
    if (spec_.masked) ring.mask = (mask_ != nullptr ? mask_ : arrays_[1].arena->extend(0)) - values;
  }
  const uint64_t kept = std::min<uint64_t>(count, extent());
  if (ring.oldest + kept > extent()) straighten(ring);
  out_ = ring.values + ring.oldest * stride() * value_bytes_;
  if (spec_.masked) mask_ = ring.mask + ring.oldest * stride();
  ring.oldest = (ring.oldest + kept) % extent();
  return kept;
}

void RowWriter::straighten(Ring& ring) const {
  const auto rotate = [&](std::byte* first, uint64_t item_bytes) {
    std::rotate(first, first + ring.oldest * item_bytes, first + extent() * item_bytes);
  };
  rotate(ring.values, stride() * value_bytes_);
  if (spec_.masked) rotate(ring.mask, stride());
  ring.oldest = 0;
}

void RowWriter::open() {
  if (level_ == rank_ || flat_) {
    fail<RowError>("its lists are nested deeper than the shape {}. Give a \"shape\" with an axis for each level.",
                   shape_text(spec_.type.shape));
  }
  const bool kept = admit(1) == 1;
  counts_[++level_] = 0;
  if (!kept && dropped_level_ == 0) dropped_level_ = level_;
  if (ragged_levels_ == 2 && level_ == 2) {
    item_start_ = arrays_[0].arena->open_value().size();
    append(sizeof(uint64_t));
  }
}

void RowWriter::close() {
  const uint64_t count = counts_[level_];
  if (dropped_level_ != 0) {
    if (dropped_level_ == level_) dropped_level_ = 0;
  } else if (count > extent()) {
    if (!spec_.truncate) refuse_length(count);
    if (spec_.keep_end && extent() != 0) {
      straighten(rings_[level_]);
      out_ = rings_[level_].out_after;
      mask_ = rings_[level_].mask_after;
    }
  } else if (ragged_levels_ == 2 && level_ == 2) {
    const uint64_t size = count * value_bytes_;
    std::memcpy(&arrays_[0].arena->open_value()[item_start_], &size, sizeof size);
  } else if (count < extent() && spec_.type.shape[level_ - 1] != kRagged) {
    if (!spec_.pad) refuse_length(count);
    append_copies(*spec_.pad, (extent() - count) * stride());
  }
  --level_;
}

void RowWriter::refuse_length(uint64_t count) const {
  if (spec_.type.shape[level_ - 1] == kRagged) {
    fail<RowError>("{} bytes, but \"maxBytes\" is {}. Raise that, or set \"truncate\": true to cut long rows.",
                   count * strides_[level_] * value_bytes_, *spec_.max_bytes);
  }
  const bool too_long = count > extent();
  fail<RowError>("{} {}{}, but the shape is {}. Set {}.", count, count == 1 ? "value" : "values",
                 rank_ > 1 && !flat_ ? strf(" on axis {}", level_ - 1) : "", shape_text(spec_.type.shape),
                 too_long ? "\"truncate\": true to cut long rows" : "\"pad\" to fill short rows");
}

/// Checks that values belong at this level.
void RowWriter::reach_values() {
  if (level_ == rank_ || flat_ || (level_ == 0 && strides_[0] == 1)) return;
  flat_ = level_ == 1 && counts_[1] == 0 && ragged_levels_ == 0;
  if (!flat_) fail<RowError>("a single value stands where the shape {} needs a list.", shape_text(spec_.type.shape));
}

RowWriter::Room RowWriter::numbers(size_t count) {
  if (is_text(spec_.type.dtype)) fail<RowError>("a number, but the dtype is {}.", name_of(spec_.type.dtype));
  reach_values();
  const size_t kept = admit(count);
  mark(kept, /*real=*/true);
  return {append(kept * value_bytes_), kept, spec_.keep_end ? count - kept : 0};
}

void RowWriter::text(std::string_view value) {
  if (spec_.buckets != 0) {
    const uint64_t bucket =
        bucket_of(Ref{reinterpret_cast<const std::byte*>(value.data()), value.size()}, spec_.buckets);
    if (const Room room = numbers(1); room.count != 0) std::memcpy(room.data, &bucket, sizeof bucket);
    return;
  }
  if (!is_text(spec_.type.dtype)) fail<RowError>("a string, but the dtype is {}.", name_of(spec_.type.dtype));
  reach_values();
  admit(1);
  if (rank_ == 0 && spec_.max_bytes && value.size() > *spec_.max_bytes) {
    if (!spec_.truncate) {
      fail<RowError>("{} bytes, but \"maxBytes\" is {}. Raise that, or set \"truncate\": true to cut long rows.",
                     value.size(), *spec_.max_bytes);
    }
    value = shortened(value, spec_);
  }
  append_text(value, /*real=*/true);
}

void RowWriter::append_text(std::string_view value, bool real) {
  const uint64_t size = value.size();
  if (ragged_levels_ == 2) std::memcpy(append(sizeof size), &size, sizeof size);
  if (size != 0) std::memcpy(append(size), value.data(), size);
  mark(1, real);
}

void RowWriter::null_values(size_t count) {
  if (level_ != 0) reach_values();
  write_nulls(count);
}

void RowWriter::null() { write_nulls(1); }

void RowWriter::write_nulls(size_t count) {
  if (ragged_levels_ == 2 && level_ == 1 && rank_ == 2 && spec_.fill) {  // a null item is an empty one
    open();
    close();
    return;
  }
  const size_t kept = admit(count);
  if (kept == 0) return;
  if (!spec_.fill) refuse_null("a null");
  if (!is_text(spec_.type.dtype)) {
    append_copies(*spec_.fill, kept * stride());
  } else if (level_ == rank_) {
    for (size_t i = 0; i < kept; ++i) append_text(*spec_.fill, /*real=*/false);
  }
}

}  // namespace feedline::rows
