#include "graph/direct/direct_call.h"

#include "graph/backends/backend.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/planner.h"
#include "graph/compiler/tracer.h"
#include "graph/direct/direct_loop.h"
#include "graph/eager/composites.h"
#include "graph/eager/dispatch.h"
#include "libnd4j/array/overlap.h"
#include "libnd4j/memory/caches.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();

struct Trace {
  SizeTrace sizes;
  Constants constants;
  Graph graph;
};

struct Traces : LruCache<std::string, Trace> {
  static constexpr size_t kMaxTraces = 1024;
  static constexpr size_t kMaxVariants = 8;

  Traces() : LruCache(kMaxTraces, kMaxVariants) {}

  Trimmable trimmable{kHost, [this] { clear(); }};
};

void expect_results(size_t results, size_t outputs) {
  require(outputs <= results, "expected at most {} outputs, got {}", results, outputs);
}

std::shared_ptr<Trace> new_trace(const Call& call, const Views& outputs) {
  auto trace = std::make_shared<Trace>();
  const CompileOptions options{kHost};
  Tracer tracer(trace->constants, options, {});
  Vars results = tracer.call(call.op(), symbolic_inputs(call, trace->sizes, tracer), call);
  expect_results(results.size(), outputs.size());
  results.resize(outputs.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], outputs[i].dtype);
  trace->graph = tracer.finish(results);
  optimize(trace->graph, {trace->constants, options});
  return trace;
}

std::pair<std::shared_ptr<Trace>, std::vector<int64_t>> trace_for(const Call& call, const Views& outputs) {
  static auto* const traces = new Traces;
  std::string key = trace_key(call) + '>';
  for (const View& output : outputs) key += static_cast<char>(output.dtype);
  const std::vector<int64_t> symbols = input_sizes(call);
  const std::shared_ptr<Trace> trace = traces->find_or_make(
      key, [&](const Trace& each) { return each.sizes.bind(symbols).has_value(); },
      [&] { return new_trace(call, outputs); });
  return {trace, trace->sizes.bind(symbols).value()};
}

// A plan writes only dense arrays that are apart from its inputs. Any other result is copied from a temporary one.
class PlannedCall {
 public:
  PlannedCall(std::shared_ptr<Trace> trace, SizeBinding sizes, const Types& results, const Views& inputs,
              const Views& outputs)
      : trace_(std::move(trace)), input_count_(inputs.size()), output_count_(outputs.size()) {
    std::vector<Axes> orders(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) orders[i] = place_result(i, results[i], inputs, outputs[i]);
    std::vector<PlanInput> layouts;
    for (const View& input : inputs) layouts.push_back({array_like(input)});
    plan_ = std::make_unique<Plan>(trace_->graph, sizes, layouts, trace_->constants, CompileOptions{kHost}, 0, orders);
  }

  void run(std::byte* const* addresses) const {
    static auto* const arenas = new ArenaPool(kHost);
    SmallVector<std::byte*, 8> bases = {nullptr};
    bases.insert(bases.end(), addresses, addresses + input_count_ + output_count_);
    SmallVector<Memory, 2> temporaries;
    for (const Copy& copy : copies_) bases[1 + copy.operand] = temporaries.emplace_back(kHost, copy.bytes).data();
    backend_for(kHost).run(*plan_, {bases.data(), bases.size()}, *arenas, nullptr);
    for (const Copy& copy : copies_) {
      const std::array from_and_to = {bases[1 + copy.operand], addresses[copy.operand]};
      copy.kernel->run({from_and_to.data()});
    }
  }

 private:
  struct Copy {
    size_t operand;
    size_t bytes;
    std::unique_ptr<Kernel> kernel;
  };

