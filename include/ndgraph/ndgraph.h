/* ndgraph's C interface. It is C99, and only ever grows: functions at its end, and members at a struct's.
 *
 * Errors:    a function that returns a status has written its results only if that is NDG_OK. Otherwise
 *            ndg_last_error() says what went wrong. No function aborts, prints or throws.
 * Ownership: a handle that comes through an out parameter is the caller's to release. Handles keep alive whatever they
 *            need, so they may be released in any order. A handle is not an address: one that is NULL, released or of
 *            another type gives NDG_INVALID_ARGUMENT, and releasing it does nothing. Do not release one that another
 *            thread is using.
 * Threads:   any number may use one graph, or read one value, at once. A list, a builder, an op being declared,
 *            or a call that is being changed, is for one thread at a time. Threads that use one trainer, session or
 *            generation take turns.
 * Structs:   each starts with its size. Zero it, and set `size` to its sizeof.
 * Text:      every string is UTF-8, and so is a path on Windows.
 * Devices:   "cpu", "cuda" or "cuda:N". CUDA work is queued on the legacy default stream, or on that of
 *            ndg_stream_enter, and is waited for when the host reads a result. */
#ifndef NDGRAPH_NDGRAPH_H
#define NDGRAPH_NDGRAPH_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define NDG_VISIBLE __attribute__((visibility("default")))
#else
#define NDG_VISIBLE __declspec(dllexport)
#endif
#if !defined(_WIN32) || defined(NDG_BUILDING_LIBRARY)
#define NDG_API NDG_VISIBLE
#else
#define NDG_API
#endif
#define NDG_ABI_VERSION 1
#define NDG_MAX_RANK 32

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t ndg_status;
enum {
  NDG_OK = 0,
  NDG_INVALID_ARGUMENT = 1,
  NDG_BAD_FILE = 2,
  NDG_UNSUPPORTED = 3,
  NDG_OUT_OF_MEMORY = 4,
  NDG_DEVICE_ERROR = 5,
  NDG_INTERNAL_ERROR = 6,
  NDG_CALLBACK_FAILED = 7,
  NDG_INTERRUPTED = 8
};

/* The numbers below 64 are the same as ND4J's. */
typedef int32_t ndg_dtype;
enum {
  NDG_BOOL = 1,
  NDG_FLOAT16 = 3,
  NDG_FLOAT32 = 5,
  NDG_FLOAT64 = 6,
  NDG_INT8 = 7,
  NDG_INT16 = 8,
  NDG_INT32 = 9,
  NDG_INT64 = 10,
  NDG_UINT8 = 11,
  NDG_UINT16 = 12,
  NDG_UINT32 = 13,
  NDG_UINT64 = 14,
  NDG_BFLOAT16 = 17,
  NDG_UTF8 = 50,
  /* The rest only store values, one to a byte, as in ml_dtypes. Ops cast and move them, but do not compute in them. */
  NDG_FLOAT8_E4M3FN = 64,
  NDG_FLOAT8_E4M3FNUZ = 65,
  NDG_FLOAT8_E5M2 = 66,
  NDG_FLOAT8_E5M2FNUZ = 67,
  NDG_FLOAT8_E8M0FNU = 68,
  NDG_FLOAT6_E2M3FN = 69,
  NDG_FLOAT6_E3M2FN = 70,
  NDG_FLOAT4_E2M1FN = 71,
  NDG_INT4 = 72,
  NDG_UINT4 = 73,
  NDG_INT2 = 74,
  NDG_UINT2 = 75
};

typedef struct ndg_value ndg_value; /* A value is an array, a sparse matrix, or a container of arrays. */
typedef struct ndg_list ndg_list;   /* A list holds values in order, each with a name that may be empty. */
typedef struct ndg_call ndg_call;   /* A call holds an op and its arguments. */
typedef struct ndg_graph ndg_graph;
typedef struct ndg_builder ndg_builder;
typedef struct ndg_trainer ndg_trainer;

/* ---- The library ---- */

NDG_API const char* ndg_version(void);
/* Returns the NDG_ABI_VERSION that the library was built with. A version offers all that earlier ones did. */
NDG_API int32_t ndg_abi_version(void);
/* Returns the message of this thread's latest failure. The text lasts until the thread's next failure. */
NDG_API const char* ndg_last_error(void);
/* Returns NumPy's name for a dtype, or NULL for an unknown number. */
NDG_API const char* ndg_dtype_name(ndg_dtype dtype);

/* Restarts the process's random stream. `generator` is "philox", which NULL also means, or "nd4j". */
NDG_API ndg_status ndg_seed(uint64_t seed, const char* generator);
/* Sets the number of CPU threads for ops, and for graphs that name none. 0 restores the default. */
NDG_API ndg_status ndg_set_threads(int32_t threads);
NDG_API int32_t ndg_threads(void);
/* Waits for all queued CUDA work, and reports any error that it met. */
NDG_API ndg_status ndg_synchronize(void);
/* Makes a cudaStream_t wait for the work that is queued on a device so far. */
NDG_API ndg_status ndg_order_before(const char* device, void* stream);

/* ---- Arrays ---- */

typedef struct ndg_array_info {
  size_t size;
  ndg_dtype dtype;
  int32_t cuda_card; /* This is the index of the GPU, or -1 for the CPU. */
  int32_t read_only;
  int32_t rank;
  int64_t shape[NDG_MAX_RANK];
  int64_t strides[NDG_MAX_RANK]; /* Strides count elements, and may be zero or negative. */
} ndg_array_info;

/* Copies host elements in C order. For NDG_UTF8 see ndg_array_create_text. */
NDG_API ndg_status ndg_array_create(ndg_dtype dtype, int32_t rank, const int64_t* shape, const void* elements,
                                    ndg_value** array);
/* Copies one string, of the given length in bytes, for each element in C order. */
NDG_API ndg_status ndg_array_create_text(int32_t rank, const int64_t* shape, const char* const* strings,
                                         const size_t* lengths, ndg_value** array);
/* Uses the caller's memory with no copy. `first` is the address of the first element. Unless it is NULL,
 * release(context) is called exactly once, from any thread, when the memory is no longer needed; on failure that is
 * before this returns. */
