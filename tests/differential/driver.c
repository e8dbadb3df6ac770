/* Runs each generated sequence from a seeded state, and prints the state that it leaves.
 * Usage: app SEED ROUNDS [threads] [signals]. The layout's constants come from layout.rs. */
#include <asm/prctl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

/* switch.s knows the offsets up to `vectors`, and layout.rs all of them. */
struct machine {
    uint64_t general[16], flags, mxcsr, masks[8];
    uint8_t vectors[32][64], globals[GLOBALS_LEN], window[WINDOW_LEN];
};

struct sequence {
    void (*code)(void);
    uint64_t general[16], flags;
};

extern const struct sequence sequences[], sequences_end[];
void run_from_before(void (*code)(void));

struct machine before, after;
_Alignas(64) uint8_t globals[GLOBALS_LEN];
_Thread_local uint64_t thread_word;

static uint8_t *const window = (uint8_t *)WINDOW;
/* The test finds each run in the trace between a write to `marks[0]` and one to `marks[1]`. */
static volatile uint64_t *const marks = (uint64_t *)MARKS;
static volatile uint64_t *signal_count;
static volatile sig_atomic_t timer_is_set;

static uint64_t next_random(uint64_t *state) {
    uint64_t mixed = (*state += 0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

/* With the block at a known low address, pointers are the same in every run and fit in 32 bits. */
static void *allocate_around_window(void) {
    /* In steps, since the kernel refuses any one request that is larger than its memory. */
    for (intptr_t missing; (missing = WINDOW - 4096 - (intptr_t)sbrk(0)) > 0;)
        if (sbrk(missing < 1 << 26 ? missing : 1 << 26) == (void *)-1) return NULL;
    uint8_t *block = malloc(4 * 4096);
    return block && block < window && (uint8_t *)(marks + 2) < block + 4 * 4096 ? block : NULL;
}

static int fill_and_free(volatile uint8_t *block) {
    volatile uint8_t *freed = (uint8_t *)FREED;
    if (block + 64 > freed || freed + FREED_LEN + 64 > block + 2 * 4096) return 0;
    for (int at = 0; at < FREED_LEN; at++) freed[at] = 7 * at;
    free((void *)block);
    return 1;
}

static void on_timer(int number) {
    ++*signal_count;
    timer_is_set = 0;
}

static void *do_nothing(void *argument) { return argument; }

static void run(const struct sequence *sequence) {
    memcpy(window, before.window, WINDOW_LEN);
    memcpy(globals, before.globals, GLOBALS_LEN);
    marks[0] = sequence - sequences;
    run_from_before(sequence->code);
    marks[1] = sequence - sequences;
    memcpy(after.window, window, WINDOW_LEN);
    memcpy(after.globals, globals, GLOBALS_LEN);
}

int main(int argc, char **argv) {
    uint64_t random = strtoull(argv[1], NULL, 10), delays = 0;
    int rounds = atoi(argv[2]), signals = 0;
    void *block = allocate_around_window();
    if (!block || syscall(SYS_arch_prctl, ARCH_SET_GS, GS_BASE)) return fputs("cannot set up memory\n", stderr), 2;
    /* Nothing may be allocated once the next block is freed. */
    static char output[4096];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    void *next = malloc(2 * 4096);
    signal_count = calloc(1, sizeof *signal_count);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    for (int i = 3; i < argc; i++) {
        pthread_t thread;
        signals |= !strcmp(argv[i], "signals");
        if (strcmp(argv[i], "threads")) continue;
        if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL)) return 2;
    }
    if (!fill_and_free(next)) return fputs("the next block is elsewhere\n", stderr), 2;

    for (const struct sequence *sequence = sequences; sequence < sequences_end; sequence++) {
        static struct machine first;
        for (size_t at = 0; at < sizeof before; at += 8) {
            uint64_t word = next_random(&random);
            memcpy((char *)&before + at, &word, 8);
        }
        memcpy(before.general, sequence->general, sizeof before.general);
        before.flags = sequence->flags;
        before.mxcsr = 0x1f80;
        run(sequence);
        first = after;
        /* A round that differs from the first is the one to print. */
        for (int round = 1; round < rounds && !memcmp(&first, &after, sizeof after); round++) {
            /* A periodic timer could outrun a slow recorder, and the program would never advance. */
            if (signals && !timer_is_set) {
                timer_is_set = 1;
                setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10 + next_random(&delays) % 20}, NULL);
            }
            run(sequence);
        }
        fwrite(&after, sizeof after, 1, stdout);
        fflush(stdout);
    }
    free(block);
    return 0;
}
