#include "formats/dl4j/settings.h"

#include "libnd4j/array/scalar.h"
#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

constexpr size_t kMaxDepth = 64;
// An ordered object compares each new key with all those before it. This allows one of 32,768 keys, or two of 23,000.
constexpr int64_t kMaxComparisons = (int64_t{1} << 29) + (1 << 24);

// Checks the limits without building anything.
class LimitChecker : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(size_t count) override { return start_object(count); }
  bool end_array() override { return end_object(); }

  bool start_object(size_t /*count*/) override {
    keys_.push_back(0);
    require(keys_.size() <= kMaxDepth, "it nests more than {} deep", kMaxDepth);
    return true;
  }
  bool key(string_t& /*name*/) override {
    comparisons_ += keys_.back()++;
    require(comparisons_ <= kMaxComparisons, "its objects have too many keys");
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    fail(Status::BadFile, "expected JSON in UTF-8: {:.200}",
         Json(error.what()).dump(-1, ' ', true, Json::error_handler_t::replace));
  }

 private:
  std::vector<int64_t> keys_;
  int64_t comparisons_ = 0;
};

std::string own_kind(const std::string& class_name) {
  const bool is_own = class_name.starts_with("org.deeplearning4j.") || class_name.starts_with("org.nd4j.");
  return is_own ? lower_case(class_name.substr(class_name.rfind('.') + 1)) : "";
}

int64_t as_integer(const Json& value, const std::string& key) {
  require(value.is_number() && Scalar(value.get<double>()).fits(DType::Int32),
          "{}: expected a whole number below 2^31, got {}", key, excerpt(value));
  return value.get<int64_t>();
}

}  // namespace

Json parse_configuration(std::string_view text) {
  LimitChecker checker;
  Json::sax_parse(text, &checker);
  return Json::parse(text);
}

DType declared_dtype(Json& configuration) {
  const std::string name = Settings(configuration).text("dataType", "FLOAT");
  const std::optional<DType> dtype = find_dtype(&DTypeInfo::nd4j_name, name);
  require(dtype && is_floating(*dtype), "dataType: expected a floating type, got {:?}", name);
  return *dtype;
}

Settings::Settings(Json& object) : object_(&object) {
  if (!object.is_object()) fail(Status::InvalidArgument, "expected an object, got {}", excerpt(object));
}

Settings Settings::of_class(Json& object) {
  Settings settings(object);
  if (object.size() == 1 && object.front().is_object()) {
    settings.object_ = &object.front();
    settings.class_name_ = object.begin().key();
    settings.kind_ = lower_case(settings.class_name_);
  } else {
    settings.class_name_ = settings.text("@class");
    settings.kind_ = own_kind(settings.class_name_);
  }
  return settings;
}

bool Settings::has(const std::string& key) const {
  const auto found = object_->find(key);
  return found != object_->end() && !found->is_null() && *found != "NaN";
}

Json& Settings::at(const std::string& key) const {
  require(has(key), "{} is missing", key);
  return object_->at(key);
}

Json& Settings::list(const std::string& key) const {
  if (!at(key).is_array()) fail(Status::InvalidArgument, "{}: expected a list, got {}", key, excerpt(at(key)));
  return at(key);
}

Settings Settings::object(const std::string& key) const {
  Json& value = at(key);
  return within(key, [&] { return Settings(value); });
}

Settings Settings::instance(const std::string& key) const {
  Json& value = at(key);
  return within(key, [&] { return of_class(value); });
}

double Settings::number(const std::string& key, std::optional<double> otherwise) const {
  if (otherwise && !has(key)) return *otherwise;
  require(at(key).is_number(), "{}: expected a number, got {}", key, excerpt(at(key)));
  return at(key);
}

int64_t Settings::integer(const std::string& key, std::optional<int64_t> otherwise) const {
  return otherwise && !has(key) ? *otherwise : as_integer(at(key), key);
}

int64_t Settings::size(const std::string& key) const {
  require(integer(key) > 0, "{}: expected 1 or more, got {}", key, integer(key));
  return integer(key);
}

bool Settings::flag(const std::string& key, bool otherwise) const {
  if (!has(key)) return otherwise;
  require(at(key).is_boolean(), "{}: expected true or false, got {}", key, excerpt(at(key)));
  return at(key);
}

std::string Settings::text(const std::string& key, std::optional<std::string> otherwise) const {
  if (otherwise && !has(key)) return *otherwise;
  require(at(key).is_string(), "{}: expected text, got {}", key, excerpt(at(key)));
  return at(key);
}

std::vector<std::string> Settings::names(const std::string& key) const {
  return has(key) ? Fields(*object_, Origin::File).names(key) : std::vector<std::string>();
}

Axes Settings::integers(const std::string& key) const {
  Axes values;
  if (!has(key)) return values;
  for (const Json& each : at(key)) values.push_back(as_integer(each, key));
  return values;
}

Axes Settings::sizes(const std::string& key, size_t count, int64_t least, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(key)) return Axes(count, *otherwise);
  Axes values = integers(key);
  if (at(key).is_number()) values.assign(count, integer(key));
  values.resize(std::min(values.size(), count));
  require(values.size() == count && std::ranges::min(values) >= least, "{}: expected {} numbers of {} or more, got {}",
          key, count, least, excerpt(at(key)));
  return values;
}

// A class that has several of these keys goes by the first.
bool Settings::channels_last() const {
  for (const char* key :
       {"rnnDataFormat", "dataFormat", "outputFormat", "format", "cnn2dDataFormat", "cnn2DFormat", "rnndataFormat"}) {
    if (!has(key)) continue;
    const std::string format = text(key);
    require(is_among(format, {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}), "{}: expected a data format, got {}",
            key, excerpt(at(key)));
    return format.ends_with('C');
  }
  return false;
}

}  // namespace ndg::core::dl4j