NDG_API ndg_status ndg_array_borrow(const ndg_array_info* info, void* first, void (*release)(void*), void* context,
                                    ndg_value** array);

NDG_API ndg_status ndg_array_describe(const ndg_value* array, ndg_array_info* info);
/* Gives a value that shares the array's elements if they have this dtype and device, and else a copy. A dtype of 0 or a
 * NULL device keeps the array's own. */
NDG_API ndg_status ndg_array_convert(const ndg_value* array, ndg_dtype dtype, const char* device,
                                     ndg_value** converted);
/* Copies the elements to the host, in C order. `bytes` must be their exact size. */
NDG_API ndg_status ndg_array_read(const ndg_value* array, void* elements, size_t bytes);
/* Gives the string at an index in C order. The string lasts as long as the array. */
NDG_API ndg_status ndg_array_text(const ndg_value* array, int64_t index, const char** string, size_t* length);
/* Gives the address of the first element on the array's device, with no copy. The address lasts as long as the
 * array. */
NDG_API ndg_status ndg_array_share(const ndg_value* array, void** first);

/* Gives another handle to the same value. */
NDG_API ndg_status ndg_value_retain(const ndg_value* value, ndg_value** another);
NDG_API void ndg_value_release(ndg_value* value);

/* ---- Lists, and NumPy's files ---- */

NDG_API ndg_status ndg_list_create(ndg_list** list);
NDG_API ndg_status ndg_list_append(ndg_list* list, const char* name, const ndg_value* value);
NDG_API size_t ndg_list_size(const ndg_list* list);
/* The name lasts until the list is changed or released. */
NDG_API ndg_status ndg_list_get(const ndg_list* list, size_t index, const char** name, ndg_value** value);
NDG_API void ndg_list_release(ndg_list* list);

/* A file is replaced only once the new one is whole. */
NDG_API ndg_status ndg_npy_load(const char* path, ndg_value** array);
NDG_API ndg_status ndg_npy_save(const char* path, const ndg_value* array);
NDG_API ndg_status ndg_npz_load(const char* path, ndg_list** arrays);
NDG_API ndg_status ndg_npz_save(const char* path, const ndg_list* arrays);

/* ---- Ops ---- */

/* Gives a JSON list of the declaration of every op so far. The text lasts as long as the process. */
NDG_API ndg_status ndg_ops_describe(const char** json);
/* Gives one string, the JSON object that describes an op. `op` is a name or an alias. */
NDG_API ndg_status ndg_op_describe(const char* op, ndg_value** json);
/* Runs the registry suite on an op, and restarts the random stream. The report has a string for each check, under its
 * name: "passed", or "skipped: " or "failed: " and the reasons. A NULL device is the CPU. */
NDG_API ndg_status ndg_op_check(const char* op, const char* device, ndg_list** report);

NDG_API ndg_status ndg_call_create(const char* op, ndg_call** call);
/* NULL stands for an optional input that is left out. */
NDG_API ndg_status ndg_call_add_input(ndg_call* call, const ndg_value* input);
/* Results go into these arrays, if any are given. They may have any strides, and may overlap the inputs. */
NDG_API ndg_status ndg_call_add_output(ndg_call* call, const ndg_value* output);
/* These set attributes by name. A flag is an integer, and a dtype is its number or its name. */
NDG_API ndg_status ndg_call_set_integer(ndg_call* call, const char* name, int64_t value);
NDG_API ndg_status ndg_call_set_number(ndg_call* call, const char* name, double value);
NDG_API ndg_status ndg_call_set_integers(ndg_call* call, const char* name, const int64_t* values, size_t count);
NDG_API ndg_status ndg_call_set_text(ndg_call* call, const char* name, const char* value);
NDG_API ndg_status ndg_call_set_numbers(ndg_call* call, const char* name, const double* values, size_t count);
/* Sets attributes by position, as ND4J gives them. The inputs are then in ND4J's order too. */
NDG_API ndg_status ndg_call_set_nd4j(ndg_call* call, const int64_t* iargs, size_t iarg_count, const double* targs,
                                     size_t targ_count, const uint8_t* bargs, size_t barg_count, const ndg_dtype* dargs,
                                     size_t darg_count);
/* With a NULL device, the op runs on that of its first CUDA operand, or else on the CPU. */
NDG_API ndg_status ndg_call_run(const ndg_call* call, const char* device, ndg_list** results);
/* This is the fastest way to run an op. `call` gives the op and its attributes, and must hold no arrays. A single
 * result goes to `only`, and any other number of results to `several`. The other of the two becomes NULL. */
NDG_API ndg_status ndg_call_apply(const ndg_call* call, const ndg_value* const* inputs, size_t count, ndg_value** only,
                                  ndg_list** several);
NDG_API void ndg_call_release(ndg_call* call);

/* ---- Graphs ---- */

typedef struct ndg_load_options {
  size_t size;
  const char* device; /* NULL means the CPU. */
  int32_t threads;    /* 0 means the default. */
  int32_t no_optimize;
  /* float32 matmuls and convolutions may round to this: "float32" or NULL, "bfloat16", and on CUDA "float16",
   * "tf32" or "float8". */
  const char* precision;
  /* If this is set, CUDA times its libraries' algorithms for each new shape, and caches the choices on disk. */
  int32_t tune;
  /* If this is set, a graph with ops that are not supported still loads. It can be described, and a run fails only if
   * it needs one of them. */
  int64_t allow_missing_ops;
  /* A load rounds the large weights of matmuls, convolutions and embeddings to this: "int8", "int4", "float16" or
   * "bfloat16". NULL leaves them as they are. */
  const char* weights;
  /* These two are for a DL4J network. The first applies the zip's normalizer to the inputs, and undoes it on the
   * outputs. The second is NULL or a version of DL4J, such as "1.0.0-beta7", for a zip that does not show how its
   * weights are laid out. */
  int64_t normalize;
  const char* saved_by;
} ndg_load_options;

/* The format is detected from the content. An ONNX model with external data must be loaded by its path. `options` may
 * be NULL. */
NDG_API ndg_status ndg_graph_load(const char* path, const ndg_load_options* options, ndg_graph** graph);
NDG_API ndg_status ndg_graph_load_bytes(const void* bytes, size_t size, const ndg_load_options* options,
                                        ndg_graph** graph);
