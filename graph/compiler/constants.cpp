#include "graph/compiler/constants.h"

#include "graph/custom/user_ops.h"
#include "graph/eager/dispatch.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

constexpr RunOptions kOnHost = {.device = Device::cpu()};
constexpr int64_t kMaxEagerCount = 1 << 14;
// A deferred value computes those that it needs by recursion.
constexpr int kMaxDeferralDepth = 32;
constexpr size_t kLargeWeightBytes = 32 << 20;
constexpr size_t kBytesOfAnEntry = 1024;

}  // namespace

std::string identity_of(const NDArray& constant) {
  constexpr int64_t kMaxCompared = 8;
  std::string identity = fmt::format("{}{}", constant.dtype(), constant.shape());
  if (constant.count() > kMaxCompared) {
    return identity + fmt::format("{}+{}{}", fmt::ptr(constant.buffer().get()), constant.offset(), constant.strides());
  }
  const ArrayAccess elements = ArrayAccess::read(in_c_order(constant));
  return identity.append(elements.as<char>(), constant.count() * size_of(constant.dtype()));
}

std::optional<NDArray> Constants::deferred(const Call& call, const Values& inputs, const Types& outputs) {
  const std::scoped_lock lock(mutex_);
  int depth = 1;
  for (const Value& input : inputs) {
    const auto found = input.is_present() ? deferred_depth_.find(input.dense().buffer().get()) : deferred_depth_.end();
    if (found != deferred_depth_.end()) depth = std::max(depth, found->second + 1);
  }
  const Shape shape = to_shape(outputs.front().shape);
  // Lazy contents are computed under their buffer's lock, where a user's code must not.
  if (call.op().behaviour == Behaviour::View || outputs.size() > 1 || element_count(shape) <= kMaxEagerCount ||
      depth > kMaxDeferralDepth || user_op_behind(call.op()) != nullptr)
    return std::nullopt;
  NDArray result(outputs.front().dtype, shape);
  deferred_depth_[result.buffer().get()] = depth;
  result.buffer()->set_lazy_contents(
      [op = &call.op(), attributes = Attributes(call), inputs, dtype = result.dtype(), shape](std::byte* memory) {
        run_op(*op, inputs, attributes, kOnHost,
               {NDArray::borrow({memory, dtype, shape, c_strides(shape)}, Device::cpu(), nullptr, true)});
        for (const Value& input : inputs) {
          if (input.is_present()) input.dense().buffer()->drop();
        }
      });
  return result;
}

void Constants::remember_origin(const Call& call, const Values& inputs, const NDArray& result) {
  const bool widens_halves =
      call.op().handle == ops::cast && is_half(call.input(0).dtype) && result.dtype() == DType::Float32;
  const bool fills_buffer = is_c_contiguous(result.shape(), result.strides()) &&
                            std::cmp_equal(result.count() * size_of(result.dtype()), result.buffer()->bytes());
  if (!fills_buffer || (!widens_halves && call.op().handle != ops::dequantize)) return;
  const std::scoped_lock lock(mutex_);
  if (origins_.size() > origins_before_sweep_) {
    std::erase_if(origins_, [](const auto& each) { return each.second.first.expired(); });
    origins_before_sweep_ = 2 * origins_.size();
  }
  origins_[result.buffer().get()] = {result.buffer(), {&call.op(), Attributes(call), inputs, result.shape()}};
}

std::optional<Constants::Origin> Constants::origin_of(const NDArray& constant) {
  const std::scoped_lock lock(mutex_);
  const auto found = origins_.find(constant.buffer().get());
  return found != origins_.end() && !found->second.first.expired() ? std::optional(found->second.second) : std::nullopt;
}

Values Constants::fold(const Call& call, const Values& inputs, const Types& outputs) {
  std::string key = fmt::format("{} {}", fmt::ptr(&call.op()), static_cast<const Attributes&>(call));
  for (const Value& input : inputs) key += input.is_present() ? ";" + identity_of(input.dense()) : ";";
  if (const std::shared_ptr<Folded> found = folded_.find(key)) return found->results;

  // Threads that fold the same call take turns, so that all their plans share one result.
  const Turn turn(this, std::hash<std::string>()(key));
  if (const std::shared_ptr<Folded> found = folded_.find(key)) return found->results;
  const std::optional<NDArray> lazy = deferred(call, inputs, outputs);
  const Values results = lazy ? Values{*lazy} : run_op(call.op(), inputs, call, kOnHost);
  remember_origin(call, inputs, results.front().dense());
  const bool holds_memory = !lazy && call.op().behaviour != Behaviour::View;
  folded_.add(std::move(key), std::make_shared<Folded>(inputs, results),
              kBytesOfAnEntry + (holds_memory ? results.front().dense().buffer()->bytes() : 0));
  return results;
}

std::shared_ptr<const void> Constants::find_or_pack(const NDArray& weights, std::string_view form,
                                                    const std::function<Packing()>& pack) {
  const std::shared_ptr<DataBuffer>& buffer = weights.buffer();
  const std::string key =
      fmt::format("{} {}+{}{}{}", form, fmt::ptr(buffer.get()), weights.offset(), weights.shape(), weights.strides());
  const std::scoped_lock lock(mutex_);
  if (packed_.size() > packed_before_sweep_) {
    std::erase_if(packed_, [](const auto& each) { return each.second.packed.expired(); });
    packed_before_sweep_ = 2 * packed_.size();
  }
  PackedEntry& entry = packed_[key];
  if (auto known = entry.packed.lock(); known && !entry.source.expired()) return known;

  // A large weight is about to be in memory twice, which is often the process's peak.
  if (buffer->bytes() >= kLargeWeightBytes) trim_host_memory();
  const Packing packing = pack();
  entry = {buffer, packing.packed};
  if (packing.unpack && weights.is_dense() &&
      std::cmp_equal(weights.count() * size_of(weights.dtype()), buffer->bytes())) {
    buffer->set_lazy_contents([unpack = packing.unpack,
                               layout = View{nullptr, weights.dtype(), weights.shape(), weights.strides()},
                               offset = weights.offset()](std::byte* memory) {
      unpack({memory + offset * size_of(layout.dtype), layout.dtype, layout.shape, layout.strides});
    });
  }
  buffer->drop();
  return packing.packed;
}

}  // namespace ndg::core
