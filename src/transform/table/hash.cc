#include "transform/table/hash.h"

#include <algorithm>

#include "base/format.h"
#include "kernels/hash.h"

namespace feedline::transform {
namespace {

constexpr uint64_t kTaskValues = 8192;

class Hash final : public Transform {
 public:
  explicit Hash(uint64_t buckets) : buckets_(buckets) {}

  RowType output_type(const RowType& input) const override {
    if (!is_text(input.dtype) && !is_integer(input.dtype))
      fail<ConfigError>("\"hash\" takes strings or integers, but the column is {}. Leave it out.",
                        name_of(input.dtype));
    if (std::ranges::count(input.shape, kRagged) != 0) {
      fail<ConfigError>(
          R"("hash" takes a fixed number of integers for each row, but the shape is {}. Give a fixed "shape", with "pad".)",
          shape_text(input.shape));
    }
    return {DType::kI64, input.shape};
  }

  uint64_t task_rows(const RowType& input) const override {
    return std::max<uint64_t>(1, kTaskValues / input.dense_values());
  }

  void apply(const Rows& rows, std::byte* out, memory::Scratch& /*scratch*/) const override {
    hash_values(rows.type.dtype, rows.cells, rows.count * rows.type.dense_values(), buckets_,
                reinterpret_cast<uint64_t*>(out));
  }

 private:
  const uint64_t buckets_;
};

}  // namespace

std::shared_ptr<const Transform> parse_hash(const JsonReader& value, std::optional<DType> dtype) {
  if (dtype.value_or(DType::kI64) != DType::kI64)
    value.refuse(strf("it gives i64, but the field's dtype is {}. Leave \"dtype\" out.", name_of(*dtype)));
  return std::make_shared<Hash>(value.count(1, INT64_MAX));
}

}  // namespace feedline::transform
