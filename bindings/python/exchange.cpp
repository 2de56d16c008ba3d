#include "bindings/python/exchange.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "bindings/python/gil.h"

namespace ndg::python {
namespace {

namespace nb = nanobind;

const std::vector<ndg_dtype_info>& dtype_table() {
  static const std::vector<ndg_dtype_info> table = all_dtypes();
  return table;
}

template <typename Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <typename Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <typename Managed>
constexpr const char* kUsedCapsuleName = kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

void expect(bool condition, const std::string& problem) {
  if (!condition) throw Error(NDG_UNSUPPORTED, problem);
}

// Only NumPy is given this object, and it takes any strides.
class HostMemory {
 public:
  explicit HostMemory(Array array) : array_(std::move(array)), info_(array_.info()), first_(array_.share()) {
    static const std::map<std::string_view, const char*> formats = {{"bool", "?"},
                                                                    {"int8", "b"},
                                                                    {"int16", "h"},
                                                                    {"int32", "i"},
                                                                    {"int64", kWordFormats[0]},
                                                                    {"uint16", "H"},
                                                                    {"uint32", "I"},
                                                                    {"uint64", kWordFormats[1]},
                                                                    {"float16", "e"},
                                                                    {"float32", "f"},
                                                                    {"float64", "d"}};
    const ndg_dtype_info& type = *std::ranges::find(dtype_table(), info_.dtype, &ndg_dtype_info::dtype);
    element_bytes_ = type.bits / 8;
    const auto known = formats.find(type.name);
    format_ = known != formats.end() ? known->second : element_bytes_ == 2 ? "H" : "B";
    for (int axis = 0; axis < info_.rank; ++axis) {
      shape_[axis] = info_.shape[axis];
      byte_strides_[axis] = info_.strides[axis] * element_bytes_;
    }
  }

  static int show(PyObject* object, Py_buffer* view, int /*flags*/) {
    HostMemory& self = *nb::inst_ptr<HostMemory>(object);
    const ndg_array_info& info = self.info_;
    *view = {};
    view->buf = self.first_;
    view->obj = Py_NewRef(object);
    view->len = std::accumulate(info.shape, info.shape + info.rank, self.element_bytes_, std::multiplies());
    view->itemsize = self.element_bytes_;
    view->readonly = info.read_only;
    view->ndim = info.rank;
    view->format = const_cast<char*>(self.format_);
    view->shape = self.shape_.data();
    view->strides = self.byte_strides_.data();
    return 0;
  }

 private:
  // NumPy's int64 is C's long wherever that has 64 bits.
  static constexpr std::array kWordFormats = sizeof(long) == 8 ? std::array{"l", "L"} : std::array{"q", "Q"};

  Array array_;
  ndg_array_info info_;
  std::array<Py_ssize_t, NDG_MAX_RANK> shape_{};
  std::array<Py_ssize_t, NDG_MAX_RANK> byte_strides_{};
  void* first_;
  int64_t element_bytes_;
  const char* format_;
};

ndg_array_info layout_of(ndg_dtype dtype, int rank, const auto* shape) {
  expect(rank <= NDG_MAX_RANK,
         "the rank " + std::to_string(rank) + " is past the limit of " + std::to_string(NDG_MAX_RANK));
  ndg_array_info info{
      .size = sizeof info, .dtype = dtype, .cuda_card = -1, .read_only = 0, .rank = rank, .shape = {}, .strides = {}};
  std::copy_n(shape, rank, info.shape);
  for (int64_t axis = rank - 1, stride = 1; axis >= 0; stride *= shape[axis--]) info.strides[axis] = stride;
  return info;
}

// The engine may release memory on any thread. If Python has ended by then, the memory is leaked.
template <typename Release>
void with_interpreter(const Release& release) {
  if (!nb::is_alive()) return;
  const WithGil lock;
  enter_python(release);
}

void release_buffer(void* context) {
  const std::unique_ptr<Py_buffer> buffer(static_cast<Py_buffer*>(context));
  with_interpreter([&] { PyBuffer_Release(buffer.get()); });
}

template <typename Managed>
void release_tensor(void* context) {
  auto* managed = static_cast<Managed*>(context);
  if (managed->deleter != nullptr) with_interpreter([&] { managed->deleter(managed); });
}

// `hand_over` is called once the tensor is sure to be released by the engine.
template <typename Managed, typename HandOver>
Array adopt(Managed* managed, const HandOver& hand_over) {
  if constexpr (kIsVersioned<Managed>) {
    // Another major version may lay out all the other fields differently.
    expect(managed->version.major == DLPACK_MAJOR_VERSION, "expected DLPack of major version " +
                                                               std::to_string(DLPACK_MAJOR_VERSION) + ", got " +
                                                               std::to_string(managed->version.major));
  }
  const DLTensor& tensor = managed->dl_tensor;
  const auto type = std::ranges::find_if(dtype_table(), [&](const ndg_dtype_info& each) {
    return std::cmp_equal(each.dlpack_code, tensor.dtype.code) && std::cmp_equal(each.bits, tensor.dtype.bits);
  });
  expect(type != dtype_table().end() && tensor.dtype.lanes == 1, "DLPack's type " + std::to_string(tensor.dtype.code) +
                                                                     " of " + std::to_string(tensor.dtype.bits) +
                                                                     " bits is not supported");
  const DLDeviceType device = tensor.device.device_type;
  expect(device == kDLCPU || device == kDLCUDAHost || device == kDLCUDA,
         "DLPack's device type " + std::to_string(device) + " is not supported");

  ndg_array_info info = layout_of(type->dtype, tensor.ndim, tensor.shape);
  if (tensor.strides != nullptr) std::copy_n(tensor.strides, tensor.ndim, info.strides);
  if (device == kDLCUDA) info.cuda_card = tensor.device.device_id;
  if constexpr (kIsVersioned<Managed>) info.read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? 1 : 0;
  hand_over();
  return Array::from(ndg_array_borrow, &info, static_cast<char*>(tensor.data) + tensor.byte_offset,
                     release_tensor<Managed>, managed);
}

template <typename Managed>
Array consume(PyObject* capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
  if (managed == nullptr) throw nb::python_error();
  return adopt(managed, [&] { PyCapsule_SetName(capsule, kUsedCapsuleName<Managed>); });
}

const DLPackExchangeAPI* exchange_of(nb::handle object) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* exchange = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return exchange->header.version.major == DLPACK_MAJOR_VERSION ? exchange : nullptr;
}

template <typename Managed>
struct Export {
  Array array;
  ndg_array_info info;
  Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): produce fills it.
};

