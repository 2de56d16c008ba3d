#pragma once

#include <fmt/format.h>

#include <string>
#include <unordered_map>

namespace ndg::core {

class UniqueNames {
 public:
  // Returns false if the name is taken.
  bool claim(const std::string& name) { return next_number_.try_emplace(name, 1).second; }
  void release(const std::string& name) { next_number_.erase(name); }

  // Returns the stem, or else the first of stem_1, stem_2... that is free.
  std::string make(const std::string& stem) {
    std::string name = stem;
    while (!claim(name)) name = fmt::format("{}_{}", stem, next_number_[stem]++);
    return name;
  }

 private:
  std::unordered_map<std::string, int> next_number_;
};

}  // namespace ndg::core