/* Gives a JSON object of the graph's inputs, outputs, losses, variables and nodes, and a SystemML plan's reads and
 * writes. The text lasts as long as the graph. ndg_graph_value_info describes values with no JSON. */
NDG_API ndg_status ndg_graph_describe(const ndg_graph* graph, const char** json);
/* Computes the named values; with none named, the graph's outputs. `feeds` may be NULL. */
NDG_API ndg_status ndg_graph_run(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                                 size_t output_count, ndg_list** results);
NDG_API void ndg_graph_release(ndg_graph* graph);
/* Runs as ndg_graph_run does, and gives one string: a Chrome trace with an event for each step, whose member "nodes"
 * is the graph as it was run. The trace is also written to `path`, unless that is NULL. */
NDG_API ndg_status ndg_graph_profile(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                                     size_t output_count, const char* path, ndg_value** trace);
/* Computes the gradients for the values that `wrt` names, or for the trainables if it names none. By default the
 * graph's summed losses are differentiated, or its outputs if it has no loss. If `upstream` is not NULL or empty, it
 * instead gives the gradients that arrive at some values, by name. */
NDG_API ndg_status ndg_graph_gradients(const ndg_graph* graph, const ndg_list* feeds, const char* const* wrt,
                                       size_t wrt_count, const ndg_list* upstream, ndg_list** gradients);

/* Writes an ONNX model if the name ends in .onnx, the weights alone if it ends in .safetensors, and else a SameDiff
 * file. It replaces another only once it is whole. Unless `obstacles` is NULL, it gets a string for each node or other
 * cause that would keep ND4J from loading a SameDiff file. */
NDG_API ndg_status ndg_graph_save(const ndg_graph* graph, const char* path, ndg_value** obstacles);
/* Gives the SameDiff file that ndg_graph_save would write, as an array of uint8. */
NDG_API ndg_status ndg_graph_save_bytes(const ndg_graph* graph, ndg_value** bytes);

/* ---- Building graphs ---- */

/* A symbol is a value of the graph that a builder holds. Several results are consecutive numbers, from `first`. */
typedef int32_t ndg_symbol;
#define NDG_NO_SYMBOL (-1)
/* A region is a branch, or a loop's condition or body. */
typedef int32_t ndg_region;

/* The builder begins as a copy of `start`, or empty if that is NULL. */
NDG_API ndg_status ndg_builder_create(const ndg_graph* start, ndg_builder** builder);
/* A size of -1 may vary, and a rank of -1 is not known. */
NDG_API ndg_status ndg_builder_placeholder(ndg_builder* builder, const char* name, ndg_dtype dtype, int32_t rank,
                                           const int64_t* shape, ndg_symbol* symbol);
/* These two copy the array. A variable is trainable. For a NULL name, the builder generates one. */
NDG_API ndg_status ndg_builder_constant(ndg_builder* builder, const char* name, const ndg_value* value,
                                        ndg_symbol* symbol);
NDG_API ndg_status ndg_builder_variable(ndg_builder* builder, const char* name, const ndg_value* value,
                                        ndg_symbol* symbol);
/* Adds a node with the op and attributes of `call`. NDG_NO_SYMBOL leaves an input out. `count` may be NULL. */
NDG_API ndg_status ndg_builder_call(ndg_builder* builder, const ndg_call* call, const ndg_symbol* inputs,
                                    size_t input_count, ndg_symbol* first, size_t* count);
/* Adds the gradient of each of `wrt`. `upstream` has the gradient that arrives at each result; NULL or NDG_NO_SYMBOL
 * stands for ones. */
NDG_API ndg_status ndg_builder_gradients(ndg_builder* builder, const ndg_symbol* results, const ndg_symbol* upstream,
                                         size_t result_count, const ndg_symbol* wrt, size_t wrt_count,
                                         ndg_symbol* first);
/* Nodes go into the region until it ends, and may read any symbol from around it. The region has an argument like each
 * of `like`, which is a loop's initial values, or empty for a branch. Ending with a NULL `region` discards the
 * region. */
NDG_API ndg_status ndg_builder_begin_region(ndg_builder* builder, const ndg_symbol* like, size_t count,
                                            ndg_symbol* first);
NDG_API ndg_status ndg_builder_end_region(ndg_builder* builder, const ndg_symbol* results, size_t count,
                                          ndg_region* region);
/* Adds a node whose results are those of the branch that `condition` chooses. */
NDG_API ndg_status ndg_builder_if(ndg_builder* builder, ndg_symbol condition, ndg_region if_true, ndg_region if_false,
                                  ndg_symbol* first);
/* Adds a loop. While `condition` gives true, `body` gives the next values. The results are the last values. */
NDG_API ndg_status ndg_builder_while(ndg_builder* builder, const ndg_symbol* initial, size_t count,
                                     ndg_region condition, ndg_region body, ndg_symbol* first);
NDG_API ndg_status ndg_builder_find(ndg_builder* builder, const char* name, ndg_symbol* symbol);
NDG_API ndg_status ndg_builder_rename(ndg_builder* builder, ndg_symbol symbol, const char* name);
/* Gives a JSON object of the symbol's name, and its dtype and shape as far as they are known. The text lasts until the
 * builder's next use. */
NDG_API ndg_status ndg_builder_describe(ndg_builder* builder, ndg_symbol symbol, const char** json);
/* Gives the symbol's dtype, or 0 if that is not known. */
NDG_API ndg_status ndg_builder_dtype(ndg_builder* builder, ndg_symbol symbol, ndg_dtype* dtype);
/* An empty list of outputs or losses keeps the starting graph's. If there are still no outputs, they are the values
 * that no node reads. The builder may be used again. */
NDG_API ndg_status ndg_builder_finish(ndg_builder* builder, const ndg_symbol* outputs, size_t output_count,
                                      const ndg_symbol* losses, size_t loss_count, const ndg_load_options* options,
                                      ndg_graph** graph);
NDG_API void ndg_builder_release(ndg_builder* builder);

/* ---- Training ---- */

/* A trainer has its own copy of the weights, on the graph's device. `configuration` is NULL or a JSON object, each of
 * whose keys replaces that of the graph's training configuration. */
