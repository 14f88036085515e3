/* A launch: selects an artifact, places its temps, cuts its grids and runs them, as the runtime in Rust does. */

#define CYCLES_PER_THREAD 15000.0
#define STREAMING_BYTES ((uint64_t)16 << 20)
#define MOST_TASKS ((uint64_t)1 << 40)
#define UNMEASURED UINT64_MAX

typedef struct {
    const Instance *instance;
    const Artifact *artifact;
    const int64_t *dims;
    /* The parameters, and then the temps. */
    Slot *slots;
    uint64_t threads;
} Call;

static uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

/* The least time that was measured for sizes that round up to the same powers of two. */
static uint64_t latency(const Artifact *artifact, const int64_t *dims) {
    const Measurement *row;
    const Class *class;
    uint64_t least = UNMEASURED;
    EACH(row, artifact, measured) {
        bool fits = true;
        EACH(class, row, classes) {
            fits &= class->power == (dims[class->dim] <= 1 ? 0 : 64 - __builtin_clzll(dims[class->dim] - 1));
        }
        if (fits && row->nanoseconds < least) least = row->nanoseconds;
    }
    return least;
}

/* The best rung that has an artifact for the call wins. Within it: the least measured time, and then the first. */
static const Artifact *select_artifact(const Instance *instance, const int64_t *dims) {
    int only = chosen_rung;
    for (int rung = machine.best; rung < RUNG_COUNT; rung++) {
        const Artifact *artifact, *best = NULL;
        const Check *guard;
        uint64_t least = UNMEASURED;
        if (only >= 0 && rung != only) continue;
        EACH(artifact, instance, artifacts) {
            if (strcmp(artifact->rung, RUNGS[rung]) != 0 || (artifact->extended && !machine.extended)) continue;
            uint64_t time = latency(artifact, dims);
            bool fits = time != UNMEASURED || !artifact->needs_measurement;
            EACH(guard, artifact, guards) fits = fits && holds(guard, dims);
            if (fits && (!best || time < least)) best = artifact, least = time;
        }
        if (best) return best;
    }
    return NULL;
}

static int size_of(const Call *call, const Size *size, int64_t *value) {
    if (evaluate(size, call->dims, value)) return TILEKILN_OK;
    say("a size overflows or does not divide");
    return with_sizes(call->instance, call->dims);
}