template <typename Managed>
nb::object produce(const Array& array, bool is_copy) {
  auto owner = std::make_unique<Export<Managed>>(array, array.info());
  auto& [_, info, managed] = *owner;
  const ndg_dtype_info& type = *std::ranges::find(dtype_table(), info.dtype, &ndg_dtype_info::dtype);
  if (type.dlpack_code < 0) throw Error(NDG_UNSUPPORTED, std::string("DLPack cannot hold ") + type.name);
  managed.dl_tensor = {.data = array.share(),
                       .device = {info.cuda_card < 0 ? kDLCPU : kDLCUDA, std::max(info.cuda_card, 0)},
                       .ndim = info.rank,
                       .dtype = {static_cast<uint8_t>(type.dlpack_code), static_cast<uint8_t>(type.bits), 1},
                       .shape = info.shape,
                       .strides = info.strides,
                       .byte_offset = 0};
  managed.manager_ctx = owner.get();
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };
  if constexpr (kIsVersioned<Managed>) {
    managed.version = {1, 0};
    managed.flags =
        (info.read_only != 0 ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) | (is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  }
  PyObject* capsule = PyCapsule_New(&managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kCapsuleName<Managed>) == 0) return;  // A consumer has taken it over.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kCapsuleName<Managed>));
    unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = owner.release();
  return nb::steal(capsule);
}

}  // namespace

Array from_buffer(nb::handle object, ndg_dtype dtype) {
  std::unique_ptr<Py_buffer, decltype(&release_buffer)> buffer(new Py_buffer{}, release_buffer);
  if (PyObject_GetBuffer(object.ptr(), buffer.get(), PyBUF_STRIDES) != 0) throw nb::python_error();
  ndg_array_info info = layout_of(dtype, buffer->ndim, buffer->shape);
  for (int axis = 0; axis < info.rank; ++axis) info.strides[axis] = buffer->strides[axis] / buffer->itemsize;
  info.read_only = buffer->readonly;
  void* first = buffer->buf;
  return Array::from(ndg_array_borrow, &info, first, release_buffer, buffer.release());
}

nb::object to_buffer(const Array& array) {
  HostMemory memory = [&] {
    const WithoutGil unlocked;
    const bool is_ready = array.format() == std::string_view("dense") && array.info().cuda_card < 0;
    return HostMemory(is_ready ? array : array.convert({}, "cpu").reformat("dense"));
  }();
  return nb::cast(std::move(memory));
}

void bind_buffers(nb::module_& module) {
  static const std::array slots = {PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(HostMemory::show)},
                                   PyType_Slot{}};
  const nb::class_<HostMemory> type(module, "HostMemory", nb::type_slots(slots.data()));
}

Array from_dlpack(nb::handle capsule) {
  const bool is_versioned = PyCapsule_IsValid(capsule.ptr(), kCapsuleName<DLManagedTensorVersioned>) != 0;
  return is_versioned ? consume<DLManagedTensorVersioned>(capsule.ptr()) : consume<DLManagedTensor>(capsule.ptr());
}

std::optional<Array> from_default_stream(nb::handle object) {
  const DLPackExchangeAPI* exchange = exchange_of(object);
  // PyTorch refuses such a tensor only in its Python method.
  if (exchange == nullptr || nb::getattr(object, "requires_grad", nb::none()).is(Py_True)) return std::nullopt;
  DLManagedTensorVersioned* managed = nullptr;
  if (exchange->managed_tensor_from_py_object_no_sync(object.ptr(), &managed) != 0) return PyErr_Clear(), std::nullopt;
  std::unique_ptr<void, void (*)(void*)> owner(managed, release_tensor<DLManagedTensorVersioned>);
  const DLDevice device = managed->dl_tensor.device;
  void* stream = nullptr;
  if (device.device_type != kDLCUDA) return std::nullopt;
  if (exchange->current_work_stream(kDLCUDA, device.device_id, &stream) != 0) return PyErr_Clear(), std::nullopt;
  if (stream != nullptr) return std::nullopt;
  return adopt(managed, [&] { std::ignore = owner.release(); });
}

nb::object to_dlpack(const Array& array, bool versioned, bool is_copy) {
  return versioned ? produce<DLManagedTensorVersioned>(array, is_copy) : produce<DLManagedTensor>(array, is_copy);
}

}  // namespace ndg::python
