// Runs the grids of one launch from a shared library. Every number on stdin and stdout is a little-endian u64.
//
// In:  the number of blocks, and for each its length and its bytes;
//      the number of grids, and for each its symbol's length, its symbol, its scratch, its tasks, its number of words,
//      and for each word a block and a value. The block counts from 1, and its address is added; 0 stands for none.
// Out: the status, then the bytes of each block.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef uint32_t (*Entry)(const uint64_t *words, uint8_t *scratch, uint64_t first, uint64_t last);

enum { PAGE = 1 << 16, GUARD = 256 };

static const uint8_t ZEROS[GUARD];

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void take(void *bytes, uint64_t length) {
    if (fread(bytes, 1, length, stdin) != length) fail("the launch is cut short");
}

static uint64_t number(void) {
    uint64_t value;
    take(&value, sizeof value);
    return value;
}

// Memory that ends at a page which cannot be touched, and follows a guard of zeros.
static uint8_t *fenced(uint64_t length) {
    uint64_t open = (GUARD + length + PAGE - 1) / PAGE * PAGE;
    uint8_t *mapping = mmap(NULL, open + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + open, PAGE, PROT_NONE)) fail("out of memory");
    return mapping + open - length;
}

int main(int count, char **arguments) {
    if (count != 2) fail("usage: driver LIBRARY");
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library) fail(dlerror());

    uint64_t blocks = number(), lengths[blocks + 1], status = 0;
    uint8_t *starts[blocks + 1];
    starts[0] = NULL;
    for (uint64_t block = 1; block <= blocks; block++) {
        lengths[block] = number();
        take(starts[block] = fenced(lengths[block]), lengths[block]);
    }

    for (uint64_t grids = number(); grids > 0; grids--) {
        uint64_t letters = number();
        char symbol[letters + 1];
        take(symbol, letters);
        symbol[letters] = 0;
        Entry entry = (Entry)dlsym(library, symbol);
        if (!entry) fail(dlerror());
        uint64_t bytes = (number() + 63) / 64 * 64, tasks = number(), length = number(), words[length + 1];
        for (uint64_t word = 0; word < length; word++) {
            uint64_t block = number();
            words[word] = (uint64_t)starts[block] + number();
        }
        // Code may not count on what scratch holds, nor on getting all the tasks at once.
        uint8_t *scratch = memset(fenced(bytes), 0xff, bytes);
        if (!status) status = entry(words, scratch, tasks / 2, tasks);
        if (!status && tasks > 1) status = entry(words, scratch, 0, tasks / 2);
    }

    for (uint64_t block = 1; block <= blocks; block++) {
        if (memcmp(starts[block] - GUARD, ZEROS, GUARD)) fail("a byte before a tensor has changed");
    }
    fwrite(&status, sizeof status, 1, stdout);
    for (uint64_t block = 1; block <= blocks; block++) fwrite(starts[block], 1, lengths[block], stdout);
    return fflush(stdout) != 0;
}