/* Each region of the workspace is as large as its largest temp. */
static int place_temps(const Call *call) {
    size_t count = call->artifact->temps_count;
    if (count == 0) return TILEKILN_OK;
    const Temp *temps = call->artifact->temps;
    Slot *slots = call->slots + call->instance->params_count;
    uint64_t ends[count + 1];
    memset(ends, 0, sizeof ends);
    for (size_t at = 0; at < count; at++) {
        Slot *slot = &slots[at];
        int status = TILEKILN_OK;
        slot->dtype = temps[at].dtype, slot->rank = (int32_t)temps[at].shape_count;
        for (int axis = 0; axis < slot->rank && !status; axis++) {
            status = size_of(call, &temps[at].shape[axis], &slot->shape[axis]);
            if (!status && slot->shape[axis] < 0) slot->shape[axis] = 0;
        }
        if (status || (status = measure(slot, NULL, "a temp"))) return status;
        uint64_t *end = &ends[temps[at].region + 1], bytes = divide_up(slot->bytes, ALIGNMENT) * ALIGNMENT;
        if (bytes > *end) *end = bytes;
    }
    for (size_t region = 0; region < count; region++) ends[region + 1] += ends[region];
    uint8_t *workspace = reserve(WORKSPACE_BLOCK, ends[count]);
    if (!workspace) return FAIL(OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes for temps", ends[count]);
    for (size_t at = 0; at < count; at++) {
        slots[at].data = workspace + ends[temps[at].region];
        if (temps[at].zeroed) memset(slots[at].data, 0, slots[at].bytes);
    }
    return TILEKILN_OK;
}

/* A span that gives as many as one of `longest` would, all nearly equal. */
static uint64_t balance(const Cut *cut, uint64_t length, uint64_t longest) {
    uint64_t span = divide_up(divide_up(length, divide_up(length, longest)), cut->step) * cut->step;
    return span < cut->capacity ? span : cut->capacity;
}

/* Shortens spans until the tasks keep the threads evenly busy, and returns their number. */
static uint64_t split(const Grid *grid, const int64_t *lengths, uint64_t *spans, uint64_t threads) {
    const Cut *cuts = grid->cuts;
    for (size_t at = 0; at < grid->cuts_count; at++) spans[at] = balance(&cuts[at], lengths[at], cuts[at].capacity);
    for (;;) {
        uint64_t tasks = 1, most = 1, widest = 0;
        for (size_t at = 0; at < grid->cuts_count; at++) {
            if (__builtin_mul_overflow(tasks, divide_up(lengths[at], spans[at]), &tasks)) return UINT64_MAX;
            if (divide_up(spans[at], cuts[at].step) > most) most = divide_up(spans[at], cuts[at].step), widest = at;
        }
        if (most == 1 || tasks >= 100 * threads || 100 * tasks >= 90 * divide_up(tasks, threads) * threads) return tasks;
        spans[widest] = balance(&cuts[widest], lengths[widest], (most - 1) * cuts[widest].step);
    }
}

static uint64_t threads_for(const Call *call, const Grid *grid) {
    const Term *term;
    const Size *factor;
    double cycles = 0;
    EACH(term, grid, work) {
        double product = term->cycles;
        int64_t value;
        EACH(factor, term, factors) product *= !evaluate(factor, call->dims, &value) ? 1 : value > 0 ? (double)value : 0;
        cycles += product;
    }
    double wanted = cycles / CYCLES_PER_THREAD;
    return wanted >= (double)call->threads ? call->threads : wanted >= 1 ? (uint64_t)wanted : 1;
}

/* A rehearsal does all that can fail, but runs nothing. */
static int run_grid(const Call *call, const Grid *grid, bool is_rehearsal) {
    int64_t lengths[grid->cuts_count + 1], value;
    uint64_t spans[grid->cuts_count + 1], words[grid->words_count + 1];
    int status;
    for (size_t at = 0; at < grid->cuts_count; at++) {
        if ((status = size_of(call, &grid->cuts[at].length, &lengths[at])) || lengths[at] <= 0) return status;
    }
    Job job = {.entry = grid->entry, .words = words, .threads = threads_for(call, grid)};
    job.tasks = split(grid, lengths, spans, job.threads);
    if (job.tasks > MOST_TASKS) return FAIL(UNSUPPORTED, "a grid is over the limit of 2^40 iterations");
    if (job.threads > job.tasks) job.threads = job.tasks;
    for (size_t at = 0; at < grid->words_count; at++) {
        const Word *word = &grid->words[at];
        const Slot *slot = &call->slots[word->slot];
        words[at] = 0;
        switch (word->kind) {
        case ADDRESS: words[at] = (uintptr_t)slot->data; break;
        case STRIDE: words[at] = slot->strides[word->axis]; break;
        case BITS: memcpy(&words[at], slot->data, slot->bytes); break;
        case SPAN: words[at] = spans[word->axis]; break;
        case STREAMING: words[at] = word->slot < call->instance->params_count && slot->bytes >= STREAMING_BYTES; break;
        case SIZE:
            if ((status = size_of(call, &word->size, &value))) return status;
            words[at] = (uint64_t)value;
        }
    }
    job.scratch_bytes = divide_up(grid->scratch, ALIGNMENT) * ALIGNMENT;
    job.scratch = reserve(SCRATCH_BLOCK, job.threads * job.scratch_bytes);
    if (!job.scratch) return FAIL(OUT_OF_MEMORY, "cannot allocate scratch for %" PRIu64 " threads", job.threads);
    uint32_t failed = is_rehearsal ? 0 : run_job(&job);
    if (failed == 0) return TILEKILN_OK;
    return FAIL(ASSERTION, "%s", failed <= call->artifact->assertions_count ? call->artifact->assertions[failed - 1] : "");
}

/* A kernel may store any byte but zero for true, and a caller's bool must be 1. */
static void mend_bools(const Slot *slot, int axis, uint8_t *at) {
    if (axis == slot->rank) {
        *at = *at != 0;
        return;
    }
    for (int64_t step = 0; step < slot->shape[axis]; step++) mend_bools(slot, axis + 1, at + step * slot->strides[axis]);
}

static int attempt(const Kernel *kernel, const tilekiln_tensor *const *given, size_t most_slots, size_t most_dims) {
    const Param *params = kernel->instances->params;
    const Grid *grid;
    size_t count = kernel->instances->params_count;
    int64_t dims[most_dims + 1];
    int threads = chosen_threads, status = TILEKILN_OK;
    Call call = {.dims = dims, .threads = threads ? threads : machine.cores};
    if (call.threads == 0) return FAIL(INVALID, "TILEKILN_THREADS must be a number from 1 to 1024");
    if (!(call.slots = reserve(SLOTS_BLOCK, most_slots * sizeof(Slot)))) return FAIL(OUT_OF_MEMORY, "out of memory");
    for (size_t at = 0; at < count && !status; at++) status = admit(&call.slots[at], given[at], params[at].name);
    if (status || (status = match(kernel, call.slots, &call.instance))) return status;
    if ((status = read_dims(call.instance, call.slots, dims))) return status;
    if ((status = check_overlaps(call.instance, call.slots))) return status;
    call.artifact = select_artifact(call.instance, dims);
    if (!call.artifact) return FAIL(UNSUPPORTED, "this library has no code for the CPU's rungs, or for the one that is set");
    if ((status = place_temps(&call))) return status;
    EACH(grid, call.artifact, grids) if ((status = run_grid(&call, grid, true))) return status;
    EACH(grid, call.artifact, grids) if ((status = run_grid(&call, grid, false))) break;
    for (size_t at = 0; at < count; at++) {
        const Slot *slot = &call.slots[at];
        if (params[at].role == WRITE && slot->dtype == TILEKILN_BOOL && slot->bytes) mend_bools(slot, 0, slot->data);
    }
    latest_artifact = call.artifact->name;
    return status;
}

static int launch(const Kernel *kernel, const tilekiln_tensor *const *given, size_t most_slots, size_t most_dims) {
    pthread_once(&surveyed, survey);
    pthread_once(&opened, open_pool);
    *message = 0, latest_artifact = "";
    int status = attempt(kernel, given, most_slots, most_dims);
    if (status) {
        char cause[sizeof message];
        strcpy(cause, message);
        *message = 0;
        say("kernel `%s`: %s", kernel->path, cause);
    }
    return status;
}
