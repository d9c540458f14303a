#include "format/arrow_ipc/arrow_format.h"

#include <algorithm>
#include <utility>

#include "format/arrow_ipc/column_cursor.h"
#include "format/arrow_ipc/scan.h"
#include "rows/errors.h"
#include "rows/row_writer.h"

namespace feedline::format::arrow_ipc {
namespace {

/// It is also the sink of its own view's walk.
class RowReader final : public rows::Reader {
 public:
  RowReader(const std::shared_ptr<const Summary>& source, const ColumnSpec& spec, size_t readers, Context& context)
      : cursor_(source, spec, readers, /*packed=*/false, context),
        writer_(spec),
        text_(is_text(spec.type.dtype) || spec.buckets != 0) {}

  void expect(const rows::Visit& visit) override { cursor_.expect(visit); }

  void read(rows::ReadTask& task) override {
    writes_ = task.arrays[0].writes;
    for (const rows::Span& span : task.spans) {
      if (span.enters) cursor_.enter(span.visit);
      for (uint64_t row = span.first; row < span.first + span.count; ++row, ++task.rows_done) {
        if (!task.arrays[0].slots[task.rows_done].wanted()) continue;
        try {
          LeafView& view = cursor_.view(task.workspace);
          untyped_ = view.steps().back().shape == Shape::kNull;
          writer_.begin(task.arrays, task.rows_done);
          write_row(view, row, task);
        } catch (const Error&) {
          cursor_.rethrow_at(row);
        }
      }
    }
  }

  void open() { writer_.open(); }
  void close() { writer_.close(); }
  void null() { writer_.null(); }

  /// Where other shards have lists, one whose values are all null may not know it.
  void null_values(uint64_t count) { return untyped_ && count == 1 ? writer_.null() : writer_.null_values(count); }

  void values(Items items) {
    if (!text_ && !cursor_.encoded()) return numbers(items);
    for (uint64_t index = items.begin; index < items.end; ++index) {
      if (const auto value = cursor_.value(index); !value) {
        writer_.null_values(1);
      } else if (text_) {
        writer_.text(*value);
      } else {
        numbers({index, index + 1});
      }
    }
  }

 private:
  void write_row(LeafView& view, uint64_t row, const rows::ReadTask& task) {
    try {
      view.walk(0, {row, row + 1}, *this);
      writer_.end();
    } catch (const rows::RowError&) {
      if (!task.skips) throw;
      writer_.abandon();
      task.skips.add({task.rows_done, task.rows_done + 1, rows::text_of_failure([&] { cursor_.rethrow_at(row); })});
    }
  }

  void numbers(Items items) {
    const rows::RowWriter::Room room = writer_.numbers(items.end - items.begin);
    cursor_.read_numbers({items.begin + room.skipped, items.begin + room.skipped + room.count}, room.data, *writes_);
  }

  ColumnCursor cursor_;
  rows::RowWriter writer_;
  const bool text_;
  bool untyped_ = false;
  const Kernels* writes_ = nullptr;
};

class ListReader final : public rows::ListCursor {
 public:
  ListReader(const std::shared_ptr<const Summary>& source, const ColumnSpec& spec, Context& context)
      : cursor_(source, spec, 1, /*packed=*/true, context) {}

  void expect(const rows::Visit& visit) override { cursor_.expect(visit); }

  void enter(const rows::Visit& visit) override {
    cursor_.enter(visit);
    row_ = 0;
    in_list_ = false;
  }

  /// Passing over a list reads only its offsets, so there is no need for seek().
  Piece next(uint64_t most, std::byte* out, const Kernels& writes, rows::Workspace& workspace) override {
    try {
      LeafView& view = cursor_.view(workspace);
      if (!std::exchange(in_list_, true) && !open_list(view)) return {Kind::kNulls, 1};
      if (left_.begin == left_.end) {
        in_list_ = false;
        ++row_;
        return {Kind::kEnd, 1};
      }
      Items items{left_.begin, left_.begin + std::min(most, left_.end - left_.begin)};
      bool valid = true;
      if (out != nullptr) items = alike(view, items, valid);
      if (out != nullptr && valid) cursor_.read_numbers(items, out, writes);
      left_.begin = items.end;
      return {valid ? Kind::kValues : Kind::kNulls, items.end - items.begin};
    } catch (const Error&) {
      cursor_.rethrow_at(row_);
    }
  }

 private:
  /// Returns false if the row's list is null or empty.
  bool open_list(LeafView& view) {
    if (row_ == cursor_.group().rows) refuse_array();
    left_ = {};
    for (step_ = 0; step_ < view.steps().size() && view.is_valid(step_, row_); ++step_) {
      if (!view.steps()[step_].is_list()) continue;
      left_ = view.inside(step_++, row_);
      break;
    }
    return left_.begin != left_.end;
  }

  /// The first of `items` that are all values or all nulls. Any structs in the list have items of the same numbers.
  Items alike(LeafView& view, Items items, bool& valid) {
    const size_t last = view.steps().size() - 1;
    if (step_ != last || cursor_.encoded()) items.end = items.begin + 1;
    items.end = items.begin + view.run(items, valid);
    for (size_t step = step_; step < last; ++step) valid = valid && view.is_valid(step, items.begin);
    if (valid && cursor_.encoded()) valid = cursor_.value(items.begin).has_value();
    return items;
  }

  ColumnCursor cursor_;
  uint64_t row_ = 0;
  bool in_list_ = false;
  size_t step_ = 0;  ///< that of the open list's items
  Items left_;       ///< of the open list
};

class ArrowIpc final : public Format {
 public:
  ArrowIpc()
      : Format({.name = "arrow",
                .suffixes = {"arrow", "arrows", "feather", "ipc"},
                .row_groups = true,
                .fixed_columns = true,
                .packs = true,
                .indexed = true,
                .columnar = true}) {}

  ShardScan scan(Context& context, const Shard& shard, const ScanOptions& options, Effort /*effort*/) const override {
    ShardScan scan = scan_arrow(context, shard.object);
    for (Column& column : scan.columns) {
      if (!options.group_values) column.group_values = {};
    }
    if (!options.columns.empty() && !scan.columns.empty())
      scan.columns = choose_columns(scan.columns, options.columns, shard.object.uri, /*fixed_columns=*/true);
    return scan;
  }

  std::vector<ReaderPlan> plan_readers(const Summary& source, std::span<const ColumnSpec> specs,
                                       const Settings& settings) const override {
    std::vector<ReaderPlan> plans;
    plans.reserve(specs.size());
    for (size_t index = 0; index < specs.size(); ++index) {
      ReaderPlan& plan = plans.emplace_back(ColumnCursor::plan(source, specs[index], specs.size(), settings));
      plan.first_spec = index;
      plan.cost[memory::kReaders] += sizeof(RowReader);
    }
    return plans;
  }

  std::unique_ptr<rows::Reader> open_reader(const std::shared_ptr<const Summary>& source,
                                            std::span<const ColumnSpec> specs, const ReaderPlan& plan,
                                            Context& context) const override {
    return std::make_unique<RowReader>(source, specs[plan.first_spec], specs.size(), context);
  }

  std::unique_ptr<rows::ListCursor> open_list_cursor(const std::shared_ptr<const Summary>& source,
                                                     const ColumnSpec& spec, Context& context) const override {
    return std::make_unique<ListReader>(source, spec, context);
  }
};

}  // namespace

const Format& format() {
  static const auto* const instance = new ArrowIpc;  // never destroyed, since decode threads may outlive exit()
  return *instance;
}

}  // namespace feedline::format::arrow_ipc
