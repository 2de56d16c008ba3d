// choose_token gives each row's next token, as int64 [batch], from the last step of logits [batch, time, vocabulary] or
// from [batch, vocabulary]. It is the likeliest token, unless there is a second input: float64 [batch, SettingCount].
#pragma once

#include "ops/registry.h"

namespace ndg::core::choose_token {

// Uniform is a random number in [0, 1). TopP counts only if the op has the attribute `top_k`, in which 0 keeps all.
enum Setting : uint8_t { Uniform, Temperature, TopP, SettingCount };

void declare(Registry& registry);

}  // namespace ndg::core::choose_token