NDG_API ndg_status ndg_trainer_create(const ndg_graph* graph, const char* configuration, ndg_trainer** trainer);
/* `loss` may be NULL. It is the sum of the losses before the update, without regularisation. */
NDG_API ndg_status ndg_trainer_step(ndg_trainer* trainer, const ndg_list* feeds, double* loss);
/* Counts an epoch, for the schedules and the shuffle. */
NDG_API ndg_status ndg_trainer_end_epoch(ndg_trainer* trainer);
/* Gives 0 to count - 1 as int64, in a random order that is the same throughout an epoch. The call begins that epoch,
 * whose progress the configuration then holds. */
NDG_API ndg_status ndg_trainer_shuffle(const ndg_trainer* trainer, int64_t count, ndg_value** order);
/* Gives copies of the trainables. */
NDG_API ndg_status ndg_trainer_variables(const ndg_trainer* trainer, ndg_list** variables);
/* Gives one string, the whole configuration as JSON, with the counts so far. */
NDG_API ndg_status ndg_trainer_configuration(const ndg_trainer* trainer, ndg_value** json);
/* Gives the graph as trained so far, to run or to save. A trainer that is made from that graph resumes from here. */
NDG_API ndg_status ndg_trainer_graph(const ndg_trainer* trainer, ndg_graph** graph);
NDG_API void ndg_trainer_release(ndg_trainer* trainer);

/* ---- The host's code ---- */

/* A callback that fails returns ndg_fail(status, message). The engine's call then gives that status and message, with
 * the node and op in front. No exception or longjmp may leave a callback. */
NDG_API ndg_status ndg_fail(ndg_status status, const char* message);

/* During this thread's runs, `poll` is called on this thread between steps, ten times a second at most. `poll` stops a
 * run by failing, as a rule with NDG_INTERRUPTED. NULL ends the watch. */
NDG_API ndg_status ndg_watch(ndg_status (*poll)(void* context), void* context);

/* ---- Users' ops ---- */

typedef struct ndg_op ndg_op;                 /* This is a declaration that is not yet registered. */
typedef struct ndg_invocation ndg_invocation; /* This is one call of an op, until its callback returns. */

/* A callback is called on whichever threads run the op, even on several at once, for as long as the process lasts. */
typedef ndg_status (*ndg_callback)(void* context, ndg_invocation* call);

/* An op has either a body, or shapes and a CPU function. */
typedef int32_t ndg_role;
enum {
  /* The body adds calls of other ops to a builder, and the element-wise ones are fused. It must do the same for the
   * same attributes, dtypes and shapes, as it is traced only for new ones. */
  NDG_BODY = 1,
  /* This callback adds the gradient of each input in the same way. Its symbols are the inputs, the results, and the
   * results' gradients. Without one, a body's gradient is derived, and a kernel has no gradient. */
  NDG_GRADIENT = 2,
  NDG_SHAPES = 3, /* Shape inference declares the outputs. */
  NDG_CPU = 4,    /* The CPU function fills the outputs. */
  NDG_CUDA = 5    /* So does this one, on the call's stream. With no CUDA function or source, the op runs on the CPU. */
};

enum {
  NDG_OP_REPLACES = 1,   /* The op replaces a user's earlier op of its name. Graphs that have that one keep it. */
  NDG_OP_HAS_EFFECTS = 2 /* The op's calls are never merged by CSE, nor constant-folded. */
};

/* A name is an identifier, or several joined by dots. "com.example.Gate" also serves the op Gate of that ONNX domain.
 */
NDG_API ndg_status ndg_op_create(const char* name, const char* doc, ndg_op** op);
/* `types` is "numeric", "floating" or "integer". `arity` is "one", "optional", or for the last "variadic". NULL is the
 * first of each. */
NDG_API ndg_status ndg_op_add_input(ndg_op* op, const char* name, const char* types, const char* arity);
/* `type` is "bool", "int", "number", "list of int", "list of number", "dtype" or "text". A NULL default leaves it
 * unset. Here and below, an attribute's value is an array of its elements, and a dtype's is its number. */
NDG_API ndg_status ndg_op_add_attribute(ndg_op* op, const char* name, const char* type, const ndg_value* default_value,
                                        int32_t is_required);
/* Adds a call for ndg_op_check, which fills arrays of these shapes from the range of their elements. Inputs are matched
 * by name. Either list may be NULL. With no sample, each input is 4 by 4 and positive. */
NDG_API ndg_status ndg_op_add_sample(ndg_op* op, const ndg_list* inputs, const ndg_list* attributes);
NDG_API ndg_status ndg_op_set_callback(ndg_op* op, ndg_role role, ndg_callback callback, void* context);
/* The source defines `__device__ void run(const Call& call, long index)`, which is called for each element of the first
 * output. `call` has each input and attribute by its name, and output0, output1 and so on. */
NDG_API ndg_status ndg_op_set_cuda_source(ndg_op* op, const char* source);
/* A registered op is called, described and checked as a built-in op is. A name that is taken is an error. */
NDG_API ndg_status ndg_op_register(const ndg_op* op, int32_t flags);
NDG_API void ndg_op_release(ndg_op* op);

/* The count of inputs includes those that are left out. That of outputs is 0 for a body and for shapes. */
NDG_API size_t ndg_invocation_input_count(const ndg_invocation* call);
NDG_API size_t ndg_invocation_output_count(const ndg_invocation* call);
/* `value` becomes NULL for an attribute that is unset. */
NDG_API ndg_status ndg_invocation_attribute(const ndg_invocation* call, const char* name, ndg_value** value);
/* Gives an attribute that is a bool, an int or a number. The attribute must be set. */
NDG_API ndg_status ndg_invocation_number(const ndg_invocation* call, const char* name, double* value);

/* A body or a gradient calls this to get a new builder, and a symbol or NDG_NO_SYMBOL for each input. A gradient's
 * symbols go on with the results and then their gradients, so `symbols` needs room for twice the count of outputs
 * more. */
NDG_API ndg_status ndg_invocation_begin(ndg_invocation* call, ndg_builder** builder, ndg_symbol* symbols);
/* Takes a body's results, or a gradient for each input, with NDG_NO_SYMBOL for an input that has none. */
NDG_API ndg_status ndg_invocation_return(ndg_invocation* call, ndg_builder* builder, const ndg_symbol* results,
                                         size_t count);

