// Every kernel compiles for each architecture, and fits in its shared memory. Fake GPUs plan the work, and run nothing.
#include <filesystem>
#include <fstream>
#include <set>

#include "graph/backends/backend.h"
#include "graph/build/gradient_graph.h"
#include "graph/compiler/compiled_graph.h"
#include "graph/eager/composites.h"
#include "graph/runtime/model.h"
#include "helpers/cuda/gemm/codes.h"
#include "helpers/cuda/indexing/indexing.h"
#include "helpers/cuda/trees/trees.h"
#include "loops/cuda/kernel_cache.h"
#include "ops/compose.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"
#include "tests_cuda/blank_gpu.h"

namespace ndg::core::test {
namespace {

constexpr std::array kArchitectures = {75, 80, 86, 89, 90, 100, 120};

// Its cuDNN takes attention, as a real one does.
class AttendingGpu : public BlankGpu {
 public:
  using BlankGpu::BlankGpu;

  bool attend(const helpers::cuda::Attention& /*problem*/, const helpers::cuda::AttentionGradients* /*gradients*/,
              const helpers::cuda::Allocator& /*workspace*/) override {
    return true;
  }
};

Device gpu_of(int architecture) {
  static const auto gpus = [] {
    std::map<int, Device> all;
    for (const int each : kArchitectures) {
      const Device device = Device::cuda(40 + static_cast<int>(all.size()));
      install_cuda_driver(device, new AttendingGpu(each));
      all.emplace(each, device);
    }
    return all;
  }();
  return gpus.at(architecture);
}

Call call_of(const SampleCall& sample) {
  InputTypes types;
  for (const Value& input : sample.inputs)
    types.push_back(input.is_present() ? std::optional(type_of(input)) : std::nullopt);
  return {*sample.op, types, Attributes(sample.op->attribute_specs, sample.attributes)};
}

void run_samples_of_fused_ops(Device device) {
  for (const OpDecl& op : Registry::get().internal()) {
    if (!std::holds_alternative<CompositeBody>(op.body)) continue;
    for (const Sample& declared : op.samples) {
      const SampleCall sample = make_call(op, declared);
      const Call call = call_of(sample);
      const Graph graph = graph_of_one_node(call);
      Values inputs;
      std::ranges::copy_if(sample.inputs, std::back_inserter(inputs), &Value::is_present);
      for (const Precision precision : {Precision::Float32, Precision::Float16}) {
        const CompileOptions options{device, precision};
        Constants constants;
        if (backend_for(device).supports({call, options}))
          CompiledGraph(graph, constants, options).run(inputs, graph.outputs);
      }
    }
  }
}

void run_samples_of_kernel_ops(Device device) {
  for (const std::deque<OpDecl>* list : {&Registry::get().all(), &Registry::get().internal()}) {
    for (const OpDecl& op : *list) {
      if (!std::holds_alternative<KernelBody>(op.body) || backend_for(device).kernels().entries(op).empty()) continue;
      try {
        if (!op.samples.empty()) make_call(op, op.samples.front()).run({device});
      } catch (const Error& error) {
        // An op that checks what it has computed finds only zeros here.
        if (error.status() != Status::InvalidArgument) throw;
      }
    }
  }
  // No op has a sample that reaches these.
  helpers::cuda::look_up_codes(device, nullptr, {nullptr, DType::UInt8, {64}, {1}}, nullptr);
  std::array<int64_t, 1> labels{};
  helpers::cuda::check_labels(device, labels, 1);
  helpers::cuda::run_forest(device, {DType::Float32, nullptr, nullptr, nullptr, nullptr, nullptr, 1, 1, 1, 1, 1, {}});
}

// These are the widest types, and the sizes at which each kernel has its largest tiles.
void run_large_ops(Device device) {
  const auto run = [&](const char* name, const Shape& shape, const NamedAttributes& attributes = {}) {
    const OpDecl& op = Registry::get().at(name);
    run_op(op, {NDArray(DType::Float64, shape, device)}, Attributes(op.attribute_specs, attributes), {device});
  };
  for (const int64_t length : {4096, 5000}) run("argsort", {2, length});
  run("argsort", {2, 5000}, {{"count", 10}});
  for (const int64_t length : {2000, 5000}) run("running_sum", {2, length});
  run("running_sum", {5000, 2}, {{"axis", 0}});
  for (const int64_t length : {8, 1000, 100'000}) run("softmax", {40, length});
  run("softmax", {1000, 1000}, {{"axis", 0}});
  run("reduce_sum", {1000, 1000});
  const OpDecl& put = declaration_of(ops::put);
  const NDArray updates(DType::Float64, {600}, device);
  run_op(put, {updates, NDArray(DType::Int64, {600}, device), updates},
         Attributes(put.attribute_specs, {{"combine", "add"}}), {device});
  const NDArray transposed = NDArray(DType::Float64, {500, 500}, device).view({500, 500}, {1, 500});
  Values terms(12, transposed);
  terms.front() = NDArray(DType::Float64, {500, 500}, device);
  const OpDecl& sum = Registry::get().at("mergeadd");
  run_op(sum, terms, Attributes(sum.attribute_specs, {}), {device});
}

// It leaves composites for the compiler to expand, as the reader of a file does.
class Network : public Builder {
 public:
  Network(Device device, Precision precision) : options_{.device = device, .precision = precision} {}

  Var fed(const Shape& shape) {
    inputs_.emplace_back(NDArray(DType::Float32, shape, options_.device));
    return input({DType::Float32, to_dims(shape)});
  }
  Var weights(const Shape& shape) { return constant(random_array(DType::Float32, shape, -1, 1, ++seed_)); }
  Var codes(const Shape& shape, double end) { return constant(random_array(DType::UInt8, shape, 0, end, ++seed_)); }

  // The third run of a plan replays it.
  void run(const Var& result, int times = 1) {
    const Model model(finish({result}), options_);
    for (int i = 0; i < times; ++i) model.compute(inputs_, model.graph().outputs, nullptr);
  }

  void differentiate(const Var& result) {
    const Graph graph = finish({result});
    const Model model(gradient_graph(graph, {.sources = graph.inputs, .summed = graph.outputs}), options_);
    model.compute(inputs_, model.graph().outputs, nullptr);
  }

 private:
  bool keeps_whole(const Call& /*call*/) const override { return true; }

  ModelOptions options_;
  Values inputs_;
  unsigned seed_ = 0;
};

Var attention_of(Network& network, int64_t features) {
  const Shape shape = {2, 4, 512, features};
  return invoke("attention", {network.fed(shape), network.fed(shape), network.fed(shape)});
}

// With 0 bits, the weights are floats.
Var decoder_layer(Network& network, int64_t time, int64_t bits) {
  constexpr int64_t kWidth = 512;
  constexpr int64_t kHead = 256;
  constexpr int64_t kCapacity = 4096;
  const auto linear = [&](const Var& x) {
    if (bits == 0) return matmul(x, network.weights({kWidth, kWidth}));
    return invoke(ops::quantized_matmul,
                  {x, network.codes({kWidth, kWidth * bits / 8}, 256), Var(), network.codes({kWidth, kWidth / 32}, 16),
                   network.weights({kWidth, kWidth / 32})},
                  {{"block_size", 32}, {"bits", bits}, {"transpose_b", true}});
  };
  const Var x = network.fed({1, time, kWidth});
  const Var normed = invoke(ops::rms_norm, {x, network.weights({kWidth})});
  const auto heads = [&] { return permute(reshape(linear(normed), {1, time, kWidth / kHead, kHead}), {0, 2, 1, 3}); };
  const Var cache = network.fed({1, kWidth / kHead, kCapacity, kHead});
  const Vars attended = invoke_all(network, ops::cached_attention,
                                   {heads(), heads(), heads(), cache, cache, integer_list(network, {kCapacity})},
                                   {{"scale", 0.125}, {"is_causal", true}});
  return x + linear(reshape(permute(attended.front(), {0, 2, 1, 3}), x.shape()));
}

Var convolutions(Network& network) {
  const auto layer = [&](const Var& x, const Shape& filters, int64_t groups) {
    const int64_t padding = filters.back() / 2;
    const NamedAttributes window = {{"groups", groups}, {"pads_before", padding}, {"pads_after", padding}};
    return invoke("relu", {invoke("convolution", {x, network.weights(filters)}, window)});
  };
  const Var features =
      layer(layer(layer(network.fed({8, 3, 112, 112}), {56, 3, 8, 8}, 1), {112, 8, 5, 5}, 7), {256, 56, 3, 3}, 2);
  return layer(layer(invoke("max_pool", {features}, {{"window", 2}}), {256, 1, 7, 7}, 256), {64, 256, 1, 1}, 1);
}

void run_large_networks(Device device) {
  for (const int64_t features : {128, 256}) {
    Network network(device, Precision::BFloat16);
    network.run(attention_of(network, features));
  }
  // This is large enough for cuDNN, whose result a kernel of ours finishes.
  Network zeroing(device, Precision::Float16);
  const Var heads = zeroing.fed({1, 2, 8192, 64});
  zeroing.run(invoke("attention", {heads, heads, heads}, {{"nan_to_zero", true}}));
  for (const Precision precision : {Precision::Float32, Precision::Float16}) {
    for (const auto& [time, bits] : {std::pair(1, 0), {16, 0}, {32, 4}, {70, 8}}) {
      Network network(device, precision);
      network.run(decoder_layer(network, time, bits));
    }
    Network attending(device, precision);
    attending.differentiate(attention_of(attending, 128));
    Network attending_widely(device, precision);
    attending_widely.differentiate(attention_of(attending_widely, 256));
    Network convolving(device, precision);
    convolving.differentiate(convolutions(convolving));
  }
  Network convolving(device, Precision::BFloat16);
  convolving.run(convolutions(convolving));
  Network small(device, Precision::Float32);
  Var x = small.fed({4, 16});
  for (int layer = 0; layer < 3; ++layer) x = invoke("tanh", {matmul(x, small.weights({16, 16}))});
  small.run(x, 3);
}

// Each GEMM has enough tiles for the largest of them, and for clusters.
void run_large_gemms(Device device) {
  constexpr int64_t kWidth = 2048;
  for (const Precision precision : {Precision::BFloat16, Precision::Float8}) {
    Network network(device, precision);
    const Var x = invoke(ops::swish, {matmul(network.fed({4096, 40}), network.weights({40, kWidth}))});
    network.run(invoke(ops::gelu_erf, {matmul(x, network.weights({kWidth, kWidth})) + network.weights({kWidth}) + x}));
  }
}

constexpr std::array kWork = {run_samples_of_fused_ops, run_samples_of_kernel_ops, run_large_ops, run_large_networks,
                              run_large_gemms};

class Architecture : public testing::TestWithParam<std::tuple<int, size_t>> {};

TEST_P(Architecture, HoldsItsKernels) {
  const Device device = gpu_of(std::get<0>(GetParam()));
  const int& launches = static_cast<FakeGpu&>(cuda_driver(device)).launches;
  const int before = launches;
  kWork.at(std::get<1>(GetParam()))(device);
  EXPECT_GT(launches, before);
}

INSTANTIATE_TEST_SUITE_P(Each, Architecture,
                         testing::Combine(testing::ValuesIn(kArchitectures), testing::Range(size_t{0}, kWork.size())));

// A kernel is a struct of a .cuh file that has a run() method.
std::set<std::string> kernels_in_sources() {
  std::set<std::string> names;
  for (const auto& file : std::filesystem::recursive_directory_iterator(NDGRAPH_CUDA_HELPERS)) {
    if (file.path().extension() != ".cuh") continue;
    std::ifstream source(file.path());
    std::string name;
    for (std::string line; std::getline(source, line);) {
      if (line.starts_with("struct ")) name = line.substr(7, line.find(' ', 7) - 7);
      if (line.starts_with("  __device__ void run() const")) names.insert(name);
    }
  }
  return names;
}

TEST(Architectures, AreGivenWorkThatReachesEveryKernel) {
  std::set<std::string> unreached = kernels_in_sources();
  ASSERT_TRUE(unreached.contains("Take"));
  for (const int architecture : {75, 86, 90}) {
    for (const auto work : kWork) work(gpu_of(architecture));
    for (const std::string& signature : cuda::loaded_kernels(gpu_of(architecture)))
      unreached.erase(signature.substr(0, signature.find('<')));
  }
  EXPECT_THAT(unreached, testing::IsEmpty()) << "give their ops samples that reach them, or add work above";
}

TEST(Architectures, RefuseStaticAndDynamicSharedMemoryPastTheirLimits) {
  for (const int architecture : kArchitectures) {
    const cuda::Kernel kernel(gpu_of(architecture), "4,000 bytes", [] {
      return cuda::Source{
          "extern \"C\" __global__ void kernel(int* x) { __shared__ volatile int y[1000]; y[*x] = 1; *x = y[0]; }"};
    });
    const auto rest = static_cast<uint32_t>(max_shared_bytes_of(architecture) - 4000);
    kernel.launch({.shared_bytes = rest - 16}, nullptr);
    EXPECT_THAT([&] { kernel.launch({.shared_bytes = rest + 1}, nullptr); }, fails_with("bytes of shared memory"));
  }
}

}  // namespace
}  // namespace ndg::core::test
