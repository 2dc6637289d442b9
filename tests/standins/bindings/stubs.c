/* The libraries that NVIDIA's binding module links to. Each is compiled from its own section, with
 * TensorRT's version in MAJOR, MINOR, PATCH and BUILD. The objects come from the `doubles` package. */
#include <stddef.h>

/* `tensorrt_libs` sets this when it is imported. */
extern void *(*standin_create)(const char *kind, void *logger, void *subject);

#if defined LIB_nvinfer

#define PASTE(a, b, c, d) tensorrt_version_##a##_##b##_##c##_##d
#define VERSION_SYMBOL(a, b, c, d) PASTE(a, b, c, d)

int VERSION_SYMBOL(MAJOR, MINOR, PATCH, BUILD);

int getInferLibVersion(void) { return MAJOR * (MAJOR < 10 ? 1000 : 10000) + MINOR * 100 + PATCH; }

#if MAJOR >= 10
int getInferLibMajorVersion(void) { return MAJOR; }
int getInferLibMinorVersion(void) { return MINOR; }
int getInferLibPatchVersion(void) { return PATCH; }
int getInferLibBuildVersion(void) { return BUILD; }
#endif

void *(*standin_create)(const char *kind, void *logger, void *subject);

/* Objects are destroyed even after Python has shut down, so their destructor has to be in C. */
void standin_destructor(void) {}

void *createInferBuilder_INTERNAL(void *logger) { return standin_create("builder", logger, NULL); }
void *createInferRuntime_INTERNAL(void *logger) { return standin_create("runtime", logger, NULL); }
void *createInferRefitter_INTERNAL(void *engine, void *logger) {
    return standin_create("refitter", logger, engine);
}
void *getPluginRegistry(void) { return standin_create("registry", NULL, NULL); }
void *getBuilderPluginRegistry(void) { return NULL; }

#elif defined LIB_nvonnxparser

void *createNvOnnxParser_INTERNAL(void *network, void *logger) {
    return standin_create("parser", logger, network);
}
void *createNvOnnxParserRefitter_INTERNAL(void *refitter, void *logger) {
    return standin_create("parser refitter", logger, refitter);
}
int getNvOnnxParserVersion(void) { return 100; }

#elif defined LIB_nvinfer_plugin

_Bool initLibNvInferPlugins(void) { return 1; }

#elif defined LIB_nvparsers

/* TensorRT 8 has parsers for UFF and Caffe, which the builder script never calls. */
void *_ZN11nvuffparser15createUffParserEv(void) { return NULL; }
void _ZN11nvuffparser8FieldMapC1EPKcPKvNS_9FieldTypeEi(void) {}
void *_ZN14nvcaffeparser117createCaffeParserEv(void) { return NULL; }
void _ZN14nvcaffeparser123shutdownProtobufLibraryEv(void) {}

#endif
