#include "codec/snappy.h"

#include <gtest/gtest.h>
#include <snappy.h>

#include <cstring>
#include <optional>
#include <vector>

#include "base/random.h"

namespace feedline {
namespace {

constexpr size_t kPadding = 64;

std::optional<std::string> by_ours(const std::string& block, size_t size) {
  std::vector<std::byte> in(block.size() + kPadding);
  std::memcpy(in.data(), block.data(), block.size());
  std::vector<std::byte> out(size + kPadding);
  if (!decompress_snappy({in.data(), block.size()}, {out.data(), size})) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(out.data()), size);
}

std::optional<std::string> by_library(const std::string& block) {
  std::string out;
  return snappy::Uncompress(block.data(), block.size(), &out) ? std::optional(out) : std::nullopt;
}

/// New bytes and repeats of earlier ones, each up to `longest`. A repeat may overlap itself.
std::string repetitive(Random& random, size_t size, uint64_t longest) {
  std::string bytes = "a";
  while (bytes.size() < size) {
    const uint64_t reach = std::min<uint64_t>(bytes.size(), uint64_t{1} << random.below(16));
    const uint64_t distance = random.below(3) == 0 ? 0 : 1 + random.below(reach);
    for (uint64_t left = 1 + random.below(longest); left > 0; --left)
      bytes += distance == 0 ? static_cast<char>(random.below(256)) : bytes[bytes.size() - distance];
  }
  return bytes.substr(0, size);
}

TEST(Snappy, GivesBackShortAndLongElementsAtAnySize) {
  Random random(1);
  for (const uint64_t longest : {4, 12, 20, 100, 2000}) {
    for (const size_t size : {0, 1, 15, 16, 17, 600, 1100, 1500, 5000, 100'000}) {
      const std::string bytes = repetitive(random, size, longest);
      EXPECT_EQ(by_ours(compress_snappy(bytes), size), bytes) << size << " bytes in pieces of up to " << longest;
    }
  }
}

TEST(Snappy, AgreesWithTheLibraryOnBlocksThatAreChangedOrCut) {
  constexpr size_t kSize = 3000;
  Random random(2);
  const std::string block = compress_snappy(repetitive(random, kSize, 12));
  size_t refused = 0;
  for (size_t at = 2; at < block.size(); ++at) {  // past the size
    std::string changed = block;
    changed[at] = static_cast<char>(random.below(256));
    ASSERT_EQ(by_ours(changed, kSize), by_library(changed)) << "byte " << at;
    ASSERT_EQ(by_ours(block.substr(0, at), kSize), std::nullopt) << "cut at " << at;
    refused += by_library(changed) ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace feedline