  // Returns the order in which the plan lays the result out.
  Axes place_result(size_t index, const Type& result, const Views& inputs, View output) {
    const Shape shape = to_shape(result.shape);
    if (output.count() == 0) return {};
    const std::optional<Strides> strides = reshaped_strides(output.shape, output.strides, shape);
    if (strides) output = {output.data, output.dtype, shape, *strides};
    const Axes order = strides ? memory_order(shape, *strides) : all_axes(output.rank());
    const bool is_apart = std::ranges::none_of(inputs, [&](const View& input) { return may_overlap(input, output); });
    if (!strides || !is_apart || !has_dense_order(output, order)) {
      const NDArray temporary(output.dtype, output.shape, kHost, order);
      const Program program = identity_program(output.dtype);
      const LoopLayout layout(program, output.shape, {temporary}, {array_like(output)});
      copies_.push_back({input_count_ + index, temporary.buffer()->bytes(),
                         backend_for(kHost).prepare_loop("copy", program, layout, kHost)});
    }
    return strides ? order : Axes();
  }

  std::shared_ptr<Trace> trace_;
  size_t input_count_;
  size_t output_count_;
  std::vector<Copy> copies_;
  std::unique_ptr<Plan> plan_;
};

// Word2vec changes a few rows of large tables, which it must not copy.
DirectCall prepare_in_place_kernel(const Call& call, const Views& inputs, const Views& outputs) {
  const auto* kernel = std::get_if<KernelBody>(&call.op().body);
  const auto is_same = [](const View& input, const View& output) {
    return input.dtype == output.dtype && input.shape == output.shape && input.is_c_contiguous() &&
           output.is_c_contiguous() && (input.data == output.data || input.count() == 0);
  };
  if (kernel == nullptr || !kernel->may_run_in_place || !std::ranges::equal(inputs, outputs, is_same)) return {};
  check_outputs(kernel->infer(call), outputs);
  return [kernel, call, inputs](std::byte* const* addresses) {
    Operands operands{kHost, inputs, {inputs.begin(), inputs.end()}, {}};
    set_addresses(operands.inputs, addresses);
    set_addresses(operands.outputs, addresses);
    kernel->run(operands, call);
  };
}

}  // namespace

bool can_run_directly(const Call& call) {
  const OpDecl& op = call.op();
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.has_input(i) && call.input(i).dtype == DType::Utf8) return false;
  }
  return op.behaviour != Behaviour::Effect && !op.is_beyond_arrays() &&
         !op.sizes_depend_on_data(call, call.input_count());
}

DirectCall prepare_direct_call(const Call& call, const Views& inputs, const Views& outputs) {
  if (call.op().is_expression()) {
    const Loop loop = trace_expression(call);
    check_outputs(loop.outputs, outputs);
    if (DirectCall direct = prepare_direct_loop(loop, call, inputs, outputs)) return direct;
  }
  if (DirectCall direct = prepare_in_place_kernel(call, inputs, outputs)) return direct;
  const auto [trace, sizes] = trace_for(call, outputs);
  Types results;
  for (const ValueId id : trace->graph.outputs)
    results.push_back({*trace->graph.values[id].dtype, bound(*trace->graph.values[id].shape, sizes)});
  check_outputs(results, outputs);
  if (DirectCall direct = prepare_direct_loop(trace->graph, sizes, inputs, outputs)) return direct;
  return std::bind_front(&PlannedCall::run, std::make_shared<PlannedCall>(trace, sizes, results, inputs, outputs));
}

Types result_types(const Call& call) {
  Builder builder;
  Types types;
  for (const Var& result : call_on_new_inputs(call, builder)) types.push_back(result.type());
  return types;
}

void check_outputs(const Types& results, const Views& outputs) {
  expect_results(results.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const View& output = outputs[i];
    require(output.count() == element_count(to_shape(results[i].shape)), "output {}: expected the shape {}, got {}", i,
            results[i].shape, output.shape);
    require((output.dtype == DType::Utf8) == (results[i].dtype == DType::Utf8), "output {}: expected {}, got {}", i,
            results[i].dtype, output.dtype);
    require(!may_overlap_itself(output.shape, output.strides), "output {} has an element in several places", i);
  }
}

void store_result(const NDArray& result, const View& output) {
  if (output.count() == 0) return;
  const NDArray source = result.shape() == output.shape ? result : in_c_order(result);
  const ArrayAccess elements = ArrayAccess::read(source);
  copy(kHost, elements.reshape(output.shape), output);
}

}  // namespace ndg::core
