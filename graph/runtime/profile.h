#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "libnd4j/memory/transfers.h"

namespace ndg::core {

// A profile tells what one run did, and how long each step took.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    std::string node;
    std::string op;
    std::string kernel;
    Types results;
    Clock::duration start;
    Clock::duration duration;
  };

  // This is a node of the graph as it was run, with the names of its values.
  struct Outline {
    std::string name;
    std::string op;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  explicit Profile(Device device) : device_(device) {}

  // Work on a GPU is waited for, so that it counts toward its own event.
  Clock::time_point now() const;
  void record(const Node& node, std::string_view kernel, Types results, Clock::time_point start);
  void record(const Transfer& transfer);
  // A value with no name is given a number.
  void outline(const Graph& graph, const Node& node);

  std::vector<Event> events;
  std::vector<Outline> nodes;

 private:
  Device device_;
  Clock::time_point origin_ = Clock::now();
  std::vector<const Graph*> graphs_;
};

}  // namespace ndg::core
