// The objects of cuDNN's graph API, which are all made alike: attributes are set, and then the whole is finalised.
#pragma once

#include <cudnn.h>

#include <span>
#include <vector>

#include "helpers/cuda/module/owned.h"
#include "libnd4j/array/shape.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {

inline void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail(lacks_memory ? Status::OutOfMemory : Status::DeviceError, "cuDNN: {}", cudnnGetErrorString(status));
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Kind = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) { check(cudnnBackendCreateDescriptor(type, handle_.out())); }

  operator cudnnBackendDescriptor_t() const { return handle_; }

  template <typename T>
  Descriptor& set_list(Name name, Kind kind, const T& list) {
    check(cudnnBackendSetAttribute(handle_, name, kind, std::ssize(list), static_cast<const void*>(list.data())));
    return *this;
  }
  template <typename T>
  Descriptor& set(Name name, Kind kind, T value) {
    return set_list(name, kind, std::array{value});
  }
  Descriptor& set(Name name, int64_t number) { return set(name, CUDNN_TYPE_INT64, number); }
  Descriptor& set(Name name, const Shape& numbers) { return set_list(name, CUDNN_TYPE_INT64, numbers); }
  Descriptor& set(Name name, const Descriptor& other) {
    return set<cudnnBackendDescriptor_t>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other);
  }

  // False if cuDNN does not support what it describes.
  bool finalize() const { return cudnnBackendFinalize(handle_) == CUDNN_STATUS_SUCCESS; }

  // Fills some of `list`, and gives that part. Descriptors must have been made already.
  template <typename T>
  std::span<T> get(Name name, Kind kind, std::span<T> list) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(handle_, name, kind, std::ssize(list), &count, static_cast<void*>(list.data())));
    return list.first(std::min<size_t>(count, list.size()));
  }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

// Returns up to `count` configurations of engines, with the best first. A graph that cuDNN has refused is null.
inline std::vector<Descriptor> suggest_engines(const Descriptor* graph, cudnnBackendHeurMode_t mode, size_t count) {
  std::vector<Descriptor> found;
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  if (graph == nullptr || !heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *graph)
                               .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                               .finalize()) {
    return found;
  }
  std::vector<cudnnBackendDescriptor_t> handles(count);
  for (cudnnBackendDescriptor_t& handle : handles) handle = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  const auto filled =
      heuristic.get<cudnnBackendDescriptor_t>(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
  found.erase(found.begin() + std::ssize(filled), found.end());
  return found;
}

}  // namespace ndg::core::helpers::cuda
