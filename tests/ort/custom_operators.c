/* A library of custom operators in the domain "test", which between them use each kind of call. */
#include <lissom/ort_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
#define INT64 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
#define STRING ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
#define ANY ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED
#define TRY(call)                  \
  do {                             \
    OrtStatus* status = ort->call; \
    if (status) return status;     \
  } while (0)

static const OrtApi* ort;
ORT_EXPORT int live_kernels;
ORT_EXPORT char seen_shapes[256];

typedef struct {
  ONNXTensorElementDataType type;
  const int64_t* shape;
  size_t rank;
  size_t size;
  void* data;
  const OrtValue* value; /* null for an omitted input */
} View;

typedef struct Kernel Kernel;

typedef struct {
  OrtCustomOp op;
  const char* name;
  ONNXTensorElementDataType input, output;
  size_t input_count;
  OrtCustomOpInputOutputCharacteristic last_input;
  OrtStatus* (*set_up)(Kernel*, const OrtKernelInfo*);
  OrtStatus* (*compute)(const Kernel*, OrtKernelContext*);
  OrtCustomOpInputOutputCharacteristic output_kind;
  int mixed; /* whether variadic inputs and outputs may differ in type */
  OrtStatus* (*infer)(const OrtCustomOp*, OrtShapeInferContext*);
} Definition;

struct Kernel {
  const Definition* definition;
  float factor;
  OrtOp* inner;
};

static OrtStatus* view_of(const OrtValue* value, View* view) {
  *view = (View){.value = value, .size = 1};
  if (!value) return NULL;
  TRY(GetTensorElementTypeAndShapeDataReference(value, &view->type, &view->shape, &view->rank));
  for (size_t axis = 0; axis < view->rank; ++axis) view->size *= (size_t)view->shape[axis];
  return ort->GetTensorMutableData((OrtValue*)value, &view->data);
}

static View input(OrtKernelContext* context, size_t index) {
  const OrtValue* value = NULL;
  View view;
  if (ort->KernelContext_GetInput(context, index, &value) || view_of(value, &view)) abort();
  return view;
}

static View output(OrtKernelContext* context, const int64_t* shape, size_t rank) {
  OrtValue* value = NULL;
  View view;
  if (ort->KernelContext_GetOutput(context, 0, shape, rank, &value) || view_of(value, &view)) abort();
  return view;
}

/* Scale<factor>(x, bias?), for floats in parallel and, as an overload, for integers. */

static OrtStatus* read_factor(Kernel* kernel, const OrtKernelInfo* info) {
  return ort->KernelInfoGetAttribute_float(info, "factor", &kernel->factor);
}

typedef struct {
  View x, bias, y;
  float factor;
} Scaling;

static void scale_one(void* state, size_t i) {
  const Scaling* work = state;
  const float bias = work->bias.value ? *(float*)work->bias.data : 0;
  ((float*)work->y.data)[i] = ((float*)work->x.data)[i] * work->factor + bias;
}

static OrtStatus* scale_floats(const Kernel* kernel, OrtKernelContext* context) {
  const View x = input(context, 0);
  Scaling work = {x, input(context, 1), output(context, x.shape, x.rank), kernel->factor};
  return ort->KernelContext_ParallelFor(context, scale_one, x.size, 4, &work);
}

static OrtStatus* scale_integers(const Kernel* kernel, OrtKernelContext* context) {
  const View x = input(context, 0), y = output(context, x.shape, x.rank);
  for (size_t i = 0; i < x.size; ++i) ((int64_t*)y.data)[i] = ((int64_t*)x.data)[i] * (int64_t)kernel->factor;
  return NULL;
}

/* Given(x): x plus 1 if the caller supplied the output, and else x. */
static OrtStatus* given(const Kernel* kernel, OrtKernelContext* context) {
  (void)kernel;
  OrtValue* supplied;
  View x = input(context, 0), y;
  TRY(KernelContext_GetPreallocatedOutput(context, 0, &supplied));
  if (view_of(supplied, &y)) abort();
  if (!supplied) y = output(context, x.shape, x.rank);
  for (size_t i = 0; i < x.size; ++i) ((float*)y.data)[i] = ((float*)x.data)[i] + (supplied ? 1 : 0);
  return NULL;
}

