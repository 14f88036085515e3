/* Calls the exported library as a C program would: for results, from several threads, after a fork, and wrongly. */

#define _POSIX_C_SOURCE 200809L

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tk.h"

#define CHECK(truth) ((truth) || (fprintf(stderr, "line %d: %s\n", __LINE__, tk_error()), exit(1), 0))
#define REFUSED(call, status, text) (void)CHECK((call) == (status) && strstr(tk_error(), text))
#define VIEW(data, dtype, rank, ...) (&(tilekiln_tensor){data, dtype, rank, (const int64_t[]){__VA_ARGS__}, NULL})

enum { ROWS = 301, COLUMNS = 700 };

/* It is large enough for several threads. */
static void *check_softmax(void *unused) {
    float *x = malloc(2 * ROWS * COLUMNS * sizeof *x), *y = x + ROWS * COLUMNS;
    for (int at = 0; at < ROWS * COLUMNS; at++) x[at] = (float)(at % 37) / 8;
    for (int round = 0; round < 20; round++) {
        memset(y, 0, ROWS * COLUMNS * sizeof *y);
        (void)CHECK(!tk_softmax(VIEW(x, TILEKILN_F32, 2, ROWS, COLUMNS), VIEW(y, TILEKILN_F32, 2, ROWS, COLUMNS)));
        for (int first = 0; first < ROWS * COLUMNS; first += COLUMNS) {
            double sum = 0;
            int at = first + 31 * round;
            for (int column = 0; column < COLUMNS; column++) sum += exp(x[first + column]);
            (void)CHECK(fabs(y[at] * sum / exp(x[at]) - 1) < 1e-4);
        }
    }
    free(x);
    return unused;
}

/* qemu-user 7.2 aborts if a forked child's thread gets the number of one that lives on in the parent. So no launch
   starts a worker until every caller has its number: the child's workers then get those, which are free again. */
static pthread_barrier_t callers_exist;

static void *check_together(void *unused) {
    pthread_barrier_wait(&callers_exist);
    return check_softmax(unused);
}

static void check_refusals(void) {
    float x[12] = {0}, y[12] = {7};
    tilekiln_tensor *in = VIEW(x, TILEKILN_F32, 2, 3, 4), *out = VIEW(y, TILEKILN_F32, 2, 3, 4), odd = *out;
    REFUSED(tk_softmax(NULL, out), TILEKILN_INVALID, "kernel `kernels::softmax`: `x` is NULL");
    REFUSED(tk_softmax(VIEW(NULL, TILEKILN_F32, 2, 3, 4), out), TILEKILN_INVALID, "the data of `x` is NULL");
    REFUSED(tk_softmax(VIEW(x, 99, 2, 3, 4), out), TILEKILN_INVALID, "`x` has the unknown type 99");
    REFUSED(tk_softmax(VIEW(x, TILEKILN_F32, 17, 1), out), TILEKILN_INVALID, "`x` has the rank 17");
    REFUSED(tk_softmax(VIEW(x, TILEKILN_I32, 2, 3, 4), out), TILEKILN_INVALID,
            "`x` is i32[3, 4], but must be f32[R, C]");
    REFUSED(tk_softmax(VIEW(x, TILEKILN_F32, 2, -3, 4), out), TILEKILN_INVALID, "axis 0 of `x` has the extent -3");
    REFUSED(tk_softmax(VIEW(x, TILEKILN_F32, 2, 1LL << 40, 1LL << 40), out), TILEKILN_INVALID, "limit of 2^48 bytes");
    REFUSED(tk_softmax(VIEW((char *)x + 1, TILEKILN_F32, 2, 1, 1), out), TILEKILN_INVALID, "not aligned to 4 bytes");
    REFUSED(tk_softmax(VIEW(x, TILEKILN_F32, 2, 4, 3), out), TILEKILN_INVALID, "must be f32[R, C], where R = 4, C = 3");
    REFUSED(tk_softmax(out, out), TILEKILN_INVALID, "`y` is written to, but shares memory with `x`");
    odd.strides = (const int64_t[]){3, 1};
    REFUSED(tk_softmax(in, &odd), TILEKILN_INVALID, "`y` is written to, but overlaps itself");
    odd.strides = (const int64_t[]){-4, 1};
    REFUSED(tk_softmax(in, &odd), TILEKILN_INVALID, "axis 0 of `y` has the negative stride -4");
    REFUSED(tk_scale(VIEW(x, TILEKILN_F16, 1, 4), 2, VIEW(y, TILEKILN_F32, 1, 4)), TILEKILN_INVALID,
            "`y` is f32[4], but must be f16[N] (the instances are T = f32; T = f16)");
    REFUSED(tk_lower(VIEW(x, TILEKILN_F32, 2, 3, 3), VIEW(y, TILEKILN_F32, 1, 1)), TILEKILN_INVALID,
            "f32[N / 2], where N = 3");
    REFUSED(tk_set_threads(-1), TILEKILN_INVALID, "not -1");
    REFUSED(tk_set_rung("sm_80"), TILEKILN_INVALID, "`sm_80` is not a rung");
    (void)CHECK(y[0] == 7 && y[1] == 0);

    int32_t keys[] = {1, -1};
    bool seen[2];
    REFUSED(tk_occurs(VIEW(keys, TILEKILN_I32, 1, 2), VIEW(seen, TILEKILN_BOOL, 1, 2)), TILEKILN_ASSERTION,
            "a \"key\" is <negative> */ 100%s ?\?/ \\");
    (void)CHECK(!tk_softmax(VIEW(NULL, TILEKILN_F32, 2, 0, 4), VIEW(NULL, TILEKILN_F32, 2, 0, 4)) && !*tk_error());
}

int main(void) {
    pthread_t others[3];
    int status;
    check_refusals();
    (void)CHECK(!tk_set_threads(4));
    (void)CHECK(!pthread_barrier_init(&callers_exist, NULL, 4));
    for (int at = 0; at < 3; at++) (void)CHECK(!pthread_create(&others[at], NULL, check_together, NULL));
    check_together(NULL);
    for (int at = 0; at < 3; at++) pthread_join(others[at], NULL);
    if (fork() == 0) {
        check_softmax(NULL);
        return 0;
    }
    (void)CHECK(wait(&status) > 0 && status == 0);
    puts(tk_last_artifact());
    return 0;
}
