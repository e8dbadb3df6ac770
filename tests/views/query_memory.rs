//! `bytes_at` against what a program saw in its own blocks.

use anyhow::Result;
use support::{Program, hunt, run};

/// Each checkpoint is a write of its number to a block of 77 bytes, which gives it an event.
const PROGRAM: &str = r#"
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long *mark;
static long count;

static void check(unsigned char *bytes, size_t len)
{
    *mark = ++count;
    printf("%ld %ld %zu ", count, (long)bytes, len);
    for (size_t i = 0; i < len; i++)
        printf("%02x", bytes[i]);
    puts("");
}

int main(void)
{
    int ends[2];
    mark = malloc(77);
    pipe(ends);
    for (int round = 1; round <= 12; round++) {
        size_t size = 40 * round;
        unsigned char *block = calloc(size, 1);
        check(block, size);
        for (size_t i = 0; i < size; i += 3)
            block[i] = i * round;
        check(block, size);
        write(ends[1], "from the kernel", 15);
        read(ends[0], block + round, 15);
        check(block, size);
        unsigned char *fence = malloc(size);
        block = realloc(block, 3 * size);
        check(block, size);
        memset(block + size, round, 2 * size);
        check(block, 3 * size);
        free(block);
        free(fence);
    }
    // A block this large has pages of its own, which realloc moves with mremap.
    unsigned char *big = calloc(1 << 20, 1);
    for (size_t size = 1 << 20; size <= 32 << 20; size *= 2) {
        memset(big + size - 200, size >> 20, 200);
        big[size >> 18] = 1;
        big = realloc(big, 2 * size);
        check(big, 5000);
        check(big + size - 200, 200);
    }
}
"#;

#[test]
fn bytes_at_gives_what_the_program_saw() -> Result<()> {
    let program = Program::from_c(PROGRAM)?;
    let recording = program.record(&[])?;
    let printed = recording.run.stdout_text();
    assert_eq!(printed.lines().count(), 72);
    for line in printed.lines() {
        let [count, address, len, seen] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let sql = format!(
            "SELECT bytes_at(event, {address}, {len}) AS bytes FROM writes
             WHERE block = (SELECT id FROM blocks WHERE size = 77) AND origin = 'program' AND as_int(data) = {count}"
        );
        let answer = run(hunt().arg("query").arg(&recording.trace).args([&sql, "--format", "csv"]))?;
        assert_eq!(answer.stdout_text(), format!("bytes\n{seen}\n"), "checkpoint {count}: {}", answer.stderr_text());
    }
    Ok(())
}
