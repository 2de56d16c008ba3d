// Brings what cuDNN's attention leaves to the form that our own kernel gives. The result is of a half type, and each
// column of the statistics is dense.

struct FinishRows {
  U16* result;
  I64 batch_step, head_step, row_step;
  F32* statistics;
  I64 rows, heads, queries, features, zeroes_nan, has_rests;

  __device__ void run() const {
    EACH_ITEM(I64, row, rows) {
      if (has_rests != 0) statistics[rows + row] = 0;
      if (zeroes_nan == 0 || fabsf(statistics[row]) < -minus_infinity()) continue;
      statistics[row] = -minus_infinity();
      const I64 matrix = row / queries;
      U16* first = result + matrix / heads * batch_step + matrix % heads * head_step + row % queries * row_step;
      for (int feature = 0; feature < features; ++feature) first[feature] = 0;
    }
  }
};
