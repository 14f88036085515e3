/* The workers, and the memory that a calling thread keeps between launches.
   The pool serves one grid at a time. A second caller works alone. */

enum { SPINS = 1 << 12, STACK_BYTES = 8 << 20, ALIGNMENT = 256 };

typedef struct {
    Entry *entry;
    const uint64_t *words;
    /* A stretch of `scratch_bytes` for each thread. */
    uint8_t *scratch;
    uint64_t scratch_bytes, tasks, threads;
    atomic_uint_fast64_t next;
    atomic_uint status;
} Job;

/* `turn` is held for a whole job. `lock` guards the rest, and the atomics may be watched without it. */
static struct {
    pthread_mutex_t turn, lock;
    pthread_cond_t posted, finished;
    Job *job;
    atomic_int seats, working;
    int started;
    bool closing;
    pthread_t workers[MOST_THREADS];
} pool = {
    .turn = PTHREAD_MUTEX_INITIALIZER,
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .posted = PTHREAD_COND_INITIALIZER,
    .finished = PTHREAD_COND_INITIALIZER,
};

/* A thread claims many tasks at first, which is cheap, and one at the end, which is fair. */
static void work(Job *job, int seat) {
    uint_fast64_t first = job->next;
    while (first < job->tasks && job->status == 0) {
        uint64_t share = job->threads == 1 ? job->tasks : (job->tasks - first) / (2 * job->threads);
        uint64_t last = first + (share ? share : 1);
        if (!atomic_compare_exchange_weak(&job->next, &first, last)) continue;
        unsigned status = job->entry(job->words, job->scratch + seat * job->scratch_bytes, first, last);
        if (status) job->status = status;
        first = job->next;
    }
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void *serve(void *unused) {
    for (;;) {
        for (int spin = 0; spin < SPINS && pool.seats == 0; spin++) relax();
        pthread_mutex_lock(&pool.lock);
        while (pool.seats == 0 && !pool.closing) pthread_cond_wait(&pool.posted, &pool.lock);
        if (pool.closing) {
            pthread_mutex_unlock(&pool.lock);
            return unused;
        }
        Job *job = pool.job;
        int seat = pool.seats--;
        pool.working++;
        pthread_mutex_unlock(&pool.lock);
        work(job, seat);
        pthread_mutex_lock(&pool.lock);
        if (--pool.working == 0) pthread_cond_signal(&pool.finished);
        pthread_mutex_unlock(&pool.lock);
    }
}

/* If the system gives fewer workers, the job is done by fewer. */
static void hire(int workers) {
    pthread_attr_t attributes;
    if (pool.started >= workers || pthread_attr_init(&attributes) != 0) return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (pool.started < workers && pthread_create(&pool.workers[pool.started], &attributes, serve, NULL) == 0) {
        pool.started++;
    }
    pthread_attr_destroy(&attributes);
}

static uint32_t run_job(Job *job) {
    if (job->threads == 1 || pthread_mutex_trylock(&pool.turn) != 0) {
        job->threads = 1;
        work(job, 0);
        return job->status;
    }
    hire((int)job->threads - 1);
    pthread_mutex_lock(&pool.lock);
    pool.job = job;
    pool.seats = (int)job->threads - 1;
    pthread_cond_broadcast(&pool.posted);
    pthread_mutex_unlock(&pool.lock);
    work(job, 0);
    for (int spin = 0; spin < SPINS && pool.working > 0; spin++) relax();
    pthread_mutex_lock(&pool.lock);
    pool.seats = 0;
    while (pool.working > 0) pthread_cond_wait(&pool.finished, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    pthread_mutex_unlock(&pool.turn);
    return job->status;
}

/* Each key holds a block, which starts with its size. The system frees it when its thread ends. */
enum { SLOTS_BLOCK, SCRATCH_BLOCK, WORKSPACE_BLOCK, BLOCKS };
static pthread_key_t keys[BLOCKS];
static int keys_made;

/* The calling thread's block, with at least so many initialised bytes; NULL if there is no memory. */
static void *reserve(int which, uint64_t bytes) {
    if (which >= keys_made) return NULL;
    void *block = pthread_getspecific(keys[which]);
    if (!block || *(uint64_t *)block < bytes) {
        free(block);
        block = calloc(1, bytes + 2 * ALIGNMENT);
        if (pthread_setspecific(keys[which], block) != 0 || !block) {
            free(block);
            return NULL;
        }
        *(uint64_t *)block = bytes;
    }
    return (uint8_t *)block + 2 * ALIGNMENT - (uintptr_t)block % ALIGNMENT;
}

/* A child of `fork` has none of the workers, and its locks may have been held. */
static void forget_workers(void) {
    pool.turn = pool.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool.posted = pool.finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pool.started = pool.seats = pool.working = 0;
}

static pthread_once_t opened = PTHREAD_ONCE_INIT;

static void open_pool(void) {
    while (keys_made < BLOCKS && pthread_key_create(&keys[keys_made], free) == 0) keys_made++;
    pthread_atfork(NULL, NULL, forget_workers);
}

/* No worker may outlive its code, which `dlclose` unmaps. */
__attribute__((destructor)) static void close_pool(void) {
    if (pthread_mutex_trylock(&pool.turn) != 0) return;
    pthread_mutex_lock(&pool.lock);
    pool.closing = true;
    pthread_cond_broadcast(&pool.posted);
    pthread_mutex_unlock(&pool.lock);
    while (pool.started > 0) pthread_join(pool.workers[--pool.started], NULL);
}
