/* loader FILE BASE ENTRY WORDS SCRATCH: maps FILE at BASE, runs one task of the grid at ENTRY, and saves the memory. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef CONVENTION uint32_t (*Entry)(uint64_t words, uint64_t scratch, uint64_t first, uint64_t last);

int main(int count, char **arguments) {
    if (count != 6) return 2;
    uint64_t numbers[4];
    for (int i = 0; i < 4; i++) numbers[i] = strtoull(arguments[2 + i], NULL, 10);

    FILE *file = fopen(arguments[1], "r+b");
    if (!file || fseek(file, 0, SEEK_END)) return perror(arguments[1]), 1;
    size_t size = ftell(file);
    char *base = (char *)numbers[0];
    if (mmap(base, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != base)
        return fputs("the image's address is taken\n", stderr), 1;
    rewind(file);
    if (fread(base, 1, size, file) != size) return perror("read"), 1;
    __builtin___clear_cache(base, base + size);

    printf("status %u\n", ((Entry)numbers[1])(numbers[2], numbers[3], 0, 1));
    rewind(file);
    return fwrite(base, 1, size, file) != size || fclose(file);
}
