#include "io/cache/cached_read.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/format.h"
#include "io/cache/segment.h"

namespace feedline::io::cache {
namespace {

constexpr uint64_t kMostBlocks = 512;  // of one read
constexpr uint64_t kHotBlocks = 16;    // read from the disk at a time, so that they are checked while the CPU has them

/// The blocks that one read serves of the bytes [offset, offset + length): they lie in one segment.
Interval leading_blocks(uint64_t offset, uint64_t length) {
  const uint64_t first = offset / kBlockBytes;
  const uint64_t segment_end = (first / kSegmentBlocks + 1) * kSegmentBlocks;
  return {first, std::min({divide_up(offset + length, kBlockBytes), first + kMostBlocks, segment_end})};
}

/// One read. A block that the caller wants whole goes straight to its place. The first and the last may be partial,
/// and pass through a buffer:
///
///   blocks    |   7   |   8   |   9   |  10   |
///   out            [=======================]
class Read {
 public:
  Read(Cache& cache, const Key& key, File& remote, Session& session, uint64_t offset, std::span<std::byte> out)
      : cache_(cache),
        remote_(remote),
        session_(session),
        offset_(offset),
        blocks_(leading_blocks(offset, out.size())),
        out_(out.first(std::min<uint64_t>(out.size(), blocks_.end * kBlockBytes - offset))),
        segment_(cache.folder, key, remote.size(), blocks_.begin / kSegmentBlocks) {}

  size_t run() && {
    constexpr std::chrono::microseconds kFirstPause{250};
    constexpr std::chrono::microseconds kLongestPause{4000};
    Clock::time_point deadline = Clock::now() + cache_.patience;
    std::chrono::microseconds pause = kFirstPause;
    for (load(); done_.count() < blocks_.size(); load()) {
      if (session_.cancelled) fail<StorageError>("{} can't be read: the work was cancelled.", redact(remote_.uri()));
      if (!segment_.make_writable()) {
        fetch_unstored(next_missing(blocks_.begin));
      } else if (fetch_unclaimed()) {
        deadline = Clock::now() + cache_.patience;
      } else if (Clock::now() >= deadline) {
        fetch(next_missing(blocks_.begin));  // the claim's holder may be stopped. Storing a block twice does no harm
      } else {
        std::this_thread::sleep_for(pause);
        pause = std::min(2 * pause, kLongestPause);
      }
    }
    return out_.size();
  }

 private:
  Interval bytes_of(Interval blocks) const {
    return {blocks.begin * kBlockBytes, std::min(blocks.end * kBlockBytes, remote_.size())};
  }

  /// The part of `out_` that these blocks fill.
  std::span<std::byte> place_of(Interval blocks) const {
    const uint64_t begin = std::max(bytes_of(blocks).begin, offset_);
    return out_.subspan(begin - offset_, std::min(bytes_of(blocks).end, offset_ + out_.size()) - begin);
  }

  bool is_whole(Interval blocks) const { return place_of(blocks).size() == bytes_of(blocks).size(); }
  bool is_done(uint64_t block) const { return done_[block - blocks_.begin]; }
  Entry& tried(uint64_t block) { return tried_[block - blocks_.begin]; }

  /// Takes the caller's part of `bytes`, which are those of `blocks`, and may be in their place already.
  void deliver(Interval blocks, std::span<const std::byte> bytes) {
    const std::span<std::byte> place = place_of(blocks);
    if (place.data() != bytes.data())
      std::memcpy(place.data(), &bytes[offset_ - std::min(offset_, bytes_of(blocks).begin)], place.size());
    mark_done(blocks);
  }

  void mark_done(Interval blocks) {
    for (uint64_t block = blocks.begin; block < blocks.end; ++block) done_.set(block - blocks_.begin);
  }

  /// The first run of missing blocks from `block` on. It is empty if there is none.
  Interval next_missing(uint64_t block) const {
    while (block < blocks_.end && is_done(block)) ++block;
    Interval run{block, block};
    while (run.end < blocks_.end && !is_done(run.end)) ++run.end;
    return run;
  }

