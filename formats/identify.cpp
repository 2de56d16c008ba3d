#include "formats/identify.h"

#include <algorithm>
#include <array>

#include "formats/dl4j/archive.h"
#include "formats/matrices/cntk.h"
#include "formats/nd4j_array.h"
#include "formats/onnx/reader.h"
#include "formats/safetensors.h"
#include "formats/zip.h"

namespace ndg::core {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kText = "text";

struct Signature {
  size_t offset;
  std::string_view mark;
  std::string_view description;
};

// Each signature is long enough that no FlatBuffer, which starts with a small offset, is mistaken for one.
constexpr std::array kSignatures = {
    Signature{0, "SDNB",
              "an .sdnb container from a development version of ND4J; save the graph with SameDiff.asFlatFile instead"},
    Signature{0, "\x93NUMPY", "a NumPy .npy array"},
    Signature{0, "\x89HDF", "an HDF5 file, such as Keras saves"},
    Signature{0, "\x1F\x8B", "a gzip file; unpack it first"},
    Signature{0, "\xAC\xED\x00\x05"sv, "a serialised Java object"},
    Signature{0, "version https://git-lfs", "a Git LFS pointer; fetch the file itself with git lfs pull"},
    Signature{4, "TFL3", "a TensorFlow Lite model"},
};

std::string identify_archive(std::string_view bytes) {
  const ZipReader archive(bytes);
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(archive.names(), [&](const std::string& name) { return name.ends_with(ending); });
  };
  if (dl4j::is_network(bytes)) return "a DL4J network";
  if (has(".sdnb") || std::ranges::count(archive.names(), "model") > 0) {
    return "an .sdz archive from a development version of ND4J; save the graph with SameDiff.asFlatFile instead";
  }
  if (has("data.pkl")) return "a PyTorch checkpoint";
  return has(".npy") ? "a NumPy .npz archive" : "a ZIP archive; unpack it first";
}

bool looks_like_text(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return true;
  return std::ranges::all_of(bytes.substr(0, 256),
                             [](unsigned char byte) { return byte >= ' ' || (byte >= '\t' && byte <= '\r'); });
}

}  // namespace

std::optional<std::string> identify(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  if (is_zip(bytes)) return identify_archive(bytes);
  for (const auto& [offset, mark, description] : kSignatures) {
    if (bytes.size() >= offset && bytes.substr(offset).starts_with(mark)) return std::string(description);
  }
  if (is_safetensors(bytes)) return "a safetensors file, which holds arrays and no graph";
  if (is_nd4j_array(bytes)) return "one array, as Nd4j.write saves it";
  if (onnx::is_model(bytes)) return "an ONNX model";
  if (is_cntk_matrix(bytes)) return "a CNTK matrix";
  if (looks_like_text(bytes)) return std::string(kText);
  return std::nullopt;
}

bool is_text(std::string_view bytes) { return looks_like_text(bytes) && identify(bytes) == kText; }

}  // namespace ndg::core
