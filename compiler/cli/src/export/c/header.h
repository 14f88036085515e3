/* tilekiln kernels for the CPU. Link the static library beside this file, and -lpthread -lm. */

#ifndef @_KERNELS_H
#define @_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TILEKILN_TYPES
#define TILEKILN_TYPES

/* The types of elements. */
enum {
    TILEKILN_BOOL = 0,
    TILEKILN_I8 = 1,
    TILEKILN_U8 = 2,
    TILEKILN_I16 = 3,
    TILEKILN_U16 = 4,
    TILEKILN_I32 = 5,
    TILEKILN_U32 = 6,
    TILEKILN_I64 = 7,
    TILEKILN_U64 = 8,
    TILEKILN_F16 = 9,
    TILEKILN_BF16 = 10,
    TILEKILN_F32 = 11,
    TILEKILN_F64 = 12,
    TILEKILN_F8E4M3 = 13,
    TILEKILN_F8E5M2 = 14
};

/* What a function returns. Only after TILEKILN_ASSERTION may a failed launch have written anything. */
enum {
    TILEKILN_OK = 0,
    TILEKILN_INVALID = 1,
    TILEKILN_UNSUPPORTED = 2,
    TILEKILN_OUT_OF_MEMORY = 3,
    TILEKILN_ASSERTION = 4
};

/* A view of the caller's memory. A scalar whose type varies, or that C lacks, is passed as a view of rank 0. */
typedef struct tilekiln_tensor {
    void *data;             /* the first element */
    int32_t dtype;          /* TILEKILN_F32, say */
    int32_t rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements, and not negative; NULL for row-major */
} tilekiln_tensor;

#endif

/* Why the calling thread's latest call failed, or "". */
const char *@_error(void);

/* What the calling thread's latest launch ran, such as "x86-64-v3/main", or "". */
const char *@_last_artifact(void);

/* Sets the most threads of a launch, from 1 to 1024. 0 restores the default: TILEKILN_THREADS, or else each core. */
int @_set_threads(int threads);

/* Makes launches use one rung alone, such as "x86-64-v2". NULL restores the default: the best that the CPU has. */
int @_set_rung(const char *rung);

/* The kernels. Each has finished when it returns, and any number of threads may call them at once. */
$
#ifdef __cplusplus
}
#endif

#endif