  /// Takes from the disk the missing blocks whose entries haven't been tried yet.
  void load() {
    if (done_.count() == blocks_.size()) return;
    std::array<Entry, kMostBlocks> entries;
    segment_.read_entries(blocks_.begin, std::span(entries).first(blocks_.size()));
    const auto entry = [&](uint64_t block) { return entries[block - blocks_.begin]; };
    const auto is_new = [&](uint64_t block) {
      return !is_done(block) && entry(block) != 0 && entry(block) != tried(block);
    };
    for (Interval run{blocks_.begin}; run.begin < blocks_.end; run.begin = run.end) {
      run.end = run.begin + 1;
      if (!is_new(run.begin)) continue;
      while (run.end < blocks_.end && run.size() < kHotBlocks && is_new(run.end) &&
             Segment::follows(entry(run.end - 1), entry(run.end)) && is_whole({run.begin, run.end + 1}))
        ++run.end;
      for (uint64_t block = run.begin; block < run.end; ++block) tried(block) = entry(block);
      load_run(run);
    }
  }

  /// `run` is whole, or one block.
  void load_run(Interval run) {
    const std::span<std::byte> bytes = is_whole(run) ? place_of(run) : std::span(partial_).first(bytes_of(run).size());
    segment_.read_blocks(tried(run.begin), bytes);
    uint64_t served = 0;
    for (uint64_t block = run.begin; block < run.end; ++block) {
      const Interval one{block, block + 1};
      const std::span<std::byte> content = bytes.subspan((block - run.begin) * kBlockBytes, bytes_of(one).size());
      if (segment_.is_intact(block, tried(block), content)) {
        deliver(one, content);
        served += place_of(one).size();
      } else {
        ++session_.cache_damaged_blocks;
      }
    }
    session_.cache_read_bytes += served;
  }

  /// Claims and fetches the first missing blocks that nobody else has claimed. False if there are none.
  bool fetch_unclaimed() {
    for (Interval run = next_missing(blocks_.begin); run.size() != 0; run = next_missing(run.end)) {
      RangeLock claim(segment_.descriptor());
      const std::optional<Interval> claimed = claim.try_first_free(run);
      if (!claimed) continue;
      load();  // their last holder may have stored them since the last look
      for (Interval part = next_missing(claimed->begin); part.begin < claimed->end; part = next_missing(part.end)) {
        part.end = std::min(part.end, claimed->end);
        fetch(part);
      }
      return true;
    }
    return false;
  }

  void fetch(Interval run) {
    if (is_whole(run)) return fetch_into(run, place_of(run));
    if (run.size() == 1) return fetch_into(run, std::span(partial_).first(bytes_of(run).size()));
    if (const BufferPool::Loan loan(cache_.buffers, bytes_of(run).size()); !loan.bytes().empty())
      return fetch_into(run, loan.bytes());
    // With no buffer to spare, a partial block takes a request of its own.
    const uint64_t cut = is_whole({run.begin, run.begin + 1}) ? run.end - 1 : run.begin + 1;
    fetch({run.begin, cut});
    fetch({cut, run.end});
  }

  // File::read() ends with a check of the version, so no bytes of another are stored under this key.
  void fetch_into(Interval run, std::span<std::byte> bytes) {
    remote_.read(bytes_of(run).begin, bytes);
    (segment_.append(run.begin, bytes) ? session_.cache_written_bytes : session_.cache_unstored_bytes) += bytes.size();
    deliver(run, bytes);
  }

  void fetch_unstored(Interval run) {
    const std::span<std::byte> place = place_of(run);
    remote_.read(std::max(bytes_of(run).begin, offset_), place);
    session_.cache_unstored_bytes += place.size();
    mark_done(run);
  }

  Cache& cache_;
  File& remote_;
  Session& session_;
  const uint64_t offset_;
  const Interval blocks_;
  const std::span<std::byte> out_;
  Segment segment_;
  std::bitset<kMostBlocks> done_;
  std::array<Entry, kMostBlocks> tried_{};  ///< for each block, the last entry that was read from
  std::array<std::byte, kBlockBytes> partial_;
};

}  // namespace

size_t read_through(Cache& cache, const Key& key, File& remote, Session& session, uint64_t offset,
                    std::span<std::byte> out) {
  return Read(cache, key, remote, session, offset, out).run();
}

bool holds(Cache& cache, const Key& key, uint64_t object_bytes, uint64_t offset, uint64_t length) {
  std::array<Entry, kMostBlocks> buffer;
  for (const uint64_t end = offset + length; offset < end;) {
    const Interval blocks = leading_blocks(offset, end - offset);
    const std::span<Entry> entries = std::span(buffer).first(blocks.size());
    Segment(cache.folder, key, object_bytes, blocks.begin / kSegmentBlocks).read_entries(blocks.begin, entries);
    if (std::ranges::count(entries, 0) != 0) return false;
    offset = blocks.end * kBlockBytes;
  }
  return true;
}

}  // namespace feedline::io::cache