/* Stars(x): a string of n stars for each n up to x. Its shape depends on its input's value. */
static OrtStatus* stars(const Kernel* kernel, OrtKernelContext* context) {
  (void)kernel;
  const int64_t count = *(int64_t*)input(context, 0).data;
  if (count < 0) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "too few stars");
  const View y = output(context, &count, 1);
  for (size_t i = 0; i < y.size; ++i) {
    char* text;
    TRY(GetResizedStringTensorElementBuffer((OrtValue*)y.value, i, i + 1, &text));
    memset(text, '*', i + 1);
  }
  return NULL;
}

/* Last(x...): its last input, of any type of number. */
static OrtStatus* last(const Kernel* kernel, OrtKernelContext* context) {
  (void)kernel;
  size_t count, bytes;
  TRY(KernelContext_GetInputCount(context, &count));
  const View x = input(context, count - 1);
  TRY(GetTensorSizeInBytes(x.value, &bytes));
  memcpy(output(context, x.shape, x.rank).data, x.data, bytes);
  return NULL;
}

/* Leaky(x): calls the runtime's LeakyRelu. */

static OrtStatus* create_leaky(Kernel* kernel, const OrtKernelInfo* info) {
  const float alpha = 0.5f;
  const char* constraint = "T";
  const ONNXTensorElementDataType type = FLOAT;
  OrtOpAttr* attribute;
  TRY(CreateOpAttr("alpha", &alpha, 1, ORT_OP_ATTR_FLOAT, &attribute));
  OrtStatus* status = ort->CreateOp(info, "LeakyRelu", "", 16, &constraint, &type, 1,
                                    (const OrtOpAttr* const*)&attribute, 1, 1, 1, &kernel->inner);
  ort->ReleaseOpAttr(attribute);
  return status;
}

static OrtStatus* leaky(const Kernel* kernel, OrtKernelContext* context) {
  const View x = input(context, 0);
  OrtValue* y = (OrtValue*)output(context, x.shape, x.rank).value;
  return ort->InvokeOp(context, kernel->inner, &x.value, 1, &y, 1);
}

/* Idle(x): forgets its output. */
static OrtStatus* idle(const Kernel* kernel, OrtKernelContext* context) {
  (void)kernel, (void)context;
  return NULL;
}

/* Marks(x...): two elements for each output, all of whose bytes are 1. It notes the shapes that it is told.
 */

static OrtStatus* note_shape(OrtTypeInfo* type) {
  const OrtTensorTypeAndShapeInfo* tensor;
  size_t rank;
  int64_t sizes[4];
  const char* names[4];
  TRY(CastTypeInfoToTensorInfo(type, &tensor));
  TRY(GetDimensionsCount(tensor, &rank));
  TRY(GetDimensions(tensor, sizes, rank));
  TRY(GetSymbolicDimensions(tensor, names, rank));
  for (size_t axis = 0; axis < rank; ++axis) {
    const size_t used = strlen(seen_shapes);
    snprintf(seen_shapes + used, sizeof seen_shapes - used, "%s=%d ", names[axis], (int)sizes[axis]);
  }
  ort->ReleaseTypeInfo(type);
  return NULL;
}

static OrtStatus* note_shapes(Kernel* kernel, const OrtKernelInfo* info) {
  (void)kernel;
  OrtTypeInfo *x, *y;
  seen_shapes[0] = 0;
  TRY(KernelInfo_GetInputTypeInfo(info, 0, &x));
  TRY(KernelInfo_GetOutputTypeInfo(info, 0, &y));
  OrtStatus* status = note_shape(x);
  return status ? status : note_shape(y);
}

