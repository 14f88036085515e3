/* Which rungs the processor has, and the settings of the process. */

enum { MOST_THREADS = 1024 };

/* The rungs, best first. */
#if defined(__x86_64__)
#include <cpuid.h>
static const Text RUNGS[] = {"x86-64-v4", "x86-64-v3", "x86-64-v2"};
#else
#if defined(__linux__)
#include <sys/auxv.h>
#endif
static const Text RUNGS[] = {"aarch64"};
#endif

enum { RUNG_COUNT = sizeof RUNGS / sizeof *RUNGS };

/* The processor has the rungs from `best`. `cores` is 0 if TILEKILN_THREADS is bad. */
static struct { int best, cores; bool extended; } machine;
static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
static atomic_int chosen_threads, chosen_rung = -1;

#if defined(__x86_64__)
static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The levels of the psABI. The system must save the wide registers too. */
static void survey_processor(void) {
    unsigned a, b, d, basic = 0, seventh = 0, vnni = 0, extra = 0, saved = 0;
    __get_cpuid(1, &a, &b, &basic, &d);
    __get_cpuid_count(7, 0, &a, &seventh, &vnni, &d);
    __get_cpuid(0x80000001, &a, &b, &extra, &d);
    if (has(basic, bit_OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    bool v2 = has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B);
    bool v3 = v2 && has(saved, 0x06) && has(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) &&
              has(seventh, bit_AVX2 | bit_BMI | bit_BMI2) && has(extra, bit_LZCNT);
    bool v4 = v3 && has(saved, 0xe0) &&
              has(seventh, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
    machine.best = RUNG_COUNT - v2 - v3 - v4;
    machine.extended = has(vnni, bit_AVX512VNNI);
}
#else
static void survey_processor(void) {
#if defined(__linux__)
    machine.extended = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
}
#endif

static void survey(void) {
    survey_processor();
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
    machine.cores = cores < 1 ? 1 : cores > MOST_THREADS ? MOST_THREADS : (int)cores;
    const char *setting = getenv("TILEKILN_THREADS");
    if (setting && *setting) {
        char *end;
        long threads = strtol(setting, &end, 10);
        machine.cores = *end == 0 && threads >= 1 && threads <= MOST_THREADS ? (int)threads : 0;
    }
}

int @_set_threads(int threads) {
    *message = 0;
    if (threads < 0 || threads > MOST_THREADS) return FAIL(INVALID, "threads must be from 0 to 1024, not %d", threads);
    chosen_threads = threads;
    return TILEKILN_OK;
}

int @_set_rung(const char *rung) {
    int number = rung ? 0 : -1;
    *message = 0;
    pthread_once(&surveyed, survey);
    while (rung && number < RUNG_COUNT && strcmp(rung, RUNGS[number]) != 0) number++;
    if (number == RUNG_COUNT) return FAIL(INVALID, "`%s` is not a rung of this kind of processor", rung);
    if (rung && number < machine.best) return FAIL(UNSUPPORTED, "this CPU cannot run %s", rung);
    chosen_rung = number;
    return TILEKILN_OK;
}
