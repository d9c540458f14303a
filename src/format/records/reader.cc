#include "format/records/reader.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/numbers.h"
#include "format/records/members.h"
#include "format/records/record_cursor.h"
#include "rows/row_writer.h"

namespace feedline::format::records {
namespace {

/// Writes each column of a record to its row.
class RecordWriter {
 public:
  explicit RecordWriter(std::span<const ColumnSpec> specs) {
    targets_.reserve(specs.size());
    size_t first_array = 0;
    for (const ColumnSpec& spec : specs) {
      Target& target = targets_.emplace_back(Target{spec, rows::RowWriter(spec), first_array});
      first_array += spec.masked ? 2 : 1;
      const std::string_view name = spec.column;
      for (size_t end = 0; end <= name.size(); ++end) {
        if (end == name.size() || name[end] == '.') by_key_[name.substr(0, end)].push_back(&target);
      }
    }
  }

  void write(const Value& record, const rows::ReadTask& task) {
    find_members(record);
    for (Target& target : targets_) {
      active_ = &target.spec;
      const Member member = descend(target.member, /*in_list=*/false);
      if (member.value == nullptr && !target.spec.fill)
        throw rows::RowError("the record has no value for this key. Set \"fill\" to the value that stands for one.");
      target.writer.begin(task.arrays.subspan(target.first_array), task.rows_done);
      try {
        write_value(member, target);
      } catch (const rows::RowError&) {
        target.writer.abandon();
        throw;
      }
      target.writer.end();
    }
    active_ = nullptr;
  }

  /// The column that write() has just failed on, if any. After a RowError it can then go on.
  const ColumnSpec* take_active() { return std::exchange(active_, nullptr); }

 private:
  struct Target {
    const ColumnSpec& spec;
    rows::RowWriter writer;
    size_t first_array;
    Member member;
  };

  /// One pass over the record serves all the columns, however wide the table is.
  void find_members(const Value& record) {
    for (Target& target : targets_) target.member = {};
    for (const Value* key = record.begin(); key != record.end(); key = key[1].end()) {
      const auto found = by_key_.find(key->text());
      if (found == by_key_.end()) continue;
      for (Target* target : found->second) {
        active_ = &target->spec;
        target->member.offer(key[1], std::string_view(target->spec.column).substr(key->size));
      }
    }
  }

  static void write_numbers(const Value* values, size_t count, Target& target) {
    if (target.spec.buckets != 0) throw rows::RowError("a number stands among the strings that are hashed.");
    const rows::RowWriter::Room room = target.writer.numbers(count);
    convert_numbers(values + room.skipped, room.count, target.spec.type.dtype, room.data);
  }

  static void write_value(Member member, Target& target) {
    const Value* value = member.value;
    if (value == nullptr || value->kind == Value::Kind::kNull) return target.writer.null();
    if (value->is_string()) return target.writer.text(value->text());
    if (value->is_number()) return write_numbers(value, 1, target);
    target.writer.open();
    for (const Value* item = value->begin(); item != value->end();) {
      const Value* run_end =
          member.rest.empty()
              ? std::find_if_not(item, value->end(), [](const Value& other) { return other.is_number(); })
              : item;
      if (run_end != item) {
        write_numbers(item, run_end - item, target);
        item = run_end;
      } else {
        write_value(descend({item, member.rest}, /*in_list=*/true), target);
        item = item->end();
      }
    }
    target.writer.close();
  }

  std::vector<Target> targets_;
  std::unordered_map<std::string_view, std::vector<Target*>> by_key_;  ///< those whose columns may lie under the key
  const ColumnSpec* active_ = nullptr;
};

class RecordReader final : public rows::Reader {
 public:
  RecordReader(const Syntax& syntax, const std::shared_ptr<const Summary>& source, std::span<const ColumnSpec> specs,
               Context& context)
      : cursor_(syntax, source, specs, /*packed=*/false, context), writer_(specs) {}

  void expect(const rows::Visit& visit) override { cursor_.expect(visit); }

  void read(rows::ReadTask& task) override {
    for (const rows::Span& span : task.spans) {
      if (span.enters) cursor_.enter(span.visit);
      try {
        for (uint64_t row = span.first; row < span.first + span.count; ++row, ++task.rows_done) {
          if (!task.arrays[0].slots[task.rows_done].wanted()) continue;
          read_row(row, task);
          cursor_.check_end();
        }
      } catch (const Error&) {
        cursor_.rethrow_at(writer_.take_active());
      }
    }
  }

 private:
  void read_row(uint64_t row, const rows::ReadTask& task) {
    try {
      writer_.write(cursor_.read(row, task.workspace), task);
    } catch (const rows::RowError&) {
      if (!task.skips || !cursor_.has_passed(row)) throw;
      task.skips.add({task.rows_done, task.rows_done + 1,
                      rows::text_of_failure([&] { cursor_.rethrow_at(writer_.take_active()); })});
    }
  }

