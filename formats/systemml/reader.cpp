#include "formats/systemml/reader.h"

#include "formats/systemml/operations.h"
#include "formats/systemml/scalars.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

bool is_of_2017(const Instruction& instruction) {
  return std::ranges::any_of(instruction.fields,
                             [](const Field& each) { return each.value_type == "DOUBLE" || each.value_type == "INT"; });
}

std::optional<int64_t> size_stated_by(const Field& field) {
  const std::optional<int64_t> size = parse_integer(field.text);
  if (!size) fail(Status::BadFile, "expected a size, got {}", excerpt(field.text));
  return *size >= 0 ? size : std::nullopt;
}

// This handles the instructions that name, read and write variables. The rest are operations.
class Reader {
 public:
  explicit Reader(bool is_early) : is_early_(is_early) {}

  void add(const Instruction& instruction) {
    using Handler = void (Reader::*)();
    static const std::map<std::string_view, Handler>* const handlers = new std::map<std::string_view, Handler>{
        {"createvar", &Reader::create}, {"rmvar", &Reader::remove},     {"cpvar", &Reader::copy},
        {"mvvar", &Reader::move},       {"assignvar", &Reader::assign}, {"rblk", &Reader::assign},
        {"csvrblk", &Reader::assign},   {"chkpoint", &Reader::assign},  {"read", &Reader::read},
        {"write", &Reader::write},      {"sinit", &Reader::initialize}, {"list", &Reader::pass_over}};
    fields_ = instruction.fields;
    builder_.node_name = fmt::format("line {}", instruction.line);
    if (const auto found = handlers->find(instruction.opcode); found != handlers->end())
      return (this->*found->second)();
    if (instruction.exec_type != "CP" && instruction.exec_type != "GPU")
      fail(Status::Unsupported, "expected a CP or GPU instruction, got {}; compile the script with -exec singlenode",
           instruction.exec_type);
    add_operation(instruction, is_early_, builder_, variables_);
  }

  LoadedGraph finish() {
    variables_.finish();
    builder_.graph.needs_files = !files_.empty();
    return {std::move(builder_.graph), std::move(files_)};
  }

 private:
  const Field& field(size_t index) const {
    if (index >= fields_.size())
      fail(Status::BadFile, "expected at least {} fields, got {}", index + 1, fields_.size());
    return fields_[index];
  }
  const std::string& text(size_t index) const { return field(index).text; }

  std::string literal_text(size_t index) {
    const NDArray* literal = variables_.known(variables_.value_of(field(index)));
    if (literal == nullptr)
      fail(Status::Unsupported, "expected a literal file name or format, got the variable {}", excerpt(text(index)));
    return text_of(ArrayAccess::read(*literal));
  }

  // The options of CSV follow the sizes, of which 2017 has one more, and the kind of update.
  void create() {
    if (text(2) != "false") return;
    if (text(3) != "MATRIX") fail(Status::Unsupported, "expected a MATRIX, got {}", excerpt(text(3)));
    MatrixFile file{text(1), matrix_format_named(text(4)), false, size_stated_by(field(5)), size_stated_by(field(6))};
    size_t next = 7;
    while (next < fields_.size() && text(next) != "true" && text(next) != "false") ++next;
    if (file.format == MatrixFormat::Csv && next < fields_.size()) {
      file.has_header = text(next) == "true";
      file.separator = text(next + 1);
      if (text(next + 2) == "true") file.fill = next + 3 < fields_.size() ? parse_number(text(next + 3)) : 0;
      for (const Field& listed : fields_.subspan(std::min(next + 4, fields_.size()))) {
        for (const std::string_view missing : split(listed.text, ".")) file.missing.emplace_back(missing);
      }
      std::erase(file.missing, "");
    }
    variables_.declare_read(text(0), file, DType::Float64);
  }

  void remove() {
    for (const Field& name : fields_) variables_.remove(name.text);
  }

  void copy() { variables_.set(text(1), variables_.at(text(0))); }

  void move() {
    if (fields_.size() > 2)
      variables_.write(variables_.at(text(0)), {text(1), matrix_format_named(text(2))});
    else
      copy();
    if (text(0) != text(1)) variables_.remove(text(0));
  }

  void assign() { variables_.set(text(1), variables_.value_of(field(0))); }

  void read() {
    variables_.declare_read(text(0), {.path = literal_text(1), .is_scalar = true}, dtype_named(field(0).value_type));
  }

  void write() {
    MatrixFile file{literal_text(1),
                    field(0).data_type == "SCALAR" ? MatrixFormat::Ijv : matrix_format_named(literal_text(2))};
    if (file.format == MatrixFormat::Csv && fields_.size() > 5 && !field(3).is_typed()) {
      file.has_header = text(3) == "true";
      file.separator = text(4);
      file.omits_zeros = text(5) == "true";
    }
    variables_.write(variables_.value_of(field(0)), file);
  }

  // One block size or two stand between the shape and the values.
  void initialize() {
    const Shape shape = {size_stated_by(field(0)).value_or(-1), size_stated_by(field(1)).value_or(-1)};
    check_shape(to_dims(shape));
    const std::string& name = text(std::max<size_t>(fields_.size() - 1, 2));
    std::vector<Scalar> values;
    for (const Field& listed : fields_.subspan(2, fields_.size() - 3)) {
      for (const std::string_view word : words_of(listed.text)) {
        const std::optional<double> value = parse_number(word);
        if (!value) fail(Status::BadFile, "expected a number, got {}", excerpt(word));
        values.emplace_back(*value);
      }
    }
    const int64_t blocks = is_early_ ? 2 : 1;
    if (std::ssize(values) != element_count(shape) + blocks)
      fail(Status::BadFile, "expected {} values, got {}", element_count(shape), std::ssize(values) - blocks);
    variables_.set(
        name, variables_.constant(array_of_scalars({values.begin() + blocks, values.end()}, DType::Float64, shape)));
  }

  // A list names again the texts that a CSV file has for NaN. Any use of it fails, as it has no value.
  void pass_over() { variables_.remove(text(std::max<size_t>(fields_.size(), 1) - 1)); }

  bool is_early_;
  RegionBuilder builder_;
  Files files_;
  Variables variables_{builder_, files_};
  std::span<const Field> fields_;
};

}  // namespace

LoadedGraph read_plan(std::string_view text) {
  const std::vector<Instruction> instructions = read_instructions(text);
  Reader reader(std::ranges::any_of(instructions, is_of_2017));
  for (const Instruction& instruction : instructions) {
    with_context([&] { return fmt::format("line {}: {}", instruction.line, excerpt(instruction.opcode)); },
                 [&] { reader.add(instruction); });
  }
  return reader.finish();
}

}  // namespace ndg::core::systemml