static OrtStatus* marks(const Kernel* kernel, OrtKernelContext* context) {
  (void)kernel;
  const int64_t length = 2;
  size_t count, bytes;
  TRY(KernelContext_GetOutputCount(context, &count));
  for (size_t i = 0; i < count; ++i) {
    OrtValue* value;
    void* data;
    TRY(KernelContext_GetOutput(context, i, &length, 1, &value));
    TRY(GetTensorSizeInBytes(value, &bytes));
    TRY(GetTensorMutableData(value, &data));
    memset(data, 1, bytes);
  }
  return NULL;
}

/* MarksOf<to>(x): the same, with an inference that takes the type from an attribute. */
static OrtStatus* infer_marks(const OrtCustomOp* op, OrtShapeInferContext* context) {
  (void)op;
  const OrtOpAttr* attribute;
  OrtTensorTypeAndShapeInfo* x;
  OrtTensorTypeAndShapeInfo* y;
  int64_t to, length = 2;
  size_t count, size;
  TRY(ShapeInferContext_GetInputCount(context, &count));
  TRY(ShapeInferContext_GetInputTypeShape(context, count - 1, &x));
  TRY(GetDimensionsCount(x, &size));
  if (size != 2) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "no matrix");
  TRY(ShapeInferContext_GetAttribute(context, "to", &attribute));
  TRY(ReadOpAttr(attribute, ORT_OP_ATTR_INT, &to, sizeof to, &size));
  TRY(CreateTensorTypeAndShapeInfo(&y));
  TRY(SetTensorElementType(y, (ONNXTensorElementDataType)to));
  TRY(SetDimensions(y, &length, 1));
  OrtStatus* status = ort->ShapeInferContext_SetOutputTypeShape(context, 0, y);
  ort->ReleaseTensorTypeAndShapeInfo(y);
  return status;
}

/* FloatMarks(x): the same, with an inference that wrongly promises 5 rows, and one more column than x has. */
static OrtStatus* infer_wider(const OrtCustomOp* op, OrtShapeInferContext* context) {
  (void)op;
  OrtTensorTypeAndShapeInfo* x;
  OrtTensorTypeAndShapeInfo* y;
  int64_t sizes[2];
  size_t rank;
  TRY(ShapeInferContext_GetInputTypeShape(context, 0, &x));
  TRY(GetDimensionsCount(x, &rank));
  if (rank != 2) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "no matrix");
  TRY(GetDimensions(x, sizes, rank));
  sizes[0] = 5, ++sizes[1];
  TRY(CreateTensorTypeAndShapeInfo(&y));
  TRY(SetDimensions(y, sizes, rank));
  OrtStatus* status = ort->ShapeInferContext_SetOutputTypeShape(context, 0, y);
  ort->ReleaseTensorTypeAndShapeInfo(y);
  return status;
}

#define REQUIRED INPUT_OUTPUT_REQUIRED
#define VARIADIC INPUT_OUTPUT_VARIADIC

static Definition definitions[] = {
    {{0}, "Scale", FLOAT, FLOAT, 2, INPUT_OUTPUT_OPTIONAL, read_factor, scale_floats, REQUIRED, 0, NULL},
    {{0}, "Scale", INT64, INT64, 2, INPUT_OUTPUT_OPTIONAL, read_factor, scale_integers, REQUIRED, 0, NULL},
    {{0}, "Given", FLOAT, FLOAT, 1, REQUIRED, NULL, given, REQUIRED, 0, NULL},
    {{0}, "Stars", INT64, STRING, 1, REQUIRED, NULL, stars, REQUIRED, 0, NULL},
    {{0}, "Last", ANY, ANY, 1, VARIADIC, NULL, last, REQUIRED, 0, NULL},
    {{0}, "Leaky", FLOAT, FLOAT, 1, REQUIRED, create_leaky, leaky, REQUIRED, 0, NULL},
    {{0}, "Idle", FLOAT, FLOAT, 1, REQUIRED, NULL, idle, REQUIRED, 0, NULL},
    {{0}, "Marks", ANY, ANY, 1, REQUIRED, note_shapes, marks, VARIADIC, 1, NULL},
    {{0}, "LikeMarks", ANY, ANY, 2, REQUIRED, NULL, marks, VARIADIC, 0, NULL},
    {{0}, "MarksFromMixed", ANY, ANY, 1, VARIADIC, NULL, marks, REQUIRED, 1, NULL},
    {{0}, "MarksOf", ANY, ANY, 1, REQUIRED, NULL, marks, REQUIRED, 0, infer_marks},
    {{0}, "FloatMarks", FLOAT, FLOAT, 1, REQUIRED, NULL, marks, REQUIRED, 0, infer_wider},
};