/* These are for shape functions and kernels. Arrays are dense, in C order, on the kernel's device, and do not overlap.
 * An input that is left out has the dtype 0. `first` may be NULL; for a shape function, it becomes NULL. */
NDG_API ndg_status ndg_invocation_input(const ndg_invocation* call, size_t index, ndg_array_info* info,
                                        const void** first);
NDG_API ndg_status ndg_invocation_declare_output(ndg_invocation* call, ndg_dtype dtype, int32_t rank,
                                                 const int64_t* shape);
NDG_API ndg_status ndg_invocation_output(const ndg_invocation* call, size_t index, ndg_array_info* info, void** first);
/* Returns the cudaStream_t of a CUDA function, whose GPU is the thread's current one. Other callbacks get NULL. */
NDG_API void* ndg_invocation_stream(const ndg_invocation* call);

/* ---- Plug-ins ---- */

/* A plug-in is a shared library that links to this one, and has `NDG_PLUGIN(declare);`, where `declare` registers its
 * ops. */
typedef struct ndg_plugin {
  size_t size;
  int32_t abi_version;
  int32_t (*library)(void); /* This shows which copy of ndgraph the plug-in is bound to. */
  ndg_status (*declare)(void);
} ndg_plugin;

#ifdef __cplusplus
#define NDG_EXPORT extern "C" NDG_VISIBLE
#else
#define NDG_EXPORT NDG_VISIBLE
#endif
#define NDG_PLUGIN(declare) \
  NDG_EXPORT const ndg_plugin ndg_plugin_entry = {sizeof(ndg_plugin), NDG_ABI_VERSION, ndg_abi_version, declare}

/* Runs the plug-in's code, and never unloads it. All of its ops are registered, or on failure none. A second load does
 * nothing. */
NDG_API ndg_status ndg_plugin_load(const char* path);

/* ---- ND4J's array files ---- */

/* Saves an array as Nd4j.write does. Text cannot be saved. */
NDG_API ndg_status ndg_bin_save(const char* path, const ndg_value* array);
/* Reads a file of ndg_bin_save, ndg_npy_save or ndg_matrix_save, and detects the format from the content. */
NDG_API ndg_status ndg_array_load(const char* path, ndg_value** array);

/* ---- Deadlines and cancelling ---- */

typedef struct ndg_limit ndg_limit; /* Any number of threads may use one at once. */

/* The seconds count from now, and may be infinite. */
NDG_API ndg_status ndg_limit_create(double seconds, ndg_limit** limit);
/* Between these two, this thread's runs fail with NDG_INTERRUPTED once the time is up or the limit has been cancelled.
 * A run stops between its steps, or inside a long one on the CPU. Several limits may hold at once. */
NDG_API ndg_status ndg_limit_apply(const ndg_limit* limit);
NDG_API ndg_status ndg_limit_lift(const ndg_limit* limit);
NDG_API ndg_status ndg_limit_cancel(const ndg_limit* limit);
/* Lift a limit before releasing it. */
NDG_API void ndg_limit_release(ndg_limit* limit);

/* ---- A training step in parts ---- */

/* Gives what a step changes, the weights and the running statistics, as one vector on the CPU. The vector is float32,
 * unless one of them is float64. */
NDG_API ndg_status ndg_trainer_state(const ndg_trainer* trainer, ndg_value** state);
/* Gives the gradients, next statistics and loss of a fraction of a batch, as one such vector. The trainer does not
 * change, and `state` may come from another trainer of the same graph, losses and frozen values. `is_summed` says that
 * the loss is a sum over the examples, rather than their mean. `draw` seeds the random numbers; a whole step uses its
 * iteration count for that. */
NDG_API ndg_status ndg_trainer_share(const ndg_trainer* trainer, const ndg_value* state, const ndg_list* feeds,
                                     int64_t draw, double fraction, int32_t is_summed, ndg_value** share);
/* Takes the step, from the element-wise sum of a batch's shares. `loss` is as for ndg_trainer_step. */
NDG_API ndg_status ndg_trainer_apply(ndg_trainer* trainer, const ndg_value* summed_shares, double* loss);

/* ---- Memory ---- */

/* These figures count the bytes of the arrays, arenas and workspaces that the engine has allocated on a device. In the
 * calls below, a NULL device is the CPU. */
typedef struct ndg_memory_info {
  size_t size;
  int64_t cap; /* This is 0 if there is no cap. */
  int64_t live;
  int64_t peak;   /* This is the max of `live` since a cap was last set. */
  int64_t cached; /* These bytes are free, and kept for reuse. */
  /* The rest are for a GPU, and count from the start of the process. */
  int64_t evictions;
  int64_t uploads;
  int64_t uploaded_bytes;
  int64_t downloads;
  int64_t downloaded_bytes;
} ndg_memory_info;

NDG_API ndg_status ndg_memory_describe(const char* device, ndg_memory_info* info);
/* To stay under the cap, a GPU moves arrays to the host. A call that still cannot fails with NDG_OUT_OF_MEMORY. 0 lifts
 * the cap. */
NDG_API ndg_status ndg_memory_set_cap(const char* device, int64_t bytes);
/* Gives what is cached, and the arenas of idle graphs, back to the system. */
NDG_API ndg_status ndg_memory_trim(const char* device);

/* ---- SystemML's plans and matrix files ---- */

/* Runs as ndg_graph_run does, and lets a SystemML plan read the files of the inputs that are not fed, and write its
 * own. No other call lets a plan touch a file. If the plan prints, the results end with "printed", which has a string
 * for each print. A plan that was saved as a graph has lost its files, so this call refuses it. */
NDG_API ndg_status ndg_graph_run_with_files(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                                            size_t output_count, ndg_list** results);
/* The name must end in .csv, .mtx (MatrixMarket) or .ijv, which get an .mtd file beside them, in .bmat (CNTK), or for a
 * sparse matrix in .npz (SciPy). */
NDG_API ndg_status ndg_matrix_save(const char* path, const ndg_value* matrix);

/* ---- The machine ---- */

/* Gives one string, a JSON list. For the CPU, the driver, each library and each GPU, the list has a "name", and either
 * what was "found" or the "problem" and maybe a "remedy". */
