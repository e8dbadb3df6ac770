//! String routines and system calls are held to what they must read, and the shadow follows each allocator and limit.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, lacks};

const PRELUDE: &str = r#"
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>
char out[9000], longer[] = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
volatile long sink;
/* No NUL ends it, and the block's slack has one. */
char *bare(int size) { return memset(calloc(1, size), 'a', size); }
wchar_t *wide(int count) { return wmemset(calloc(count, sizeof(wchar_t)), 'a', count); }
char *freed(int size) { char *block = bare(size); block[size - 1] = 0; free(block); return block; }
"#;

/// The kind, the routine, the block's size and the offset of each finding, and the kinds of the gaps.
fn outcome(body: &str, link: &str, flags: &[&str]) -> Result<(Value, Value)> {
    let script = format!("cc -g -O0 -fno-builtin -w -pthread $SRC -o app {link}");
    let program = Program::build("app.c", &format!("{PRELUDE}{body}"), &script, vec!["./app".to_owned()])?;
    let recording = program.record(flags)?;
    recording.expect_same_as(&program.run()?)?;
    let report = recording.report()?;
    let all = |name: &str| report[name].as_array().cloned().unwrap_or_default().into_iter();
    let findings = all("findings").map(|it| json!([it["kind"], it["routine"], it["block"]["size"], it["offset"]]));
    Ok((findings.collect(), all("gaps").map(|gap| gap["kind"].clone()).collect()))
}

/// Each call stands on a line of its own.
fn expect_overflows(calls: &[(&str, &str, u64)], link: &str) -> Result<()> {
    let lines: String = calls.iter().map(|call| format!("sink = (long)({});\n", call.0)).collect();
    let main = format!("int main(void) {{ int null = open(\"/dev/null\", O_WRONLY);\n{lines}}}");
    let wanted = calls.iter().map(|&(_, routine, size)| json!(["read-overflow", routine, size, size]));
    assert_eq!(outcome(&main, link, &[])?, (wanted.collect(), json!([])));
    Ok(())
}

#[test]
fn each_string_routine_is_named_for_one_byte_too_many() -> Result<()> {
    let calls = [
        ("strlen(bare(9))", "strlen", 9),
        ("strnlen(bare(10), 11)", "strnlen", 10),
        ("strchr(bare(11), 'z')", "strchr", 11),
        ("strrchr(bare(12), 'a')", "strrchr", 12),
        ("memchr(bare(13), 'z', 14)", "memchr", 13),
        ("memrchr(bare(14), 'a', 15)", "memrchr", 14),
        ("strcpy(out, bare(15))", "strcpy", 15),
        ("strncpy(out, bare(16), 17)", "strncpy", 16),
        ("strcat(out, bare(17))", "strcat", 17),
        ("strcmp(longer, bare(18))", "strcmp", 18),
        ("strncmp(bare(19), longer, 20)", "strncmp", 19),
        ("strcasecmp(bare(2), \"AAA\")", "strcasecmp", 2),
        ("strspn(bare(20), \"a\")", "strspn", 20),
        ("strcspn(\"xyz\", bare(21))", "strcspn", 21),
        ("strstr(bare(22), \"zz\")", "strstr", 22),
        ("memmem(longer, 40, bare(3), 4)", "memmem", 3),
        ("memmove(out, bare(5000), 5001)", "memcpy or memmove", 5000),
        ("wcslen(wide(5))", "wcslen", 20),
        ("wcscmp(wide(1), L\"aa\")", "wcscmp", 4),
        ("wmemchr(wide(3), 'z', 4)", "wmemchr", 12),
    ];
    expect_overflows(&calls, "")?;
    expect_overflows(&calls, "-static")
}

#[test]
fn each_kind_of_input_of_a_system_call_is_checked() -> Result<()> {
    let message = "sendmsg(null, &(struct msghdr){.msg_iov = &(struct iovec){bare(12), 13}, .msg_iovlen = 1}, 0)";
    expect_overflows(
        &[
            ("write(null, bare(9), 10)", "write(2)", 9),
            ("writev(null, (struct iovec[]){{out, 5}, {bare(10), 11}}, 2)", "writev(2)", 10),
            ("access(bare(11), 0)", "access(2)", 11),
            (message, "sendmsg(2)", 12),
            ("execve(\"/none\", (char *[]){longer, bare(13), 0}, 0)", "execve(2)", 13),
            ("sigaltstack(calloc(1, 20), 0)", "sigaltstack(2)", 20),
        ],
        "",
    )
}

