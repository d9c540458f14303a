// JPEG, by libjpeg-turbo.

#include <algorithm>
#include <array>
#include <cstdio>
// clang-format off
#include <jpeglib.h>  // needs <cstdio> before it
#include <jerror.h>
// clang-format on

#include "base/format.h"
#include "transform/image/decoder.h"

namespace feedline::transform::image {
namespace {

/// Each scan of a progressive file passes over the whole image. Encoders write about ten.
constexpr int kMostScans = 256;

/// libjpeg shrinks with a cruder filter than the resizer's. While the resizer still shrinks by this much after it, the
/// mean difference is under half a level on photographs, and under 1.5 on noise.
constexpr double kLeastResizerStep = 3;

/// Chroma is interpolated from its neighbours, which a cropped scanline lacks at its ends.
constexpr uint32_t kChromaMargin = 4;

/// libjpeg moves the start of a cropped scanline back to a block's edge, by less than this.
constexpr uint32_t kWidestBlock = 32;

/// The file stores inks inverted, as Adobe's programs write them, so a channel is its ink's value times black's.
void cmyk_to_rgb(Pixel* pixels, uint32_t count) {
  for (auto* inks = reinterpret_cast<uint8_t*>(pixels); count != 0; --count, inks += sizeof(Pixel)) {
    for (int channel = 0; channel < 3; ++channel) inks[channel] = (inks[channel] * inks[3] + 127) / 255;
  }
}

class JpegDecoder final : public Decoder {
 public:
  JpegDecoder(std::string_view file, Arena& arena) : file_(file), arena_(arena) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    info_.client_data = this;
    jpeg_create_decompress(&info_);
    progress_.progress_monitor = on_progress;
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&info_, TRUE);
    // The end marker can't occur inside coded data. Other bytes may follow it.
    if (file.substr(file.size() - info_.src->bytes_in_buffer).rfind("\xff\xd9") == std::string_view::npos)
      refuse_cut("JPEG", file);
  }

  static JpegDecoder& of(j_common_ptr info) { return *static_cast<JpegDecoder*>(info->client_data); }
  Arena& arena() const { return arena_; }

  Size size() const override { return {info_.image_width, info_.image_height}; }

  uint32_t shrink_for(double step) const override {
    // Chroma that is halved both ways is decoded at the output's size. Any other subsampling stays coarser than that.
    const int across = info_.max_h_samp_factor;
    const int coarser = across == info_.max_v_samp_factor ? 1 : std::max(across, info_.max_v_samp_factor);
    uint32_t shrink = 1;
    while (shrink < 8 && step / (2 * shrink * coarser) >= kLeastResizerStep) shrink *= 2;
    return shrink;
  }

  Pixels decode(Rect region, uint32_t shrink) override {
    const bool cmyk = info_.num_components == 4;
    info_.out_color_space = cmyk ? JCS_CMYK : JCS_EXT_RGBX;
    info_.scale_denom = shrink;
    // Before the work, so that an arena that is too small wastes none.
    const Pixels pixels = arena_.take_pixels({region.x.size() + 2 * kChromaMargin + kWidestBlock, region.y.size()});
    jpeg_start_decompress(&info_);

    JDIMENSION left = region.x.begin - std::min(region.x.begin, kChromaMargin);
    JDIMENSION width = std::min(region.x.end + kChromaMargin, info_.output_width) - left;
    jpeg_crop_scanline(&info_, &left, &width);
    if (region.y.begin != 0) jpeg_skip_scanlines(&info_, region.y.begin);
    for (uint32_t y = 0; y < region.y.size(); ++y) {
      auto* row = reinterpret_cast<JSAMPROW>(pixels.row(y));
      if (jpeg_read_scanlines(&info_, &row, 1) != 1) refuse_cut("JPEG", file_);
      if (cmyk) cmyk_to_rgb(pixels.row(y), width);
    }
    return pixels.part({{region.x.begin - left, region.x.end - left}, {0, region.y.size()}});
  }

 private:
  [[noreturn]] static void on_error(j_common_ptr info) {
    if (info->err->msg_code == JWRN_JPEG_EOF) refuse_cut("JPEG", of(info).file_);
    std::array<char, JMSG_LENGTH_MAX> text{};
    info->err->format_message(info, text.data());
    refuse_damaged("JPEG", text.data());
  }

  /// After these warnings libjpeg would make pixels up. The others, such as for stray bytes, lose nothing.
  static void on_message(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        code == JWRN_ARITH_BAD_CODE)
      on_error(info);
  }

  static void on_progress(j_common_ptr info) {
    if (of(info).info_.input_scan_number > kMostScans) refuse_damaged("JPEG", strf("it has over {} scans", kMostScans));
  }

  std::string_view file_;
  Arena& arena_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view file, Arena& arena) {
  return std::make_unique<JpegDecoder>(file, arena);
}

// libjpeg leaves its source of memory to the system (jmemsys.h). With all of these defined, the linker doesn't take the
// archive's own, which calls malloc.
extern "C" {
void* jpeg_get_small(j_common_ptr info, size_t bytes) { return JpegDecoder::of(info).arena().take(bytes); }
void* jpeg_get_large(j_common_ptr info, size_t bytes) { return jpeg_get_small(info, bytes); }
void jpeg_free_small(j_common_ptr /*info*/, void* /*data*/, size_t /*bytes*/) {}
void jpeg_free_large(j_common_ptr /*info*/, void* /*data*/, size_t /*bytes*/) {}
size_t jpeg_mem_available(j_common_ptr /*info*/, size_t /*least*/, size_t most, size_t /*taken*/) { return most; }
void jpeg_open_backing_store(j_common_ptr info, void* /*store*/, long /*bytes*/) {
  ERREXIT(info, JERR_NO_BACKING_STORE);
}
long jpeg_mem_init(j_common_ptr /*info*/) { return 0; }
void jpeg_mem_term(j_common_ptr /*info*/) {}
}

}  // namespace feedline::transform::image
