/* What must hold of a launch's arguments. The rules are those of the runtime in Rust. */

enum { MOST_AXES = 16, TYPES = 15 };
#define MOST_EXTENT ((int64_t)1 << 40)
#define MOST_BYTES ((uint64_t)1 << 48)

static const uint8_t TYPE_BYTES[TYPES] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1, 1};
static const Text TYPE_NAMES[TYPES] = {
    "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2",
};

/* A checked view. An axis that is never stepped along has a stride of 1. */
typedef struct {
    uint8_t *data;
    int32_t dtype, rank;
    int64_t shape[MOST_AXES];
    uint64_t strides[MOST_AXES];
    /* The size of its elements side by side, and the distance from the first to the end of the furthest. */
    uint64_t bytes, reach;
} Slot;

/* Completes a slot from its type and its shape. Without strides it is row-major. */
static int measure(Slot *slot, const int64_t *strides, const char *name) {
    uint64_t unit = TYPE_BYTES[slot->dtype], count = 1, furthest = 0;
    bool is_empty = false, is_huge = false;
    for (int axis = slot->rank - 1; axis >= 0; axis--) {
        int64_t extent = slot->shape[axis];
        if (extent < 0 || extent > MOST_EXTENT) {
            return FAIL(INVALID, "axis %d of %s has the extent %" PRId64 ", outside 0 to 2^40", axis, name, extent);
        }
        if (extent > 1 && strides && strides[axis] < 0) {
            return FAIL(INVALID, "axis %d of %s has the negative stride %" PRId64, axis, name, strides[axis]);
        }
        uint64_t step, stride = slot->strides[axis] = extent <= 1 ? 1 : strides ? (uint64_t)strides[axis] : count;
        is_empty |= extent == 0;
        is_huge |= __builtin_mul_overflow(count, extent, &count) || count > MOST_BYTES / unit;
        is_huge |= __builtin_mul_overflow(stride, extent - 1, &step) || step > MOST_BYTES / unit;
        furthest += step;
    }
    if (is_huge && !is_empty) return FAIL(INVALID, "%s is over the limit of 2^48 bytes", name);
    slot->bytes = is_empty ? 0 : count * unit;
    slot->reach = is_empty ? 0 : (furthest + 1) * unit;
    return TILEKILN_OK;
}

static int admit(Slot *slot, const tilekiln_tensor *given, const char *name) {
    if (!given) return FAIL(INVALID, "%s is NULL", name);
    if (given->dtype < 0 || given->dtype >= TYPES) return FAIL(INVALID, "%s has the unknown type %d", name, given->dtype);
    if (given->rank < 0 || given->rank > MOST_AXES) return FAIL(INVALID, "%s has the rank %d", name, given->rank);
    if (given->rank > 0 && !given->shape) return FAIL(INVALID, "the shape of %s is NULL", name);
    slot->data = given->data, slot->dtype = given->dtype, slot->rank = given->rank;
    for (int axis = 0; axis < slot->rank; axis++) slot->shape[axis] = given->shape[axis];
    int status = measure(slot, given->strides, name), unit = TYPE_BYTES[slot->dtype];
    if (status || slot->bytes == 0) {
        /* The code may form addresses in an empty tensor, though it reads none. */
        static uint64_t nothing;
        slot->data = (uint8_t *)&nothing;
        return status;
    }
    if (!slot->data) return FAIL(INVALID, "the data of %s is NULL", name);
    if ((uintptr_t)slot->data % unit) return FAIL(INVALID, "%s is not aligned to %d bytes", name, unit);
    return TILEKILN_OK;
}

static int mismatch(const Param *param, const Slot *slot) {
    say("%s is %s[", param->name, TYPE_NAMES[slot->dtype]);
    for (int axis = 0; axis < slot->rank; axis++) say("%s%" PRId64, axis ? ", " : "", slot->shape[axis]);
    return FAIL(INVALID, "], but must be %s", param->type);
}

