#include "loader/window/permutation.h"

#include <cstring>
#include <utility>

namespace feedline::loader {
namespace {

template <size_t kWidth>
void gather(const std::byte* cells, const uint32_t* taken, size_t count, size_t width, std::byte* out) {
  const size_t size = kWidth == 0 ? width : kWidth;
  for (size_t i = 0; i < count; ++i) std::memcpy(out + i * size, cells + taken[i] * size, size);
}

void look_up(const std::byte* cells, const uint32_t* taken, size_t count, size_t width, std::byte* out) {
  kernels().look_up(width, width)(cells, taken, count, out);
}

}  // namespace

Permutation::Permutation(const order::LaneEpoch& lane_epoch, uint64_t block, uint64_t most_rows, bool with_inverse,
                         memory::Budget& budget)
    : block_(block),
      first_draw_(lane_epoch.first_draw() + lane_epoch.start_of(block)),
      rows_(lane_epoch.start_of(block + 1) - lane_epoch.start_of(block)),
      with_inverse_(with_inverse),
      buffer_(budget.take(cost(most_rows, with_inverse))) {}

void Permutation::draw(const order::LaneEpoch& lane_epoch) const {
  std::call_once(drawn_, [&] {
    auto* taken = buffer_.as<uint32_t>();
    lane_epoch.permutation(block_, {taken, rows_});
    for (uint32_t offset = 0; with_inverse_ && offset < rows_; ++offset) taken[rows_ + taken[offset]] = offset;
  });
}

void Permutation::apply(const Ring& ring, const TileLayout::Array& array, memory::Scratch& scratch) const {
  const uint64_t width = array.width;
  std::byte* const arrived = scratch.reserve(rows_ * width);
  std::byte* next = arrived;
  ring.for_each_slice(first_draw_, rows_, [&](const std::byte* tile, uint64_t row, uint64_t rows) {
    std::memcpy(std::exchange(next, next + rows * width), tile + array.offset + row * width, rows * width);
  });
  const auto as = is_word(width) ? look_up
                  : width == 1   ? gather<1>
                  : width == 16  ? gather<16>
                  : width == 2   ? gather<2>
                                 : gather<0>;
  const uint32_t* taken = buffer_.as<uint32_t>();
  ring.for_each_slice(first_draw_, rows_, [&](std::byte* tile, uint64_t row, uint64_t rows) {
    as(arrived, std::exchange(taken, taken + rows), rows, width, tile + array.offset + row * width);
  });
}

}  // namespace feedline::loader