NDG_API ndg_status ndg_diagnose(ndg_value** json);

/* ---- Eviction and warnings ---- */

/* Chooses what is evicted from a full GPU first: "lru", which is the default, "lfu" or "fewest_evictions". */
NDG_API ndg_status ndg_memory_set_eviction(const char* device, const char* policy);
/* Returns the oldest warning that no thread has taken, or NULL. The text lasts until this thread takes another. */
NDG_API const char* ndg_take_warning(void);

/* ---- Sparse matrices ---- */

/* A sparse matrix never changes. It goes wherever a value does, and ndg_array_describe and ndg_array_convert take it.
 * Its format is "csr" or "csc", whose lines are its rows or its columns, or "block_row" or "block_column".
 *
 * For the first two, line i has the values and indices from offsets[i] up to offsets[i + 1]. For blocks, `values` has a
 * row for each line in `indices`, and `offsets` is NULL. All are checked and copied. Indices may come in any order, and
 * the values of repeated ones are added. */
NDG_API ndg_status ndg_sparse_create(const char* format, int64_t rows, int64_t columns, const ndg_value* values,
                                     const ndg_value* indices, const ndg_value* offsets, ndg_value** matrix);
/* Gives copies of the "values", the "indices" and, unless the matrix is of blocks, the "offsets". */
NDG_API ndg_status ndg_sparse_parts(const ndg_value* matrix, ndg_list** parts);
/* Reads a file as ndg_array_load does, but gives a sparse matrix. A file of coordinates is never made dense. */
NDG_API ndg_status ndg_sparse_load(const char* path, ndg_value** matrix);
/* Gives the format, which for an array is "dense", and how many elements are stored. Either pointer may be NULL. */
NDG_API ndg_status ndg_array_format(const ndg_value* array, const char** format, int64_t* stored);
/* Gives the same matrix in a sparse format, or in "dense". */
NDG_API ndg_status ndg_array_reformat(const ndg_value* array, const char* format, ndg_value** converted);
/* Works as ndg_graph_gradients does, but a matrix that is only looked up, or multiplied with sparse ones, gets a
 * block-sparse gradient. */
NDG_API ndg_status ndg_graph_sparse_gradients(const ndg_graph* graph, const ndg_list* feeds, const char* const* wrt,
                                              size_t wrt_count, const ndg_list* upstream, ndg_list** gradients);

/* ---- Plain numbers, and exact casts ---- */

/* Makes a plain number, which has no dtype of its own, such as the 2 of `x * 2`. `dtype` is that of `element`, and is
 * NDG_INT64, NDG_UINT64 or NDG_FLOAT64.
 *
 * As an op's input, it takes the first floating dtype among the arrays beside it, or if it is an integer the first
 * integer dtype that holds it. Otherwise an integer keeps its 64 bits, and any other number is float32. One that would
 * overflow a floating dtype takes a wider one. As an index or an attribute, with no array beside it, and in any other
 * use, it is an array of `dtype`. */
NDG_API ndg_status ndg_number_create(ndg_dtype dtype, const void* element, ndg_value** number);
/* Makes a symbol of a plain number, which is only for the inputs of ndg_builder_call. A number that is not an integer
 * and follows no other input is float32 here. */
NDG_API ndg_status ndg_builder_number(ndg_builder* builder, const ndg_value* number, ndg_symbol* symbol);
/* Casts an array as a feed is cast: unlike in ndg_array_convert, an element that an integer dtype does not hold is an
 * error. */
NDG_API ndg_status ndg_array_convert_checked(const ndg_value* array, ndg_dtype dtype, ndg_value** converted);

/* ---- The table of dtypes ---- */

typedef int32_t ndg_dtype_kind;
enum {
  NDG_KIND_BOOL = 1,
  NDG_KIND_SIGNED_INTEGER = 2,
  NDG_KIND_UNSIGNED_INTEGER = 3,
  NDG_KIND_FLOATING = 4,
  NDG_KIND_TEXT = 5
};

typedef struct ndg_dtype_info {
  size_t size;
  const char* name; /* This is the string that ndg_dtype_name returns. It lasts as long as the process. */
  ndg_dtype dtype;
  ndg_dtype_kind kind;
  int32_t bits;        /* This is the width of an element in memory, or 0 for text. */
  int32_t dlpack_code; /* This is a DLDataTypeCode, or -1 if DLPack has none for the dtype. */
} ndg_dtype_info;

/* Lists the library's dtypes, of which a later release may have more. An index past the last one gives 0. */
NDG_API ndg_dtype ndg_dtype_at(size_t index);
NDG_API ndg_status ndg_dtype_describe(ndg_dtype dtype, ndg_dtype_info* info);

/* ---- A graph's inputs, outputs and weights ---- */

typedef int32_t ndg_value_group;
enum {
  NDG_GRAPH_INPUTS = 1,
  /* A run may feed these weights to override them. In ONNX they are the initializers that are also inputs. */
  NDG_GRAPH_OPTIONAL_INPUTS = 2,
  NDG_GRAPH_OUTPUTS = 3, /* A run that names no values computes these. */
  NDG_GRAPH_LOSSES = 4,
  NDG_GRAPH_TRAINABLES = 5,
  NDG_GRAPH_CONSTANTS = 6
};

/* A later release may add kinds. A dense array and a sparse matrix are both tensors. NDG_NONE is the kind of an
 * optional that holds nothing, and one that holds something is just that value. */
typedef int32_t ndg_value_kind;
enum { NDG_TENSOR = 1, NDG_SEQUENCE = 2, NDG_MAP = 3, NDG_MAP_SEQUENCE = 4, NDG_NONE = 5 };

/* This is what a graph knows about a value before it runs. The dtype and the shape are those of a tensor, of a
 * sequence's entries, or of a map's values. */
typedef struct ndg_value_info {
  size_t size;
  const char* name;
  ndg_value_kind kind;
  ndg_dtype dtype;             /* This is 0 if the dtype is not known. */
  int32_t rank;                /* This is -1 if the rank is not known. */
  int64_t shape[NDG_MAX_RANK]; /* A size that may vary is -1. */
  /* A size that may vary has the name that the file gave it, or else NAME_dimAXIS. A fixed size has NULL. */
  const char* size_names[NDG_MAX_RANK];
  int32_t is_optional;
  ndg_dtype key_dtype; /* This is 0 unless the value is a map, or a sequence of maps. */
} ndg_value_info;

