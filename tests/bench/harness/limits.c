// The least time in which this machine can do some f32 arithmetic, and the least in which it can move some bytes.
//
//   limits FLOPS READ WRITTEN     prints both, in seconds
//
// The bytes are moved again and again in the same buffers, as a benchmark's are, so a cache helps here when it helps
// there. The time is the best over a few ways: one stream a thread or four, and with plain or streaming stores.
#include <immintrin.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined __AVX512F__
typedef __m512 Vector;
#define STREAM _mm512_stream_ps
#elif defined __AVX__
typedef __m256 Vector;
#define STREAM _mm256_stream_ps
#else
typedef __m128 Vector;
#define STREAM _mm_stream_ps
#endif

// Twelve chains cover the latency of two multiply-add pipes.
enum { CHAINS = 12, STEPS = 1 << 19, TRIALS = 25, LEAD = 2048 };
#define KEEP(v) __asm__ volatile("" : "+v"(v))
#define UNROLL _Pragma("GCC unroll 12")

static Vector *input, *output;
static size_t inputs, outputs;

static void multiply(void) {
    Vector factor = (Vector){0} + 1e-9f, sums[CHAINS] = {0};
    KEEP(factor);
    UNROLL for (int chain = 0; chain < CHAINS; chain++) KEEP(sums[chain]);
    for (int step = 0; step < STEPS; step++) {
        UNROLL for (int chain = 0; chain < CHAINS; chain++) {
            Vector sum = sums[chain] * factor + factor;
            KEEP(sum);
            sums[chain] = sum;
        }
    }
}

// This thread's share. With an output, each vector of it is the sum of one from each part of the input.
static inline __attribute__((always_inline)) void move(size_t streams, int streaming) {
    size_t parts = outputs ? inputs / outputs : 1, length = (outputs ? outputs : inputs) / streams / omp_get_num_threads();
    // Runs that lay a power of two apart would share sets of the cache.
    size_t run = length - (streams > 1) * 17, first = omp_get_thread_num() * streams * length, written = outputs;
    Vector *from = input, *to = output;
    for (size_t at = first; at < first + run; at++) {
        UNROLL for (size_t stream = 0; stream < streams; stream++) {
            size_t place = at + stream * run;
            Vector sum = from[place];
            __builtin_prefetch((char *)(from + place) + LEAD);
            for (size_t part = 1; part < parts; part++) sum += from[place + part * written];
            KEEP(sum);
            if (streaming) STREAM((float *)(to + place), sum);
            else if (written) to[place] = sum;
        }
    }
    _mm_sfence();
}

static void one_plain(void) { move(1, 0); }
static void four_plain(void) { move(4, 0); }
static void one_streaming(void) { move(1, 1); }
static void four_streaming(void) { move(4, 1); }

static double best_time(void (*work)(void), double best) {
    for (int trial = 0; trial < TRIALS; trial++) {
        double began = omp_get_wtime();
#pragma omp parallel
        work();
        double time = omp_get_wtime() - began;
        if (time < best) best = time;
    }
    return best;
}

static Vector *allocate(size_t vectors) {
    size_t page = 2 << 20, bytes = (vectors * sizeof(Vector) / page + 1) * page;
    Vector *buffer = aligned_alloc(page, bytes);
    if (!buffer) perror("limits"), exit(1);
    madvise(buffer, bytes, MADV_HUGEPAGE);
    return memset(buffer, 0x3f, bytes);
}

int main(int count, char **arguments) {
    if (count != 4) return fputs("usage: limits FLOPS READ WRITTEN\n", stderr), 2;
    double peak = 2.0 * CHAINS * STEPS * (sizeof(Vector) / 4) * omp_get_max_threads() / best_time(multiply, 1e9);
    inputs = atof(arguments[2]) / sizeof(Vector), outputs = atof(arguments[3]) / sizeof(Vector);
    if (outputs * 8 < inputs || outputs > inputs) inputs += outputs, outputs = 0;
    input = allocate(inputs), output = allocate(outputs);
    double moving = best_time(four_plain, best_time(one_plain, 1e9));
    if (outputs) moving = best_time(four_streaming, best_time(one_streaming, moving));
    printf("%g %g\n", atof(arguments[1]) / peak, moving);
}
