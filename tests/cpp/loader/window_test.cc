

#include "loader/window/routes.h"
#include "support/support.h"

namespace feedline::loader {
namespace {

/// A narrow array of one i64, and a wide one of sixteen.
TileLayout two_arrays(uint64_t rows) { return {Schema{.arrays = {{{DType::kI64}}, {{DType::kI64, {16}}}}}, rows}; }

TEST(Ring, GivesEachHeldDrawASlotOfItsOwnAsItSlidesAndWraps) {
  const TileLayout layout = two_arrays(10);
  const auto budget = std::make_shared<memory::Budget>(Ring::cost(layout, 4, 4)[memory::kWindow]);
  Ring ring(layout, 4, /*first=*/3, /*lowest=*/1);  // so that the first tile starts before draw 0
  const auto cell = [&](uint64_t draw) {
    const rows::Slot slot = ring.slot(draw);
    return reinterpret_cast<uint64_t*>(ring.addresses()[slot.tile]) + slot.row;
  };
  EXPECT_EQ(ring.slot(3).row, 0U);
  for (uint64_t begin = 1, end = 1; begin < 200; begin += 7) {
    ring.release_before(begin);
    ring.extend(begin + 30, *budget);
    for (; end < begin + 30; ++end) *cell(end) = end;
    uint64_t next = begin;
    ring.for_each_slice(begin, 30, [&](const std::byte* tile, uint32_t row, uint32_t rows) {
      for (const uint64_t draw : std::span(reinterpret_cast<const uint64_t*>(tile) + row, rows))
        ASSERT_EQ(draw, next++);
    });
    ASSERT_EQ(next, end);
    for (uint32_t offset = 0; offset < 30; ++offset) {
      const rows::Slot quick = ring.slot_after(ring.slot(begin), offset);
      ASSERT_EQ(std::pair(quick.tile, quick.row),
                std::pair(ring.slot(begin + offset).tile, ring.slot(begin + offset).row));
    }
  }
}

TEST(Ring, HandsOutItsOldestTileAndRefusesToOutgrowItsPlan) {
  const TileLayout layout = two_arrays(10);
  const auto budget = std::make_shared<memory::Budget>(kMiB);
  Ring ring(layout, 2, 50, 50);
  ring.extend(70, *budget);
  EXPECT_THROW(ring.extend(71, *budget), std::logic_error);
  const std::byte* oldest = ring.addresses()[ring.slot(50).tile];
  const memory::Buffer taken = ring.take_first();
  EXPECT_EQ(taken.data(), oldest);
  ring.extend(80, *budget);
  ring.release_before(79);
  EXPECT_EQ(budget->usage().used, 2 * taken.size());
}

/// Takes one lane's epoch through Routes and Permutation by hand. Each cell is written with its row's number.
class Routing {
 public:
  Routing(const order::LaneEpoch& lane_epoch, uint64_t block_rows, CellPath path, uint64_t first_held_block)
      : lane_epoch_(lane_epoch),
        block_rows_(block_rows),
        path_(path),
        first_held_(first_held_block),
        held_{lane_epoch.first_draw() + lane_epoch.start_of(first_held_block),
              lane_epoch.first_draw() + lane_epoch.rows()},
        ring_(layout_, lane_epoch.rows() / layout_.rows + 1, held_.begin, held_.begin) {
    ring_.extend(held_.end, *budget_);
    for (uint64_t block = first_held_; lane_epoch.permutes() && block < lane_epoch.blocks(); ++block)
      permutations_.emplace_back(std::make_shared<const Permutation>(lane_epoch, block, block_rows, true, *budget_))
          ->draw(lane_epoch);
    for (uint64_t block = lane_epoch.first_near(first_held_); block < lane_epoch.blocks(); ++block) read(block);
    memory::Scratch scratch(*budget_);
    for (size_t i = 0; path != CellPath::kDirect && i < permutations_.size(); ++i)
      permutations_[i]->apply(ring_, layout_.arrays[0], scratch);
  }

