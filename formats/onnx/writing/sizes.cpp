#include "formats/onnx/writing/sizes.h"

namespace ndg::core::onnx {

Dim SizeWriter::size_of_axis(const Name& value, int64_t axis, int64_t example) {
  symbols_.emplace_back([=, this] { return net_.add("Shape", {value}, {{"start", axis}, {"end", axis + 1}}); });
  return trace_.new_symbol(example);
}

Dim SizeWriter::element_of(const Name& value, int64_t index, int64_t example) {
  symbols_.emplace_back([=, this] {
    const Name flat = net_.add("Reshape", {net_.cast(value, DType::Int64), net_.integers({-1})});
    return net_.add("Gather", {flat, net_.integers({index})});
  });
  return trace_.new_symbol(example);
}

Name SizeWriter::write(const Dim& size) {
  using enum SizeTrace::Operation;
  if (size.is_fixed()) return net_.integers({size.current()});
  const auto [operation, left, right] = SizeTrace::definition_of(size);
  if (operation == Symbol) return symbols_[left.current()]();
  const Name a = write(left);
  const Name b = write(right);
  // ONNX's division rounds toward zero, and ours down.
  if (operation == Divide) return net_.add("Div", {net_.add("Sub", {a, net_.add("Mod", {a, b})}), b});
  return net_.add(operation == Add        ? "Add"
                  : operation == Subtract ? "Sub"
                  : operation == Multiply ? "Mul"
                  : operation == Max      ? "Max"
                                          : "Min",
                  {a, b});
}

Name SizeWriter::vector(const Dims& sizes) {
  if (are_fixed(sizes)) return net_.integers(to_shape(sizes));
  Names parts;
  for (const Dim& size : sizes) parts.push_back(write(size));
  return parts.size() == 1 ? parts.front() : net_.add("Concat", parts, {{"axis", 0}});
}

Name SizeWriter::scalar(const Dim& size) {
  return size.is_fixed() ? net_.scalar(size.current(), DType::Int64) : net_.add("Squeeze", {write(size)});
}

Name SizeWriter::reshape(const Name& x, const Dims& shape) {
  return net_.add("Reshape", {x, vector(shape)}, {{"allowzero", 1}});
}

Name SizeWriter::count_to(const Dim& count) { return net_.add("Range", {scalar(0), scalar(count), scalar(1)}); }

}  // namespace ndg::core::onnx
