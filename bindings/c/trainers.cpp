#include "bindings/c/boundary.h"
#include "graph/training/trainer.h"

using namespace ndg::core;

template <>
struct ndg::core::Object<ndg_trainer> {
  static constexpr std::string_view kType = "ndg_trainer";
  mutable Trainer trainer;  // ndg_trainer_shuffle takes a const handle, but notes that an epoch has begun.
};

ndg_status ndg_trainer_create(const ndg_graph* graph, const char* configuration, ndg_trainer** trainer) {
  return produce(trainer, [&] { return Trainer(model_of(graph), configuration != nullptr ? configuration : ""); });
}

ndg_status ndg_trainer_step(ndg_trainer* trainer, const ndg_list* feeds, double* loss) {
  return status_of([&] {
    const double total = object_of(trainer, "trainer").trainer.step(values_of(feeds));
    if (loss != nullptr) *loss = total;
  });
}

ndg_status ndg_trainer_state(const ndg_trainer* trainer, ndg_value** state) {
  return produce(state, [&] { return object_of(trainer, "trainer").trainer.state(); });
}

ndg_status ndg_trainer_share(const ndg_trainer* trainer, const ndg_value* state, const ndg_list* feeds, int64_t draw,
                             double fraction, int32_t is_summed, ndg_value** share) {
  return produce(share, [&] {
    const BatchPart part{draw, fraction, is_summed != 0};
    return object_of(trainer, "trainer").trainer.share(array_of(state), values_of(feeds), part);
  });
}

ndg_status ndg_trainer_apply(ndg_trainer* trainer, const ndg_value* summed_shares, double* loss) {
  return status_of([&] {
    const double total = object_of(trainer, "trainer").trainer.apply(array_of(summed_shares));
    if (loss != nullptr) *loss = total;
  });
}

ndg_status ndg_trainer_end_epoch(ndg_trainer* trainer) {
  return status_of([&] { object_of(trainer, "trainer").trainer.end_epoch(); });
}

ndg_status ndg_trainer_shuffle(const ndg_trainer* trainer, int64_t count, ndg_value** order) {
  return produce(order, [&] { return object_of(trainer, "trainer").trainer.shuffle(count); });
}

ndg_status ndg_trainer_variables(const ndg_trainer* trainer, ndg_list** variables) {
  return produce(variables, [&] { return object_of(trainer, "trainer").trainer.variables(); });
}

ndg_status ndg_trainer_configuration(const ndg_trainer* trainer, ndg_value** json) {
  return produce(json, [&] { return array_of_texts({object_of(trainer, "trainer").trainer.configuration()}, {}); });
}

ndg_status ndg_trainer_graph(const ndg_trainer* trainer, ndg_graph** graph) {
  return produce(graph, [&] {
    const Trainer& source = object_of(trainer, "trainer").trainer;
    return std::make_shared<const Model>(source.snapshot(), source.options());
  });
}

void ndg_trainer_release(ndg_trainer* trainer) { release_handle(trainer); }
