// Wraps a user's CUDA source in a kernel, whose one argument holds the call's arrays and attributes by name.
#include <bit>

#include "graph/backends/cuda/cuda_backend.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::cuda_backend {
namespace {

constexpr int kMaxAxes = 8;
constexpr size_t kMaxWords = 512;  // Any GPU takes this many as a kernel's arguments.
constexpr int64_t kBlock = 256;
constexpr int64_t kMaxBlocks = 1 << 20;

// The half types are read and written as float.
constexpr std::string_view kPrelude = R"(
template <typename T> struct Array {
  T* data; long count, rank, shape[8];
  struct Element {
    T* at;
    __device__ operator decltype(widen(T()))() const { return widen(*at); }
    template <typename From> __device__ void operator=(From x) const { *at = narrow<T>(x); }
    __device__ void operator=(const Element& other) const { *at = *other.at; }
  };
  __device__ decltype(auto) operator[](long index) const {
    if constexpr (requires(T x) { +x; }) return (data[index]); else return Element{data + index};
  }
};
template <typename T, int N> struct List {
  static constexpr long count = N;
  T items[N > 0 ? N : 1];
  __device__ const T& operator[](long index) const { return items[index]; }
};
)";

constexpr std::string_view kEntry = R"(
extern "C" __global__ void kernel(const __grid_constant__ Call call) {
  const long step = long(gridDim.x) * blockDim.x;
  for (long index = long(blockIdx.x) * blockDim.x + threadIdx.x; index < call.output0.count; index += step)
    run(call, index);
}
)";

// The struct's members and their values. Each is made of 8-byte words, so there is no padding. The names were checked
// to be identifiers when the op was declared.
class Arguments {
 public:
  void add_arrays(const std::string& name, std::span<const View> arrays, bool is_list) {
    const std::string type = fmt::format("Array<{}>", cuda::type_name(arrays.front().dtype));
    declare(is_list ? fmt::format("List<{}, {}>", type, arrays.size()) : type, name);
    for (const View& array : arrays) {
      require(array.dtype == arrays.front().dtype, "input '{}': CUDA source needs one dtype, got {} and {}", name,
              arrays.front().dtype, array.dtype);
      require(array.rank() <= kMaxAxes, "'{}': CUDA source takes ranks up to {}, got {}", name, kMaxAxes, array.rank());
      words.insert(words.end(), {std::bit_cast<int64_t>(array.data), array.count(), array.rank()});
      words.insert(words.end(), array.shape.begin(), array.shape.end());
      words.resize(words.size() + kMaxAxes - array.rank());
    }
  }

  // One that is unset, text or a dtype has no member.
  void add_attribute(const AttributeSpec& spec, const Call& call) {
    const std::string& name = spec.name;
    switch (call.has(name) ? spec.type : AttributeType::Unset) {
      case AttributeType::Flag: return add_one("long", name, int64_t{call.flag(name)});
      case AttributeType::Integer: return add_one("long", name, call.integer(name));
      case AttributeType::Number: return add_one("double", name, call.number(name));
      case AttributeType::Integers: return add_list("long", name, call.integers(name));
      case AttributeType::Numbers: return add_list("double", name, call.numbers(name));
      default: return;
    }
  }

  std::string members;
  std::vector<int64_t> words;

 private:
  void declare(std::string_view type, const std::string& name) { members += fmt::format("{} {}; ", type, name); }

  template <typename T>
  void add_one(std::string_view type, const std::string& name, T value) {
    declare(type, name);
    words.push_back(std::bit_cast<int64_t>(value));
  }

  template <typename List>
  void add_list(std::string_view type, const std::string& name, const List& values) {
    declare(fmt::format("List<{}, {}>", type, values.size()), name);
    for (const auto value : values) words.push_back(std::bit_cast<int64_t>(value));
    if (values.empty()) words.emplace_back();
  }
};

}  // namespace

void run_user_source(const std::string& source, const Operands& operands, const Call& call) {
  const int64_t count = operands.outputs.front().count();
  if (count == 0) return;
  Arguments arguments;
  const View absent{.shape = {0}, .strides = {1}};
  for (size_t i = 0; const InputSpec& spec : call.op().input_specs) {
    const bool is_list = spec.arity == Arity::Variadic;
    const View* first = call.has_input(i) ? &operands.inputs[i] : &absent;
    arguments.add_arrays(spec.name, {first, is_list ? operands.inputs.size() - i : 1}, is_list);
    ++i;
  }
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    arguments.add_arrays(fmt::format("output{}", i), {&operands.outputs[i], 1}, false);
  for (const AttributeSpec& spec : call.specs()) arguments.add_attribute(spec, call);
  require(arguments.words.size() <= kMaxWords, "its arrays and attributes are too many for a CUDA kernel's arguments");

  const auto write = [&] {
    return cuda::Source{fmt::format("namespace user {{{}struct Call {{ {}}};\n#line 1 \"source\"\n{}\n{}}}", kPrelude,
                                    arguments.members, source, kEntry),
                        cuda::Prelude::Whole};
  };
  const cuda::Kernel kernel(operands.device, fmt::format("{} {}", fmt::ptr(&call.op()), arguments.members), write);
  const auto blocks = static_cast<uint32_t>(std::min(ceil_divide(count, kBlock), kMaxBlocks));
  kernel.launch({.grid = {blocks, 1}, .block = {kBlock, 1}}, arguments.words.data());
}

}  // namespace ndg::core::cuda_backend
