#include "test/unit/scheduler/seeded.h"

void for_each_seed(unsigned usual, void (*check)(unsigned seed))
{
    const char *only = getenv("SEED");
    const char *many = getenv("SEEDS");
    unsigned first = only ? (unsigned)strtoul(only, NULL, 10) : 1;
    unsigned last = only ? first : many ? (unsigned)strtoul(many, NULL, 10) : usual;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (unsigned seed = first; seed <= last; seed++) {
        check(seed);
    }
}

int seeded_roll(uint64_t *random, int below)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (int)((*random >> 33) % (unsigned)below);
}

void seeded_act(struct world *world, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *step = xvasprintf(format, args);
    va_end(args);
    if (getenv("SEED")) {
        printf("%s;\n", step);
    }
    world_do(world, "%s", step);
}