  RecordCursor cursor_;
  RecordWriter writer_;
};

/// It keeps a copy of the open list, since the tape belongs to a thread and a list may span several tasks.
class RecordLists final : public rows::ListCursor {
 public:
  RecordLists(const Syntax& syntax, const std::shared_ptr<const Summary>& source, const ColumnSpec& spec,
              Context& context)
      : spec_(spec),
        cursor_(syntax, source, {&spec, 1}, /*packed=*/true, context),
        room_(context.budget(), RecordCursor::planned_values(syntax, *source, context.settings()) * sizeof(Value)) {}

  void expect(const rows::Visit& visit) override { cursor_.expect(visit); }

  void enter(const rows::Visit& visit) override {
    cursor_.enter(visit);
    in_list_ = false;
  }

  uint64_t seek(uint64_t unit, rows::Workspace& workspace) override {
    try {
      return cursor_.seek(unit, workspace);
    } catch (const Error&) {
      cursor_.rethrow_at(&spec_);
    }
  }

  Piece next(uint64_t most, std::byte* out, const Kernels& /*writes*/, rows::Workspace& workspace) override {
    try {
      if (!std::exchange(in_list_, true)) load(workspace);
    } catch (const Error&) {
      cursor_.rethrow_at(&spec_);
    }
    if (out != nullptr && !fault_.empty()) throw rows::BadList(fault_);
    try {
      in_list_ = !items_.empty();
      if (!in_list_) return {Kind::kEnd, 1};
      const bool null = items_[0].kind == Value::Kind::kNull;
      size_t count = 1;
      while (count < std::min<uint64_t>(most, items_.size()) && (items_[count].kind == Value::Kind::kNull) == null)
        ++count;
      if (!null && out != nullptr) convert_numbers(items_.data(), count, spec_.type.dtype, out);
      items_ = items_.subspan(count);
      return {null ? Kind::kNulls : Kind::kValues, count};
    } catch (const Error&) {
      cursor_.rethrow_at(&spec_);
    }
  }

 private:
  /// A bad record takes the units that the scan counted for it, so that it stops only a reader that wants them.
  void load(rows::Workspace& workspace) {
    static constexpr Value kNull{Value::Kind::kNull};
    items_ = {&kNull, 1};
    fault_.clear();
    const uint64_t row = cursor_.row();
    try {
      const Member list = descend(find_member(cursor_.read(row, workspace), spec_.column), /*in_list=*/false);
      if (list.value == nullptr || list.value->kind == Value::Kind::kNull) return;
      if (list.value->kind != Value::Kind::kList)
        throw rows::RowError("a single value stands where \"pack\" needs a list.");
      if (list.value->items == 0) return;
      auto* copy = reinterpret_cast<Value*>(room_.reserve(list.value->items * sizeof(Value)));
      items_ = {copy, list.value->items};
      std::fill_n(copy, items_.size(), kNull);
      for (const Value* item = list.value->begin(); item != list.value->end(); item = item->end(), ++copy) {
        const Value* value = item->is_number() && list.rest.empty() ? item : descend({item, list.rest}, true).value;
        if (value == nullptr || value->kind == Value::Kind::kNull) continue;
        if (!value->is_number())
          throw rows::RowError("its list holds something other than the integers that \"pack\" needs.");
        *copy = *value;
      }
    } catch (const rows::RowError&) {
      if (!cursor_.has_passed(row)) throw;
      fault_ = rows::text_of_failure([&] { cursor_.rethrow_at(&spec_); });
    }
  }

  const ColumnSpec& spec_;
  RecordCursor cursor_;
  memory::Scratch room_;
  std::span<const Value> items_;  ///< what is left of the open list
  bool in_list_ = false;
  std::string fault_;  ///< of the open list's record
};

}  // namespace

ReaderPlan plan_record_reader(const Syntax& syntax, const Summary& source, std::span<const ColumnSpec> specs,
                              const Settings& settings) {
  ReaderPlan plan = RecordCursor::plan(syntax, source, settings);
  plan.specs = specs.size();
  plan.cost[memory::kReaders] += real(specs.size() * kKiB);
  if (const Column* column = source.find(specs[0].column); column != nullptr && source.can_pack(*column)) {
    plan.cost[memory::kPages] +=
        real(memory::Scratch::cost(RecordCursor::planned_values(syntax, source, settings) * sizeof(Value)));
  }
  return plan;
}

std::unique_ptr<rows::Reader> open_record_reader(const Syntax& syntax, const std::shared_ptr<const Summary>& source,
                                                 std::span<const ColumnSpec> specs, Context& context) {
  return std::make_unique<RecordReader>(syntax, source, specs, context);
}

std::unique_ptr<rows::ListCursor> open_record_lists(const Syntax& syntax, const std::shared_ptr<const Summary>& source,
                                                    const ColumnSpec& spec, Context& context) {
  return std::make_unique<RecordLists>(syntax, source, spec, context);
}

}  // namespace feedline::format::records
