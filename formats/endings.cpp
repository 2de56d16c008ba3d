#include "formats/endings.h"

#include <array>

#include "libnd4j/error.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/text.h"

namespace ndg::core {
namespace {

struct Format {
  std::string_view endings;  // Spaces separate them.
  std::string_view description;
};

constexpr std::array kFormats = std::to_array<Format>({
    {".fb", "a SameDiff graph"},
    {".npy", "a NumPy array"},
    {".npz", "an archive of NumPy arrays"},
    {".csv", "CSV"},
    {".mtx", "a MatrixMarket matrix"},
    {".ijv", "an ijv matrix"},
    {".bmat", "a CNTK matrix"},
    {".json", "JSON"},
    {".mtd", "SystemML's metadata"},
    {".onnx", "an ONNX model"},
    {".safetensors", "a safetensors file"},
    {".sdz .sdnb", "a container of ND4J's development versions"},
    {".zip", "a ZIP archive, such as a DL4J network"},
    {".pb .pbtxt .onnxtxt .textproto", "a protobuf message"},
    {".pt .pth .pt2", "a PyTorch file"},
    {".h5 .hdf5 .keras", "an HDF5 or Keras file"},
    {".ort .tflite .mlmodel .gguf", "another runtime's model"},
    {".pkl .pickle .joblib", "a pickle"},
    {".parquet .arrow .feather .avro .orc .mat .xls .xlsx .ods", "another program's table"},
    {".gz .bz2 .xz .zst .lz4 .7z .tar .tgz", "a compressed or packed file"},
    {".png .jpg .jpeg .tif .tiff .svg .pdf", "a picture"},
    {".tsv .xml .yaml .yml .html", "another format of text"},
    {".txt", "text"},
});

const Format* format_of(std::string_view ending) {
  const auto* const found = std::ranges::find_if(
      kFormats, [&](const Format& each) { return std::ranges::count(split(each.endings, " "), ending) > 0; });
  return found != kFormats.end() ? found : nullptr;
}

bool is_kind_of(std::string_view own, std::string_view ending) {
  return own == ending || (ending == ".zip" && own == ".npz") ||
         (ending == ".txt" && is_among(own, {".csv", ".mtx", ".ijv", ".json"}));
}

}  // namespace

std::string ending_of(const Path& path) { return lower_case(path.extension().string()); }

void check_ending(const Path& path, std::string_view own) {
  for (const Path& name : {path, behind_links(path)}) {
    const std::string ending = ending_of(name);
    const Format* said = format_of(ending);
    if (said == nullptr || is_kind_of(own, ending)) continue;
    const Format* written = format_of(own);
    fail(Status::InvalidArgument, "path: expected a name such as {}{} for {}, got '{}', whose ending means {}",
         path.stem().string(), own, written != nullptr ? written->description : "ND4J's array", name.string(),
         said->description);
  }
}

}  // namespace ndg::core
