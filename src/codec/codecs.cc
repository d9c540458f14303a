#include "codec/codecs.h"

#include <brotli/decode.h>
#include <endian.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lz4frame.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "base/bytes.h"
#include "base/format.h"
#include "codec/snappy.h"

namespace feedline {
namespace {

using In = std::span<const std::byte>;
using Out = std::span<std::byte>;

// Each of these returns whether `in` was sound, and filled exactly `out`.

/// Any number of gzip members. Some writers put a zlib stream there instead.
bool inflate(libdeflate_decompressor* state, In in, Out out) {
  while (!in.empty() && !out.empty()) {
    const auto decompress = in[0] == std::byte{0x1f} ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
    size_t taken = 0;
    size_t written = 0;
    if (decompress(state, in.data(), in.size(), out.data(), out.size(), &taken, &written) != LIBDEFLATE_SUCCESS)
      return false;
    in = in.subspan(taken);
    out = out.subspan(written);
  }
  return out.empty();
}

bool decompress_brotli(In in, Out out) {
  size_t size = out.size();
  return BrotliDecoderDecompress(in.size(), reinterpret_cast<const uint8_t*>(in.data()), &size,
                                 reinterpret_cast<uint8_t*>(out.data())) == BROTLI_DECODER_RESULT_SUCCESS &&
         size == out.size();
}

bool decompress_lz4(In in, Out out) {
  return LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()), reinterpret_cast<char*>(out.data()),
                             static_cast<int>(in.size()), static_cast<int>(out.size())) == std::ssize(out);
}

/// Hadoop puts a big-endian size before each block, as it is decompressed. A block is one or more chunks, each after
/// its size as it is stored.
bool decompress_hadoop_lz4(In in, Out out) {
  const auto take_size = [&in]() -> size_t {
    uint32_t size = 0;
    if (in.size() < sizeof size) return SIZE_MAX;
    std::memcpy(&size, in.data(), sizeof size);
    in = in.subspan(sizeof size);
    return be32toh(size);
  };
  while (!in.empty()) {
    size_t left = take_size();
    if (left > out.size()) return false;
    do {
      const size_t stored = take_size();
      if (stored > in.size()) return false;
      const int written =
          LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()), reinterpret_cast<char*>(out.data()),
                              static_cast<int>(stored), static_cast<int>(left));
      if (written < 0) return false;
      in = in.subspan(stored);
      out = out.subspan(written);
      left -= written;
    } while (left != 0);
  }
  return out.empty();
}

/// Makes `state` if it isn't there yet.
template <typename T>
T* made(T*& state, T* (*make)()) {
  if (state == nullptr) state = make();
  if (state == nullptr) throw std::bad_alloc();
  return state;
}

}  // namespace

void refuse_unsound() { throw DataError("the compressed data is damaged, or isn't the size that its header says."); }

struct Codecs::States {
  libdeflate_decompressor* deflate = nullptr;
  ZSTD_DCtx* zstd = nullptr;
};

Codecs::Codecs() : states_(std::make_unique<States>()) {}

Codecs::~Codecs() {
  libdeflate_free_decompressor(states_->deflate);
  ZSTD_freeDCtx(states_->zstd);
}

void Codecs::decompress(Codec codec, In in, Out out) {
  if (out.empty()) return;
  bool sound = false;
  switch (codec) {
    case Codec::kSnappy:
      sound = decompress_snappy(in, out);
      break;
    case Codec::kGzip:
      sound = inflate(made(states_->deflate, libdeflate_alloc_decompressor), in, out);
      break;
    case Codec::kBrotli:
      sound = decompress_brotli(in, out);
      break;
    case Codec::kZstd:
      sound = ZSTD_decompressDCtx(made(states_->zstd, ZSTD_createDCtx), out.data(), out.size(), in.data(), in.size()) ==
              out.size();
      break;
    case Codec::kLz4Hadoop:  // early releases of Arrow wrote bare blocks under this number
      sound = decompress_hadoop_lz4(in, out) || decompress_lz4(in, out);
      break;
    case Codec::kLz4:
      sound = decompress_lz4(in, out);
      break;
    default:
      fail<DataError>("its codec, {}, isn't supported. Write it with Snappy or zstd.",
                      codec == Codec::kLzo ? "LZO" : strf("number {}", static_cast<int>(codec)));
  }
  if (!sound) refuse_unsound();
}

uint64_t Codecs::state_bytes(Codec codec, uint64_t page_bytes) {
  // Brotli alone keeps a window of its own, a power of two in size, and copies it as it grows.
  if (codec == Codec::kBrotli) return std::min(3 * page_bytes, 24 * kMiB) + 512 * kKiB;
  return codec == Codec::kGzip || codec == Codec::kZstd ? 256 * kKiB : 0;
}

void decompress_lz4_frame(In in, Out out) {
  LZ4F_dctx* created = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&created, LZ4F_VERSION)) != 0) throw std::bad_alloc();
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> state(created,
                                                                                   LZ4F_freeDecompressionContext);
  const LZ4F_decompressOptions_t options{.stableDst = 1};
  size_t wanted = 0;
  while (!in.empty()) {
    size_t taken = in.size();
    size_t written = out.size();
    wanted = LZ4F_decompress(state.get(), out.data(), &written, in.data(), &taken, &options);
    if (LZ4F_isError(wanted) != 0 || taken + written == 0) refuse_unsound();
    in = in.subspan(taken);
    out = out.subspan(written);
  }
  if (wanted != 0 || !out.empty()) refuse_unsound();
}

uint32_t crc32(In bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

}  // namespace feedline
