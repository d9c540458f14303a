#include "dataset/refiner.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "kernels/hash.h"
#include "rows/errors.h"

namespace feedline::dataset {
namespace {

// What a format writes for a pad and for a fill, in a column that is read as i64 or f64 and converted afterwards.
// As floats they are NaNs that no arithmetic makes. As times they are just short of the largest, which stands for
// "never".
constexpr uint64_t kPadMark = 0x7fff'ffff'ffff'fffc;
constexpr uint64_t kFillMark = 0x7fff'ffff'ffff'fffd;

constexpr int64_t kMicrosecond = 1000;

std::string word_bytes(uint64_t word) { return {reinterpret_cast<const char*>(&word), sizeof word}; }

bool is_nan(DType dtype, const std::byte* value) {
  const size_t size = size_of(dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, value, size);
  const uint64_t infinity = dtype == DType::kF16    ? 0x7c00
                            : dtype == DType::kBF16 ? 0x7f80
                            : dtype == DType::kF32  ? 0x7f80'0000
                                                    : 0x7ff0'0000'0000'0000;
  return (bits & ((uint64_t{1} << (8 * size - 1)) - 1)) > infinity;
}

}  // namespace

Refiner::Refiner(const ColumnSpec& wanted, const format::Column& column, bool format_hashes)
    : wanted_(wanted), stored_(wanted) {
  if (!column.stored_as.empty()) stored_.column = column.stored_as;
  stored_.tick = 0;
  stored_.buckets = 0;
  stored_.nan_is_null = false;
  const DType own = column.dtype.value_or(DType::kI64);
  if (wanted.buckets != 0 && is_text(own) &&
      (!column.shape.empty() || (format_hashes && !column.partition && !wanted.max_bytes))) {
    stored_.buckets = wanted.buckets;
  } else if (wanted.buckets != 0) {
    work_ = Work::kHash;
    stored_.type.dtype = is_text(own) || own == DType::kU64 ? own : DType::kI64;
    stored_.masked |= wanted.fill.has_value();
    if (wanted.fill) stored_.fill = is_text(own) ? "" : word_bytes(0);
  } else if (wanted.tick != 0) {
    work_ = Work::kTime;
    read_as_words(DType::kI64);
    convert_ = converter(is_float(wanted.type.dtype) ? DType::kF64 : DType::kI64, wanted.type.dtype);
    if (column.wide_time && wanted.tick >= kMicrosecond) stored_.tick = kMicrosecond;
    stored_.round_down |= is_float(wanted.type.dtype);
  } else if (wanted.nan_is_null && is_float(own) && is_float(wanted.type.dtype)) {
    work_ = Work::kNanToFill;
  } else if (wanted.nan_is_null && is_float(own)) {
    work_ = Work::kNanToInteger;
    read_as_words(DType::kF64);
    convert_ = converter(DType::kF64, wanted.type.dtype);
  }
}

void Refiner::read_as_words(DType dtype) {
  stored_.type.dtype = dtype;
  if (wanted_.pad) stored_.pad = word_bytes(kPadMark);
  if (wanted_.fill) stored_.fill = word_bytes(kFillMark);
}

void Refiner::enter(const format::Variant& variant) {
  stored_tick_ = stored_.tick != 0 ? stored_.tick : format::tick_of(variant.unit);
}

void Refiner::apply(std::byte* values, size_t count, std::byte* mask) const {
  if (work_ == Work::kNanToFill) {
    fill_nans(values, count, mask);
  } else if (work_ == Work::kHash) {
    hash_values(stored_.type.dtype, values, count, wanted_.buckets, reinterpret_cast<uint64_t*>(values));
    for (size_t i = 0; i < count && wanted_.fill; ++i) {
      if (mask[i] == std::byte{0}) write_null(values + i * sizeof(uint64_t), nullptr);
    }
  } else if (work_ != Work::kNone) {
    rewrite_words(values, count, mask);
  }
}

void Refiner::fill_nans(std::byte* values, size_t count, std::byte* mask) const {
  const DType dtype = wanted_.type.dtype;
  for (size_t i = 0; i < count; ++i, values += size_of(dtype)) {
    if (is_nan(dtype, values)) write_null(values, mask == nullptr ? nullptr : mask + i);
  }
}

void Refiner::rewrite_words(std::byte* values, size_t count, std::byte* mask) const {
  const size_t size = size_of(wanted_.type.dtype);
  for (size_t i = 0; i < count; ++i) {
    uint64_t word;
    std::memcpy(&word, values + i * sizeof word, sizeof word);
    std::byte* out = values + i * size;
    const auto number = std::bit_cast<double>(word);
    if (word == kPadMark && wanted_.pad) {
      std::memcpy(out, wanted_.pad->data(), size);
    } else if (work_ == Work::kTime ? word == kFillMark && wanted_.fill : std::isnan(number)) {
      write_null(out, mask == nullptr ? nullptr : mask + i);
    } else if (work_ == Work::kTime) {
      write_time(static_cast<int64_t>(word), out);
    } else if (std::abs(number) >= 0x1p53 && std::isfinite(number)) {
      fail<rows::RowError>(R"(the float {} is too large to stand for one integer. Set "dtype": "f64".)", number);
    } else {
      write_converted(DType::kF64, &number, out);
    }
  }
}

void Refiner::write_null(std::byte* value, std::byte* mask) const {
  if (!wanted_.fill) rows::refuse_null("a NaN, which counts as a null");
  std::memcpy(value, wanted_.fill->data(), wanted_.fill->size());
  if (mask != nullptr) *mask = std::byte{0};
}

void Refiner::write_time(int64_t time, std::byte* out) const {
  if (stored_tick_ == 0) throw rows::RowError(R"(this shard doesn't say what unit its times have. Leave "unit" out.)");
  const int64_t factor = std::max(stored_tick_ / wanted_.tick, int64_t{1});
  const int64_t divisor = std::max(wanted_.tick / stored_tick_, int64_t{1});
  if (is_float(wanted_.type.dtype)) {
    const auto scaled = static_cast<double>(static_cast<long double>(time) * factor / divisor);
    write_converted(DType::kF64, &scaled, out);
    return;
  }
  int64_t scaled = 0;
  if (__builtin_mul_overflow(time / divisor, factor, &scaled)) {
    fail<rows::RowError>(R"(the time {} doesn't fit in i64 in this "unit". Choose a coarser one, or "dtype": "f64".)",
                         time);
  }
  if (time % divisor != 0 && !wanted_.round_down) throw rows::RowError(rows::kFractionOfTick);
  if (time % divisor < 0) --scaled;
  write_converted(DType::kI64, &scaled, out);
}

void Refiner::write_converted(DType from, const void* value, std::byte* out) const {
  if (convert_(value, 1, out) == 0) throw rows::RowError(misfit_message(from, value, wanted_.type.dtype));
}

}  // namespace feedline::dataset