#define OF(op) ((const Definition*)(op))
static const char* name(const OrtCustomOp* op) { return OF(op)->name; }
static const char* provider(const OrtCustomOp* op) { return (void)op, "CPUExecutionProvider"; }
static size_t input_count(const OrtCustomOp* op) { return OF(op)->input_count; }
static size_t output_count(const OrtCustomOp* op) { return (void)op, 1; }
static int one(const OrtCustomOp* op) { return (void)op, 1; }
static ONNXTensorElementDataType input_type(const OrtCustomOp* op, size_t i) {
  return (void)i, OF(op)->input;
}
static ONNXTensorElementDataType output_type(const OrtCustomOp* op, size_t i) {
  return (void)i, OF(op)->output;
}

static OrtCustomOpInputOutputCharacteristic input_kind(const OrtCustomOp* op, size_t i) {
  return i + 1 == OF(op)->input_count ? OF(op)->last_input : INPUT_OUTPUT_REQUIRED;
}

static OrtCustomOpInputOutputCharacteristic output_kind(const OrtCustomOp* op, size_t i) {
  return (void)i, OF(op)->output_kind;
}

/* Rust's binding says -1 where there is no last opset. */
static int last_opset(const OrtCustomOp* op) { return OF(op)->compute == given ? -1 : 2; }
static int homogeneous(const OrtCustomOp* op) { return !OF(op)->mixed; }
static OrtMemType memory_type(const OrtCustomOp* op, size_t i) {
  return (void)op, (void)i, OrtMemTypeDefault;
}

static void destroy(void* kernel) {
  ort->ReleaseOp(((Kernel*)kernel)->inner);
  free(kernel);
  --live_kernels;
}

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info, void** out) {
  (void)api;
  Kernel* kernel = *out = calloc(1, sizeof *kernel);
  kernel->definition = OF(op);
  ++live_kernels;
  OrtStatus* status = OF(op)->set_up ? OF(op)->set_up(kernel, info) : NULL;
  if (status) destroy(kernel);
  return status;
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  return ((Kernel*)kernel)->definition->compute(kernel, context);
}

ORT_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  ort = base->GetApi(ORT_API_VERSION);
  OrtCustomOpDomain* domain;
  TRY(CreateCustomOpDomain("test", &domain));
  for (size_t i = 0; i < sizeof definitions / sizeof *definitions; ++i) {
    definitions[i].op = (OrtCustomOp){.version = 17,
                                      .GetName = name,
                                      .GetExecutionProviderType = provider,
                                      .GetInputType = input_type,
                                      .GetInputTypeCount = input_count,
                                      .GetOutputType = output_type,
                                      .GetOutputTypeCount = output_count,
                                      .KernelDestroy = destroy,
                                      .GetInputCharacteristic = input_kind,
                                      .GetOutputCharacteristic = output_kind,
                                      .GetInputMemoryType = memory_type,
                                      .GetVariadicInputMinArity = one,
                                      .GetVariadicInputHomogeneity = homogeneous,
                                      .GetVariadicOutputMinArity = one,
                                      .GetVariadicOutputHomogeneity = homogeneous,
                                      .CreateKernelV2 = create,
                                      .KernelComputeV2 = compute,
                                      .GetStartVersion = one,
                                      .GetEndVersion = last_opset,
                                      .InferOutputShapeFn = definitions[i].infer};
    TRY(CustomOpDomain_Add(domain, &definitions[i].op));
  }
  return ort->AddCustomOpDomain(options, domain);
}