  /// The number in each held draw's cell of an array.
  std::vector<uint64_t> delivered(size_t array) const {
    std::vector<uint64_t> found;
    for (uint64_t draw = held_.begin; draw < held_.end; ++draw) found.push_back(*cell(array, ring_.slot(draw)));
    return found;
  }

 private:
  uint64_t* cell(size_t array, rows::Slot slot) const {
    return reinterpret_cast<uint64_t*>(ring_.addresses()[slot.tile] + layout_.arrays[array].offset +
                                       slot.row * layout_.arrays[array].width);
  }

  void read(uint64_t block) {
    const uint64_t first_near = std::max(first_held_, lane_epoch_.first_near(block)) - first_held_;
    const uint64_t before = budget_->usage().used;
    const Routes routes(lane_epoch_, block, held_, ring_, {},
                        std::span(permutations_).subspan(std::min(first_near, permutations_.size())), path_,
                        block_rows_, *budget_);
    EXPECT_EQ(budget_->usage().used - before, Routes::cost(1, block_rows_, path_, layout_)[memory::kOrder]);
    std::vector<uint64_t> numbers;  // there is a single cursor
    for (const order::CursorRows& range : lane_epoch_.ranges(block)) {
      for (uint64_t row = 0; row < range.count; ++row) numbers.push_back(range.first + row);
    }
    for (size_t array = path_ == CellPath::kStaged ? 1 : 0; array < 2; ++array) {
      for (size_t row = 0; row < numbers.size(); ++row) {
        const rows::Slot slot = routes.slots(layout_.arrays[array])[row];
        if (slot.wanted()) *cell(array, slot) = numbers[row];
      }
    }
    if (path_ != CellPath::kStaged) return;
    const uint64_t middle = numbers.size() / 3;
    for (const auto& [first, end] : {std::pair(0UL, middle), std::pair(middle, numbers.size())}) {
      for (const StagedCopy& copy : routes.staged_copies(first, end, ring_)) {
        ASSERT_LE(copy.to.row + copy.rows.size(), layout_.rows);
        for (size_t i = 0; i < copy.rows.size(); ++i) {
          ASSERT_TRUE(copy.rows[i] >= first && copy.rows[i] < end);
          cell(0, copy.to)[i] = numbers[copy.rows[i]];
        }
      }
    }
  }

  const order::LaneEpoch& lane_epoch_;
  const uint64_t block_rows_;
  const CellPath path_;
  const uint64_t first_held_;
  const DrawRange held_;
  const TileLayout layout_ = two_arrays(150);
  const std::shared_ptr<memory::Budget> budget_ = std::make_shared<memory::Budget>(16 * kMiB);
  Ring ring_;
  std::vector<std::shared_ptr<const Permutation>> permutations_;
};

TEST(Routes, EveryCellPathPutsEachRowWhereTheOrderSaysAlsoAfterAResume) {
  for (const uint64_t window : {0, 10, 60, 900}) {
    const order::SourceOrder source{
        .rows = 3001, .lanes = 2, .key = 5, .shuffle = {window, 1}, .group_starts = {0, 3001}};
    const order::Blocking blocking = order::blocking_of(source, 100);
    const order::LaneEpoch lane_epoch(source, std::make_shared<const order::Epoch>(source.epoch(1)), 1, blocking);
    for (const uint64_t first_block : {0, 6}) {
      std::vector<uint64_t> expected;
      for (uint64_t block = first_block; block < lane_epoch.blocks(); ++block) {
        for (const order::CursorRows& row : lane_epoch.rows_at(block)) expected.push_back(row.first);
      }
      for (const CellPath path : {CellPath::kDirect, CellPath::kPermuted, CellPath::kStaged}) {
        if (path != CellPath::kDirect && !lane_epoch.permutes()) continue;
        const Routing routing(lane_epoch, blocking.rows, path, first_block);
        for (const size_t array : {0, 1})
          EXPECT_EQ(routing.delivered(array), expected) << window << " " << name_of(path) << " " << array;
      }
    }
  }
}

}  // namespace
}  // namespace feedline::loader