#[test]
fn a_routine_that_stops_early_has_read_no_further() -> Result<()> {
    let main = r#"int main(void) {
        sink = memcmp(bare(3), "abcdefghij", 10) + strncmp(bare(4), longer, 4) + strcmp(bare(5), "b");
        sink = (long)memchr(bare(6), 'a', -1) + (long)strchr(bare(7), 'a') + strspn(bare(8), "b");
        memcpy(out, freed(40), 0);
    }"#;
    assert_eq!(outcome(main, "", &[])?, (json!([]), json!([])));
    Ok(())
}

#[test]
fn the_kernel_still_answers_bad_pointers_with_an_error() -> Result<()> {
    let main = r#"int main(void) {
        printf("%d %ld %ld\n", access((char *)8, 0), writev(1, (void *)8, 2), sendmsg(1, (void *)8, 0));
        printf("%d\n", execve("/bin/true", (void *)8, 0));
    }"#;
    assert_eq!(outcome(main, "", &[])?, (json!([]), json!([])));
    Ok(())
}

const LIFE: &str = r#"
void *in_thread(void *unused) {
    sink = freed(200)[100];
    return 0;
}
int main(void) {
    pthread_t thread;
    char *grown = realloc(bare(100), 101), *aligned, *large = bare(100000);
    sink = grown[100];
    sink = grown[101];
    grown = realloc(grown, 97);
    sink = grown[97];
    posix_memalign((void **)&aligned, 64, 70);
    sink = aligned[70];
    sink = aligned[malloc_usable_size(aligned) - 1];
    free(large);
    sink = large[90000];
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    char *inherited = bare(33);
    if (fork() == 0) _exit(0 * (sink = inherited[33]));
    wait(0);
}"#;

fn life_findings() -> Value {
    let overflow = |size| json!(["read-overflow", null, size, size]);
    let stale = |size, offset| json!(["read-after-free", null, size, offset]);
    json!([overflow(101), overflow(97), overflow(70), stale(100_000, 90_000), stale(200, 100), overflow(33)])
}

#[test]
fn marks_follow_a_block_through_its_life() -> Result<()> {
    assert_eq!(outcome(LIFE, "", &[])?.0, life_findings());
    assert_eq!(outcome(LIFE, "", &["--guard"])?.0, life_findings());
    assert_eq!(outcome(LIFE, "", &["--no-reads"])?.0, json!([]));
    Ok(())
}

#[test]
fn other_allocators_keep_the_marks_too() -> Result<()> {
    let allocators = [
        ("libjemalloc2", "-l:libjemalloc.so.2"),
        ("libmimalloc2.0", "-l:libmimalloc.so.2"),
        ("libtcmalloc-minimal4", "-l:libtcmalloc_minimal.so.4"),
    ];
    for (package, link) in allocators {
        if !lacks(package)? {
            assert_eq!(outcome(LIFE, link, &[])?.0, life_findings(), "{link}");
        }
    }
    Ok(())
}

#[test]
fn a_far_read_into_memory_that_was_never_given_out_is_wild() -> Result<()> {
    let main = "int main(void) { char *far = bare(16) + 50000; sink = *far; }";
    assert_eq!(outcome(main, "", &[])?.0, json!([["wild-read", null, null, null]]));
    Ok(())
}

#[test]
fn the_shadow_shrinks_for_a_limit_and_keeps_its_marks() -> Result<()> {
    let main = r#"int main(void) {
        char *before = freed(100);
        setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30});
        printf("%d\n", ROOM);
        sink = before[50];
    }"#;
    let mapped = main.replace("ROOM", "mmap(0, 600 << 20, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0) != MAP_FAILED");
    assert_eq!(outcome(&mapped, "", &[])?, (json!([["read-after-free", null, 100, 50]]), json!([])));
    // A block that is larger than the shadow's reach shares its marks with every other.
    assert_eq!(outcome(&main.replace("ROOM", "!!malloc(600 << 20)"), "", &[])?.1, json!(["reads"]));
    Ok(())
}

#[test]
fn a_handler_that_switches_stacks_leaves_a_string_routine_unjudged() -> Result<()> {
    let main = r#"
    volatile int signals;
    void on_timer(int number) {
        __asm__ volatile("mov %%rsp, %%rax; mov %%rax, %%rsp" ::: "rax");
        signals++;
    }
    int main(void) {
        char *text = bare(50001), *next = freed(300);
        text[50000] = 0;
        signal(SIGALRM, on_timer);
        for (int seen = -1; signals < 300; sink = strlen(text + signals % 64))
            if (seen != signals) seen = signals, setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, 0);
    }"#;
    assert_eq!(outcome(main, "", &[])?, (json!([]), json!([])));
    Ok(())
}
