// Lists of arrays, which ND4J and TensorFlow call TensorArrays. An op that writes gives a new list.
#include <numeric>

#include "helpers/sparse/array_math.h"
#include "ir/array_list.h"
#include "loops/loops.h"
#include "ops/families.h"
#include "ops/nd4j/binding.h"

namespace ndg::core {
namespace {

// For ND4J, a lone -1 means all the entries.
Axes indices_of(const Value& indices, int64_t all) {
  Axes list;
  if (indices.is_present())
    std::ranges::transform(scalars_of(indices.dense()), std::back_inserter(list), &Scalar::to_int64);
  if (indices.is_present() && list != Axes{-1}) return list;
  list.resize(all);
  std::iota(list.begin(), list.end(), 0);
  return list;
}

int64_t count_slices(const NDArray& x) {
  require(x.rank() > 0 && x.shape()[0] <= ArrayList::kMaxLength,
          "input 'x': expected a first size of at most {}, got {}", ArrayList::kMaxLength, type_of(x));
  return x.shape()[0];
}

Value create(const Values& /*x*/, const Call& call, Device /*device*/) {
  ArrayList list;
  list.grow_to(call.integer("size"));
  list.dtype = call.dtype("dtype");
  return list;
}

Value write(const Values& x, const Call& call, Device /*device*/) {
  ArrayList list = x[0].list();
  list.set(call.integer("index"), x[1].dense());
  return list;
}

Value scatter(ArrayList list, const Value& positions, const NDArray& x) {
  const Axes indices = indices_of(positions, count_slices(x));
  require(std::ssize(indices) == x.shape()[0], "input 'indices': expected {}, got {}", x.shape()[0], indices.size());
  for (int64_t slice = 0; const int64_t index : indices) list.set(index, x[slice++]);
  const Shape shape = x.shape();
  list.entry_shape.assign(shape.begin() + 1, shape.end());
  return list;
}

Value split(const Values& x, const Call& /*call*/, Device /*device*/) {
  ArrayList list = x[0].list();
  const NDArray& whole = x[1].dense();
  const int64_t total = count_slices(whole);
  int64_t start = 0;
  for (int64_t index = 0; const Scalar& each : scalars_of(x[2].dense())) {
    const int64_t length = each.to_int64();
    require(length >= 0 && length <= total - start, "input 'lengths': they add up to more than {}, or one is negative",
            total);
    list.set(index++, helpers::sparse::part_of(whole, std::exchange(start, start + length), length));
  }
  require(start == total, "input 'lengths': expected a total of {}, got {}", total, start);
  return list;
}

Value unite(const Values& x, const Call& /*call*/, Device /*device*/) {
  if (x.size() == 1) return x[0];
  ArrayList list = x[0].list();
  for (const Value& other : std::span(x.data() + 1, x.size() - 1)) {
    list.grow_to(other.list().size());
    for (int64_t index = 0; index < other.list().size(); ++index) {
      if (const NDArray* entry = other.list().find(index)) list.set(index, *entry);
    }
  }
  return list;
}

// Joins the entries along their own first axis if `joins`, and otherwise stacks them along a new one.
NDArray collect(const ArrayList& list, const Axes& indices, bool joins, Device device) {
  const auto as_rows = [&](Shape shape) {
    if (!joins || shape.empty()) shape.insert(shape.begin(), 1);
    return shape;
  };
  const DType dtype = indices.empty() ? list.dtype : list.at(indices[0]).dtype();
  Shape shape = as_rows(indices.empty() ? list.entry_shape : list.at(indices[0]).shape());
  shape[0] = 0;
  for (const int64_t index : indices) {
    const NDArray& entry = list.at(index);
    const Shape own = as_rows(entry.shape());
    require(entry.dtype() == dtype && std::equal(own.begin() + 1, own.end(), shape.begin() + 1, shape.end()),
            "entry {} is {}, and entry {} is {}", index, type_of(entry), indices[0], type_of(list.at(indices[0])));
    shape[0] += own[0];
  }
  if (dtype == DType::Utf8) device = Device::cpu();
  NDArray result(dtype, shape, device);
  const ArrayAccess target = ArrayAccess::write(result, device);
  for (int64_t start = 0; const int64_t index : indices) {
    const int64_t rows = as_rows(list.at(index).shape())[0];
    copy(device, ArrayAccess::read(list.at(index), device), target.slice(0, std::exchange(start, start + rows), rows));
  }
  return result;
}

Value gather(const Values& x, const Call& call, Device device) {
  const ArrayList& list = x[0].list();
  return collect(list, indices_of(call.has_input(1) ? x[1] : Value(), list.size()), false, device);
}

// ND4J's files give the shape of an entry too, which the entries themselves show.
void drop_entry_shape(Nd4jCall& call) { call.inputs.resize(std::min<size_t>(call.inputs.size(), 1)); }

}  // namespace

void declare_nd4j_lists(Registry& registry) {
  const InputSpec list("list", TypeSet::List);
  const InputSpec array("x", TypeSet::Any);
  const InputSpec indices("indices", TypeSet::Integer);
  const AttributeSpec index = attr::integer("index").iarg(0).or_input(1);

  registry.declare("create_list", "A list of some unset entries. It grows as it is written.")
      .also({"TensorArrayCreateV3", "TensorArrayV3", "tensorarraycreatev3", "tensorarrayv3"})
      .attributes({attr::integer("size", 0).iarg(0).or_input(0), attr::dtype("dtype", DType::Float32).darg(0)})
      .irregular_nd4j(drop_entry_shape)
      .on_lists({create});
  registry.declare("write_list", "The list, with x at an index.")
      .also({"TensorArrayWriteV3", "tensorarraywritev3"})
      .inputs({list, array})
      .attributes({index})
      .on_lists({write});
  registry
      .declare("scatter_list",
               "The list, with each slice along the first axis of x at its index. A lone -1 is 0, 1, and so on.")
      .also({"TensorArrayScatterV3", "tensorarrayscatterv3"})
      .inputs({list, indices, array})
      .on_lists({[](const Values& x, const Call&, Device) { return scatter(x[0].list(), x[1], x[2].dense()); }});
  registry.declare("unstack_list", "A list of the slices along the first axis of x.")
      .inputs({array})
      .on_lists({[](const Values& x, const Call&, Device) { return scatter({}, {}, x[0].dense()); }});
  registry.declare("split_list", "The list, with pieces of some lengths along the first axis of x at 0, 1, and so on.")
      .also({"TensorArraySplitV3", "tensorarraysplitv3"})
      .inputs({list, array, {"lengths", TypeSet::Integer}})
      .on_lists({split});
  registry.declare("clone_list", "A list of the entries of some lists. Where several have one, the last prevails.")
      .also({"TensorArrayIdentityV3", "tensorarrayidentityv3"})
      .inputs({variadic("lists", TypeSet::List)})
      .on_lists({unite});
  registry.declare("delete_list", "An empty list, in the place of one that is no longer needed.")
      .inputs({optional("list", TypeSet::List)})
      .on_lists({[](const Values&, const Call&, Device) { return Value(ArrayList()); }});

  registry.declare("read_list", "The entry at an index.")
      .also({"TensorArrayReadV3", "tensorarrayreadv3"})
      .inputs({list})
      .attributes({index})
      .on_lists({[](const Values& x, const Call& call, Device) { return x[0].list().at(call.integer("index")); }});
  registry.declare("size_list", "The length of the list, as int32.")
      .also({"TensorArraySizeV3", "tensorarraysizev3"})
      .inputs({list})
      .on_lists({[](const Values& x, const Call&, Device) {
        return array_of_scalars({x[0].list().size()}, DType::Int32, {});
      }});
  registry
      .declare("gather_list", "The entries at some indices, stacked. With no indices, or a lone -1, it is all of them.")
      .also({"TensorArrayGatherV3", "tensorarraygatherv3"})
      .inputs({list, optional("indices", TypeSet::Integer)})
      .on_lists({gather});
  registry.declare("pick_list", "gather_list, with the indices as an input or as index_list.")
      .inputs({list, optional("indices", TypeSet::Integer)})
      .attributes({attr::integers("index_list").iargs().optional()})
      .on_lists({[](const Values& x, const Call& call, Device device) {
        return call.has("index_list") ? collect(x[0].list(), call.integers("index_list"), false, device)
                                      : gather(x, call, device);
      }});
  registry.declare("stack_list", "All the entries, joined along their first axis.")
      .also({"TensorArrayConcatV3", "tensorarrayconcatv3"})
      .inputs({list})
      .on_lists({[](const Values& x, const Call&, Device device) {
        return collect(x[0].list(), indices_of({}, x[0].list().size()), true, device);
      }});
}

}  // namespace ndg::core
