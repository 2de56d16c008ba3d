// Tree traversal with a thread for each row and tree. A second kernel combines the leaves in the trees' order, as the
// CPU does. The two structs are those of helpers/trees.h.

template <typename T>
struct TreeNode {
  T threshold;
  I32 first_child;
  U32 feature : 31;
  U32 nan_goes_first : 1;
  I32 first_weight;
};

template <typename T>
struct LeafWeight {
  T weight;
  U32 target : 31;
  U32 is_last : 1;
};

// A warp's threads walk one tree, so they share its first nodes.
template <typename T>
struct FindLeaves {
  const T* rows;
  const TreeNode<T>* nodes;
  const I32* roots;
  I32* first_weights;
  I64 row_count, features, trees;

  __device__ void run() const {
    EACH_ITEM(I64, i, trees * row_count) {
      const T* row = rows + i % row_count * features;
      I32 at = roots[i / row_count];
      TreeNode<T> node = nodes[at];
      while (node.first_child != at) {
        const T x = row[node.feature];
        at = node.first_child + (x <= node.threshold || (x != x && node.nan_goes_first) ? 0 : 1);
        node = nodes[at];
      }
      first_weights[i] = node.first_weight;
    }
  }
};

template <typename T>
struct CombineLeaves {
  const I32* first_weights;
  const LeafWeight<T>* weights;
  T* totals;
  I64 row_count, trees, targets, takes_min, takes_max;

  __device__ void run() const {
    EACH_ITEM(I64, row, row_count) {
      for (I64 tree = 0; tree < trees; ++tree) {
        for (const LeafWeight<T>* each = weights + first_weights[tree * row_count + row];; ++each) {
          T& total = totals[row * targets + each->target];
          const T weight = each->weight;
          total = takes_min != 0 ? minimum(total, weight) : takes_max != 0 ? maximum(total, weight) : total + weight;
          if (each->is_last) break;
        }
      }
    }
  }
};
