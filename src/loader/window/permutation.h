#pragma once

#include <mutex>

#include "loader/window/ring.h"
#include "order/lane_epoch.h"

namespace feedline::loader {

/// The permutation of one output block: the second half of the shuffle, after rows have arrived in their buckets.
class Permutation {
 public:
  /// `most_rows` sizes its buffer, so that all of a window's are alike and can be recycled. Call draw() before any use.
  Permutation(const order::LaneEpoch& lane_epoch, uint64_t block, uint64_t most_rows, bool with_inverse,
              memory::Budget& budget);

  static uint64_t cost(uint64_t most_rows, bool with_inverse) {
    return memory::Budget::charge(most_rows * sizeof(uint32_t) * (with_inverse ? 2 : 1));
  }

  /// Makes the permutation, unless another call has. Any thread may call it.
  void draw(const order::LaneEpoch& lane_epoch) const;

  uint64_t block() const { return block_; }
  uint64_t rows() const { return rows_; }

  /// For each offset in the block at which a row arrives, the offset at which it is delivered. Only `with_inverse`.
  const uint32_t* final_offsets() const { return buffer_.as<uint32_t>() + rows_; }

  /// Moves one array's cells from where they arrived to where they are delivered. It takes rows() cells of `scratch`.
  void apply(const Ring& ring, const TileLayout::Array& array, memory::Scratch& scratch) const;

 private:
  uint64_t block_;
  uint64_t first_draw_;
  uint64_t rows_;
  bool with_inverse_;
  memory::Buffer buffer_;
  mutable std::once_flag drawn_;
};

}  // namespace feedline::loader