NDG_API ndg_status ndg_graph_value_count(const ndg_graph* graph, ndg_value_group group, size_t* count);
/* The strings in `info` last as long as the graph. */
NDG_API ndg_status ndg_graph_value_info(const ndg_graph* graph, ndg_value_group group, size_t index,
                                        ndg_value_info* info);
/* The strings in `info` last until the builder's next use. */
NDG_API ndg_status ndg_builder_value_info(ndg_builder* builder, ndg_symbol symbol, ndg_value_info* info);

enum { NDG_READS_FILES = 1, NDG_WRITES_FILES = 2, NDG_PRINTS = 4 };
/* Gives the sum of those flags that hold for a SystemML plan in ndg_graph_run_with_files. Other graphs give 0. */
NDG_API ndg_status ndg_graph_file_use(const ndg_graph* graph, int32_t* flags);

/* ---- Sequences, maps and optionals ---- */

NDG_API ndg_status ndg_value_get_kind(const ndg_value* value, ndg_value_kind* kind);
/* The arrays must have one dtype, and are not copied. Their names in the list are ignored. */
NDG_API ndg_status ndg_sequence_create(const ndg_list* arrays, ndg_value** sequence);
/* The keys are a vector of distinct integers or strings. A vector of values makes a map, and a matrix makes a sequence
 * of maps with those keys, one for each row. Both arrays are copied. */
NDG_API ndg_status ndg_map_create(const ndg_value* keys, const ndg_value* values, ndg_value** map);
NDG_API ndg_status ndg_none_create(ndg_value** none);
/* Gives copies of a sequence's entries, or of the "keys" and "values" of a map or a sequence of maps. An entry that one
 * of ND4J's lists has not set is of the kind NDG_NONE. */
NDG_API ndg_status ndg_value_parts(const ndg_value* value, ndg_list** parts);

/* ---- Weights and metadata ---- */

/* Reads a safetensors file or an .npz archive, and detects the format from the content. */
NDG_API ndg_status ndg_arrays_load(const char* path, ndg_list** arrays);
/* The name must end in .safetensors or .npz. */
NDG_API ndg_status ndg_arrays_save(const char* path, const ndg_list* arrays);
/* Gives copies of the graph's trainables and constants, on the CPU. */
NDG_API ndg_status ndg_graph_weights(const ndg_graph* graph, ndg_list** weights);
/* Gives a graph that has copies of these in place of its weights of the same names. They must have the same shapes, and
 * are cast as feeds are. */
NDG_API ndg_status ndg_graph_with_weights(const ndg_graph* graph, const ndg_list* weights, ndg_graph** changed);
/* Gives a graph that shares the weights, but lacks what its optimizer remembers about them, such as Adam's moments. */
NDG_API ndg_status ndg_graph_without_optimizer_state(const ndg_graph* graph, ndg_graph** changed);
/* Gives the strings "producer", "producer_version", "domain", "description" and "graph_name", the integer "version",
 * and the maps "opsets" and "metadata_props". They are empty for a graph that never was an ONNX model. */
NDG_API ndg_status ndg_graph_metadata(const ndg_graph* graph, ndg_list** metadata);

/* ---- Outputs that the caller owns ---- */

/* Runs as ndg_graph_run does, and also computes each value that `out` names, into the array that it has there. That
 * array must be writable, and have the value's dtype and shape. The result of that name is the same array. `out` may be
 * NULL. */
NDG_API ndg_status ndg_graph_run_into(const ndg_graph* graph, const ndg_list* feeds, const char* const* outputs,
                                      size_t output_count, const ndg_list* out, ndg_list** results);

/* ---- Sessions ---- */

/* A session runs a graph step by step, and keeps its state, such as a KV cache, between the steps. A call that fails
 * leaves it as it was. */
typedef struct ndg_session ndg_session;

typedef struct ndg_session_options {
  size_t size;
  /* Each of these inputs is fed the value that the output at the same index had a step before. If the count is 0, the
   * usual names of caches are found. */
  const char* const* state_inputs;
  const char* const* state_outputs;
  size_t state_count;
  int64_t capacity;      /* This is the greatest length. With 0 there is no limit, and the caches grow as they fill. */
  ndg_dtype cache_dtype; /* The caches may be kept in NDG_FLOAT16 or NDG_BFLOAT16. 0 keeps the graph's dtype. */
} ndg_session_options;

/* `options` may be NULL. */
NDG_API ndg_status ndg_session_create(const ndg_graph* graph, const ndg_session_options* options,
                                      ndg_session** session);
/* Takes a step, with the arguments of ndg_graph_run_into. The session makes the masks and positions that are not fed.
 * With no output named, the results are the graph's outputs that are not state. */
NDG_API ndg_status ndg_session_run(ndg_session* session, const ndg_list* feeds, const char* const* outputs,
                                   size_t output_count, const ndg_list* out, ndg_list** results);
/* Takes a step, and gives its trace as ndg_graph_profile does. The step stands even if `path` cannot be written. */
NDG_API ndg_status ndg_session_profile(ndg_session* session, const ndg_list* feeds, const char* const* outputs,
                                       size_t output_count, const char* path, ndg_value** trace);
/* Gives the length of the longest sequence. */
NDG_API ndg_status ndg_session_length(const ndg_session* session, int64_t* length);
/* Gives each sequence's length, as a vector of int64. The vector is empty before the first step. */
NDG_API ndg_status ndg_session_lengths(const ndg_session* session, ndg_value** lengths);
/* Cuts each sequence back to at most this length. */
NDG_API ndg_status ndg_session_truncate(ndg_session* session, int64_t length);
NDG_API ndg_status ndg_session_reset(ndg_session* session);
/* Gives a session that goes on from the same state, apart from this one. */
NDG_API ndg_status ndg_session_copy(const ndg_session* session, ndg_session** copy);
/* Gives copies of the state, under the names of its inputs. Feeding them to a new session restores it. */
NDG_API ndg_status ndg_session_state(const ndg_session* session, ndg_list** state);
NDG_API void ndg_session_release(ndg_session* session);