static bool suits(const Param *param, const Slot *slot) {
    if (slot->dtype != param->dtype || (size_t)slot->rank != param->shape_count) return false;
    for (int axis = 0; axis < slot->rank; axis++) {
        if (param->shape[axis].op == OP_const && param->shape[axis].value != slot->shape[axis]) return false;
    }
    return param->role < FLAG_FALSE || (*slot->data != 0) == (param->role == FLAG_TRUE);
}

/* Finds the first instance whose types, ranks, static sizes and flags match. The one that got furthest is blamed. */
static int match(const Kernel *kernel, const Slot *slots, const Instance **found) {
    const Instance *instance;
    size_t most = 0;
    *found = kernel->instances;
    EACH(instance, kernel, instances) {
        size_t good = 0;
        while (good < instance->params_count && suits(&instance->params[good], &slots[good])) good++;
        if (good > most) most = good, *found = instance;
        if (good == instance->params_count) return TILEKILN_OK;
    }
    mismatch(&(*found)->params[most], &slots[most]);
    return FAIL(INVALID, "%s", kernel->built);
}

static int with_sizes(const Instance *instance, const int64_t *dims) {
    for (size_t dim = 0; dim < instance->dims_count; dim++) {
        say("%s %s = %" PRId64, dim ? "," : ", where", instance->dims[dim], dims[dim]);
    }
    return TILEKILN_INVALID;
}

/* Reads each dimension from the first extent that it stands for, and checks all that depends on them. */
static int read_dims(const Instance *instance, const Slot *slots, int64_t *dims) {
    const Param *params = instance->params;
    const Check *check;
    for (size_t at = instance->params_count; at-- > 0;) {
        for (int axis = slots[at].rank; axis-- > 0;) {
            if (params[at].shape[axis].op == OP_dim) dims[params[at].shape[axis].value] = slots[at].shape[axis];
        }
    }
    for (size_t at = 0; at < instance->params_count; at++) {
        for (int axis = 0; axis < slots[at].rank; axis++) {
            int64_t extent;
            if (evaluate(&params[at].shape[axis], dims, &extent) && extent == slots[at].shape[axis]) continue;
            mismatch(&params[at], &slots[at]);
            return with_sizes(instance, dims);
        }
    }
    EACH(check, instance, checks) {
        if (holds(check, dims)) continue;
        say("%s", check->text);
        return with_sizes(instance, dims);
    }
    return TILEKILN_OK;
}

/* Whether some stride does not pass the furthest offset that the smaller ones reach. */
static bool may_overlap_itself(const Slot *slot) {
    for (int axis = 0; axis < slot->rank && slot->bytes; axis++) {
        uint64_t furthest = 0;
        for (int other = 0; other < slot->rank; other++) {
            if (other == axis || slot->strides[other] > slot->strides[axis]) continue;
            furthest += slot->strides[other] * (slot->shape[other] - 1);
        }
        if (slot->shape[axis] > 1 && slot->strides[axis] <= furthest) return true;
    }
    return false;
}

static int check_overlaps(const Instance *instance, const Slot *slots) {
    const Param *params = instance->params;
    for (size_t at = 0; at < instance->params_count; at++) {
        if (params[at].role != WRITE || slots[at].bytes == 0) continue;
        if (may_overlap_itself(&slots[at])) return FAIL(INVALID, "%s is written to, but overlaps itself", params[at].name);
        for (size_t other = 0; other < instance->params_count; other++) {
            uintptr_t a = (uintptr_t)slots[at].data, b = (uintptr_t)slots[other].data;
            if (other == at || slots[other].bytes == 0 || a >= b + slots[other].reach || b >= a + slots[at].reach) continue;
            return FAIL(INVALID, "%s is written to, but shares memory with %s", params[at].name, params[other].name);
        }
    }
    return TILEKILN_OK;
}
