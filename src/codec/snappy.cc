#include "codec/snappy.h"

#include <snappy-sinksource.h>
#include <snappy.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <exception>
#include <utility>

namespace feedline {
namespace {

constexpr size_t kMove = 16;  // short copies are made at this fixed size, which is one vector

// An element starts with a tag. Its low two bits tell a literal (0) from a copy of earlier output, whose distance
// follows in 1, 2 or 4 bytes.
constexpr unsigned kLongestInTag = 60;  // a longer literal's length follows in 1 to 4 bytes

void move(std::byte* to, const std::byte* from) {
  std::array<std::byte, kMove> bytes;
  std::memcpy(bytes.data(), from, kMove);
  std::memcpy(to, bytes.data(), kMove);
}

/// The little-endian number in the first `count` <= 4 bytes.
uint32_t load(const std::byte* bytes, unsigned count) {
  uint32_t word;
  std::memcpy(&word, bytes, sizeof word);
  return static_cast<uint32_t>(word & ((uint64_t{1} << (8 * count)) - 1));
}

/// A copy that is long, or that reads its own output.
void repeat(std::byte* out, size_t distance, size_t length) {
  const std::byte* const from = out - distance;
  const std::byte* const end = out + length;
  // Each move doubles the part of the pattern that stands, until a move no longer overlaps itself.
  for (; static_cast<size_t>(out - from) < kMove && out < end; out += out - from) move(out, from);
  for (const auto period = out - from; out < end; out += kMove) move(out, out - period);
}

/// How to read an element that one move can make. Any other has a length beyond its distance.
struct alignas(8) ShortElement {
  uint16_t length = 1;
  uint16_t distance = 0;       ///< the bits that the tag holds. A literal has one that no check refuses
  uint16_t distance_mask = 0;  ///< for the bits in the two bytes after the tag
};

constexpr auto kShortElements = [] {
  std::array<ShortElement, 256> table{};
  for (unsigned tag = 0; tag < table.size(); ++tag) {
    const auto length = static_cast<uint16_t>((tag >> 2) + 1);
    if ((tag & 3) == 0 && length <= kMove) table[tag] = {length, kMove, 0};
    if ((tag & 3) == 1)
      table[tag] = {static_cast<uint16_t>((tag >> 2 & 7) + 4), static_cast<uint16_t>(tag >> 5 << 8), 0xff};
    if ((tag & 3) == 2 && length <= kMove) table[tag] = {length, 0, 0xffff};
  }
  return table;
}();

/// Its functions return false for damage.
struct Decoder {
  const std::byte* at;
  const std::byte* const end;
  std::byte* const start;
  const size_t size;
  size_t done = 0;

  [[gnu::always_inline]] bool take_element() {
    const auto tag = static_cast<unsigned>(*at++);
    const unsigned kind = tag & 3;
    size_t length = (tag >> 2) + 1;
    if (kind == 0) {
      if (length > kLongestInTag) {
        const auto bytes = static_cast<unsigned>(length - kLongestInTag);
        length = size_t{load(at, bytes)} + 1;
        at += bytes;
      }
      if (static_cast<ptrdiff_t>(length) > end - at || length > size - done) return false;
      std::memcpy(start + done, at, length);
      at += length;
    } else {
      const unsigned bytes = kind + (kind == 3 ? 1 : 0);
      const size_t distance = load(at, bytes) | (kind == 1 ? tag >> 5 << 8 : 0);
      if (kind == 1) length = (tag >> 2 & 7) + 4;
      at += bytes;
      if (distance - 1 >= done || length > size - done) return false;
      repeat(start + done, distance, length);
    }
    done += length;
    return true;
  }

  /// Takes the elements that start in the next piece of the input, unless that is near either end.
  ///
  /// In text, short literals and copies alternate at random, so one path without a branch takes both. What is left to
  /// wait for is the place of the next tag. So that this is a single load, a vector loop first works out the size that
  /// an element would have at every byte.
  [[gnu::always_inline]] bool take_short_elements() {
    constexpr size_t kPiece = 512;
    if (std::cmp_less(end - at, kPiece + kMove) || size < kMove) return true;
    const std::byte* const piece = at;
    std::array<uint8_t, kPiece> sizes;
    for (size_t i = 0; i < kPiece; ++i) {
      const auto tag = static_cast<uint8_t>(piece[i]);
      sizes[i] = (tag & 3) != 0 ? static_cast<uint8_t>((tag & 3) + 1) : static_cast<uint8_t>((tag >> 2) + 2);
    }
    size_t i = 0;
    while (i < kPiece && done <= size - kMove) {
      const auto tag = static_cast<unsigned>(piece[i]);
      const ShortElement element = kShortElements[tag];
      const size_t distance = (load(piece + i + 1, 2) & element.distance_mask) | element.distance;
      if (element.length > distance || distance > done) [[unlikely]] {
        at = piece + i;
        if (!take_element()) return false;
        i = at - piece;
        continue;
      }
      const bool is_literal = __builtin_expect_with_probability((tag & 3) == 0, 1, 0.5);
      move(start + done, is_literal ? piece + i + 1 : start + done - distance);
      done += element.length;
      i += sizes[i];
    }
    at = piece + i;
    return true;
  }
};

/// The library is built without exceptions, so a failed read ends the input, and is kept for afterwards.
class SnappyPieces final : public snappy::Source {
 public:
  SnappyPieces(size_t bytes, const std::function<std::span<const std::byte>()>& next) : left_(bytes), next_(next) {}

  size_t Available() const override { return left_; }

  const char* Peek(size_t* length) override {
    try {
      if (piece_.empty() && left_ != 0) piece_ = next_();
    } catch (...) {
      failure = std::current_exception();
      left_ = 0;
    }
    *length = piece_.size();
    return reinterpret_cast<const char*>(piece_.data());
  }

  void Skip(size_t bytes) override {
    piece_ = piece_.subspan(bytes);
    left_ -= bytes;
  }

  std::exception_ptr failure;

 private:
  size_t left_;
  const std::function<std::span<const std::byte>()>& next_;
  std::span<const std::byte> piece_;
};

}  // namespace

bool decompress_snappy_pieces(size_t bytes, const std::function<std::span<const std::byte>()>& next_piece,
                              std::span<std::byte> out) {
  SnappyPieces pieces(bytes, next_piece);
  size_t length = 0;
  size_t size = 0;
  const char* const start = pieces.Peek(&length);
  const bool sound = snappy::GetUncompressedLength(start, length, &size) && size == out.size() &&
                     snappy::RawUncompress(&pieces, reinterpret_cast<char*>(out.data()));
  if (pieces.failure) std::rethrow_exception(pieces.failure);
  return sound;
}

bool decompress_snappy(std::span<const std::byte> in, std::span<std::byte> out) {
  const std::byte* at = in.data();
  const std::byte* const end = at + in.size();
  uint64_t size = 0;
  for (unsigned shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
    if (at == end || shift > 28) return false;
    byte = static_cast<unsigned>(*at++);
    size |= uint64_t{byte & 0x7f} << shift;
  }
  if (size != out.size()) return false;

  Decoder decoder{at, end, out.data(), size};
  while (decoder.at < end) {
    if (!decoder.take_short_elements() || (decoder.at < end && !decoder.take_element())) return false;
  }
  return decoder.at == end && decoder.done == size;
}

std::string compress_snappy(std::string_view bytes) {
  std::string compressed;
  snappy::Compress(bytes.data(), bytes.size(), &compressed);
  return compressed;
}

}  // namespace feedline
