/* The types of the tables that describe the kernels, and the state of a calling thread.
   The command joins the header, this file, machine.c, pool.c, arguments.c, launch.c and the tables into one unit. */

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIST(type, name) size_t name##_count; const type *name
#define EACH(item, owner, name) for (item = (owner)->name; item && item < (owner)->name + (owner)->name##_count; item++)

typedef uint32_t Entry(const uint64_t *words, uint8_t *scratch, uint64_t first, uint64_t last);

typedef struct Size {
    enum { OP_const, OP_dim, OP_add, OP_sub, OP_mul, OP_div, OP_div_floor, OP_div_ceil, OP_min, OP_max } op;
    int64_t value;
    const struct Size *operands;
} Size;

typedef struct { enum { DEFINED, EQUALS, FITS_I32, AT_MOST } rule; Size size, other; const char *text; } Check;

/* A flag is a scalar with a required value. */
typedef struct {
    const char *name, *type;
    enum { READ, WRITE, SCALAR, FLAG_FALSE, FLAG_TRUE } role;
    int32_t dtype;
    LIST(Size, shape);
} Param;

typedef struct { int32_t dtype; bool zeroed; size_t region; LIST(Size, shape); } Temp;

/* `slot` counts the parameters, and then the temps. */
typedef struct { enum { ADDRESS, STRIDE, SIZE, BITS, SPAN, STREAMING } kind; size_t slot, axis; Size size; } Word;

typedef struct { Size length; uint64_t capacity, step; } Cut;
typedef struct { double cycles; LIST(Size, factors); } Term;
typedef struct { Entry *entry; size_t scratch; LIST(Word, words); LIST(Cut, cuts); LIST(Term, work); } Grid;
typedef struct { size_t dim; int power; } Class;
typedef struct { uint64_t nanoseconds; LIST(Class, classes); } Measurement;
typedef const char *Text;

typedef struct {
    const char *name, *rung;
    /* Whether it uses the rung's optional dots of bytes, and whether it runs only where it was measured. */
    bool extended, needs_measurement;
    LIST(Measurement, measured);
    LIST(Check, guards);
    LIST(Temp, temps);
    LIST(Grid, grids);
    LIST(Text, assertions);
} Artifact;

typedef struct { LIST(Text, dims); LIST(Param, params); LIST(Check, checks); LIST(Artifact, artifacts); } Instance;

/* `built` lists the instances, for a message. */
typedef struct { const char *path, *built; LIST(Instance, instances); } Kernel;

static _Thread_local char message[1024];
static _Thread_local const char *latest_artifact = "";

/* Adds to the message. */
__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    size_t used = strlen(message);
    va_list values;
    va_start(values, format);
    vsnprintf(message + used, sizeof message - used, format, values);
    va_end(values);
}

#define FAIL(status, ...) (say(__VA_ARGS__), TILEKILN_##status)

const char *@_error(void) { return message; }

const char *@_last_artifact(void) { return latest_artifact; }

/* False on overflow, a divisor that is not positive, or a remainder from an exact division. */
static bool evaluate(const Size *size, const int64_t *dims, int64_t *result) {
    int64_t a, b;
    if (size->op == OP_const || size->op == OP_dim) {
        *result = size->op == OP_dim ? dims[size->value] : size->value;
        return true;
    }
    if (!evaluate(&size->operands[0], dims, &a) || !evaluate(&size->operands[1], dims, &b)) return false;
    switch (size->op) {
    case OP_add: return !__builtin_add_overflow(a, b, result);
    case OP_sub: return !__builtin_sub_overflow(a, b, result);
    case OP_mul: return !__builtin_mul_overflow(a, b, result);
    case OP_min: *result = a < b ? a : b; return true;
    case OP_max: *result = a > b ? a : b; return true;
    default:
        if (b <= 0 || (size->op == OP_div && a % b != 0)) return false;
        *result = a / b - (a % b < 0) + (size->op == OP_div_ceil && a % b != 0);
        return true;
    }
}

static bool holds(const Check *check, const int64_t *dims) {
    int64_t value, other;
    if (!evaluate(&check->size, dims, &value) || !evaluate(&check->other, dims, &other)) return false;
    switch (check->rule) {
    case EQUALS: return value == other;
    case FITS_I32: return value >= INT32_MIN && value <= INT32_MAX;
    case AT_MOST: return value <= other;
    default: return true;
    }
}