/* ---- Generating tokens ---- */

typedef struct ndg_generation ndg_generation;

/* Zeroed options choose the likeliest token. A number that is given by its address is unset if that is NULL. */
typedef struct ndg_generation_options {
  size_t size;
  const double* temperature; /* 0 is greedy. If it is unset, it is 1 beside a top_k or a top_p, and else 0. */
  int64_t top_k;             /* 0 keeps all the tokens. */
  const double* top_p;
  const uint64_t* seed; /* If it is unset, it is drawn from the process's random stream. */
  const int64_t* stop;  /* A sequence ends once it has given one of these tokens. */
  size_t stop_count;
} ndg_generation_options;

/* Checks and copies the arguments, and runs nothing yet. `tokens` has the prompts one after another, and `lengths` has
 * the length of each. The generation continues `session`, which must be of this graph, and which then holds the prompts
 * and each token that was given. With NULL it makes its own. `feeds` has the graph's other inputs, such as an encoder's
 * result. It may be NULL, and so may `options`. */
NDG_API ndg_status ndg_generation_create(const ndg_graph* graph, ndg_session* session, const int64_t* tokens,
                                         const size_t* lengths, size_t prompt_count, int64_t max_tokens,
                                         const ndg_list* feeds, const ndg_generation_options* options,
                                         ndg_generation** generation);
enum { NDG_NO_TOKEN = -1 };
/* Gives the next token of each sequence, or NDG_NO_TOKEN for one that has ended. `count` must be the number of prompts.
 * Once all have ended, `has_tokens` becomes 0. */
NDG_API ndg_status ndg_generation_next(ndg_generation* generation, int64_t* tokens, size_t count, int32_t* has_tokens);
NDG_API void ndg_generation_release(ndg_generation* generation);

/* ---- The caller's CUDA streams ---- */

/* Between these two, this thread's work on the GPU is queued on a cudaStream_t, of which NULL is the legacy default
 * stream. Pairs may be nested. That work is in order with the engine's work outside any pair, but not with its work on
 * other streams of the caller's. Memory that is borrowed and released within one pair waits for no other stream.
 *
 * If the stream is in a capture when it is entered, the work joins that CUDA graph. The stream must then be
 * non-blocking, and be left before the capture ends. The engine keeps whatever memory of its own the graph uses until
 * the graph is destroyed. Work that needs the host, or draws random numbers, fails with NDG_UNSUPPORTED, and a bad
 * index that a launch of the graph meets is reported by the next ndg_synchronize. */
NDG_API ndg_status ndg_stream_enter(const char* device, void* stream);
NDG_API ndg_status ndg_stream_leave(void);

/* ---- Being ND4J's back end ---- */

/* Makes an array of zeros on the CPU, in C order. */
NDG_API ndg_status ndg_array_zeros(ndg_dtype dtype, int32_t rank, const int64_t* shape, ndg_value** array);
/* These read a .npy file's contents, and give them as an array of uint8. */
NDG_API ndg_status ndg_npy_load_bytes(const void* bytes, size_t size, ndg_value** array);
NDG_API ndg_status ndg_npy_save_bytes(const ndg_value* array, ndg_value** bytes);

/* These are the families of ND4J's ops, with the numbers that its files give them. */
typedef int32_t ndg_nd4j_family;
enum {
  NDG_ND4J_TRANSFORM_FLOAT = 0,
  NDG_ND4J_TRANSFORM_SAME = 1,
  NDG_ND4J_TRANSFORM_BOOL = 2,
  NDG_ND4J_TRANSFORM_STRICT = 3,
  NDG_ND4J_TRANSFORM_ANY = 4,
  NDG_ND4J_REDUCE_FLOAT = 5,
  NDG_ND4J_REDUCE_SAME = 6,
  NDG_ND4J_REDUCE_LONG = 7,
  NDG_ND4J_REDUCE_BOOL = 8,
  NDG_ND4J_INDEX_REDUCE = 9,
  NDG_ND4J_SCALAR = 10,
  NDG_ND4J_SCALAR_BOOL = 11,
  NDG_ND4J_BROADCAST = 12,
  NDG_ND4J_BROADCAST_BOOL = 13,
  NDG_ND4J_PAIRWISE = 14,
  NDG_ND4J_PAIRWISE_BOOL = 15,
  NDG_ND4J_REDUCE3 = 16,
  NDG_ND4J_SUMMARY_STATS = 17,
  NDG_ND4J_RANDOM = 20,
  NDG_ND4J_CUSTOM = 21
};

/* This is a call on the CPU, on arrays that stay the caller's. A legacy op takes its axes or a random result's shape as
 * iargs, its extra arguments as targs, and its scalar as a second input. Its first barg keeps the reduced axes, and the
 * second corrects a variance's bias, or compares all the pairs of rows. */
typedef struct ndg_nd4j_call {
  size_t size;
  ndg_nd4j_family family;
  int64_t number; /* For a custom op, this is its hash. */
  size_t input_count;
  size_t output_count;
  /* These three have an entry for each input and then for each output: ND4J's shapeInfo record, the address of the
   * first element, and the count of bytes from there that the array may reach. Text is laid out as in ND4J. */
  const int64_t* const* shape_infos;
  void* const* buffers;
  const size_t* buffer_sizes;
  const int64_t* iargs;
  size_t iarg_count;
  const double* targs;
  size_t targ_count;
  const uint8_t* bargs;
  size_t barg_count;
  const ndg_dtype* dargs;
  size_t darg_count;
  /* These are the root and the node of ND4J's generator, which the call advances. NULL means the process's stream. */
  uint64_t* random_state;
} ndg_nd4j_call;

/* Computes the op's first results into the outputs, which may have any strides and may overlap the inputs. A result is
 * cast to its output's dtype, and fills an output of another shape in C order. Each thread keeps what it has prepared
 * for its recent calls. */
NDG_API ndg_status ndg_nd4j_run(const ndg_nd4j_call* call);
/* Gives a shapeInfo record for each result, each followed by the count of bytes that it needs. The op is run only if
 * they depend on its inputs' values. The words last until this thread's next such call. */
NDG_API ndg_status ndg_nd4j_output_shapes(const ndg_nd4j_call* call, const int64_t** words, size_t* count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
