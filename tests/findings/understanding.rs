//! Allocators other than libc's: each is either understood, or named in a gap in place of its findings.

use anyhow::Result;
use serde_json::Value;
use support::{Program, lacks};

/// Each finding as its kind and its block's size, and the details of the gaps about allocators.
fn outcome(program: &Program, flags: &[&str]) -> Result<(Vec<String>, Vec<String>)> {
    let recording = program.record(flags)?;
    recording.expect_same_as(&program.run()?)?;
    let report = recording.report()?;
    let list = |name: &str| report[name].as_array().cloned().unwrap_or_default().into_iter();
    let brief = |it: Value| format!("{} {}", it["kind"].as_str().unwrap_or_default(), it["block"]["size"]);
    let gaps = list("gaps").filter(|gap| gap["kind"] == "allocator").map(|gap| gap["detail"].to_string());
    Ok((list("findings").map(brief).collect(), gaps.collect()))
}

fn built(file: &str, source: &str, script: &str) -> Result<Program> {
    Program::build(file, source, script, vec!["./app".into()])
}

#[track_caller]
fn expect_findings(program: &Program, wanted: &[&str]) -> Result<()> {
    let (findings, gaps) = outcome(program, &[])?;
    assert_eq!((findings, gaps), (wanted.iter().map(|it| (*it).to_owned()).collect(), Vec::new()));
    Ok(())
}

#[track_caller]
fn expect_gap(program: &Program, words: &str) -> Result<()> {
    let (findings, gaps) = outcome(program, &[])?;
    assert!(findings.is_empty() && gaps.iter().any(|gap| gap.contains(words)), "{findings:?} {gaps:?}");
    Ok(())
}

/// A bump allocator with a free list. `TAKE` says whether its core is a function of its own.
const OWN: &str = r#"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#define ENTRY __attribute__((noipa))
static char *next, *spare;
TAKE static void *take(size_t size) {
    if (spare && size <= 32) { char *it = spare; spare = 0; return it; }
    if (!next) next = (char *)mmap(0, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *block = next;
    next += (size + 47) / 16 * 16;
    return block;
}
static void give(void *block) { if (block) *(char **)block = spare, spare = (char *)block; }
#ifdef __cplusplus
extern "C" {
#endif
ENTRY void *malloc(size_t size) { return take(size); }
ENTRY void *calloc(size_t count, size_t size) { return memset(take(count * size), 0, count * size); }
ENTRY void free(void *block) { give(block); }
#ifdef __cplusplus
}
#endif
ENTRY void *quick(size_t size) { return take(size); }
ENTRY void quick_free(void *block) { spare = (char *)block; }
"#;

fn with_own_malloc(is_inlined: bool, main: &str) -> Result<Program> {
    let take = if is_inlined { "inline __attribute__((always_inline))" } else { "ENTRY" };
    let source = format!("#define TAKE {take}\n{OWN}{main}");
    built("app.cc", &source, "c++ -g -O1 -w -fno-builtin -pthread $SRC -o app")
}

#[test]
fn a_bug_on_the_programs_own_malloc_is_found() -> Result<()> {
    for bug in ["p[20] = 1", "memset((char *)p, 1, 3000)", "for (int i = 0; i < 900; i++) p[i] = 1"] {
        let main = format!("int main() {{ volatile char *p = (char *)malloc(20); {bug}; }}");
        expect_findings(&with_own_malloc(false, &main)?, &["overflow 20"])?;
    }
    Ok(())
}

#[test]
fn a_block_from_an_unknown_routine_is_a_gap() -> Result<()> {
    let uses = [
        "malloc(20); ((volatile char *)quick(20))[0] = 1;",
        "malloc(20); memset(quick(200), 1, 200);",
        "malloc(20); free(quick(20));",
        "free(malloc(20)); volatile char *p = (char *)quick(20); p[9] = 1; free((char *)p);",
    ];
    for (body, is_inlined) in uses.into_iter().flat_map(|body| [(body, false), (body, true)]) {
        let program = with_own_malloc(is_inlined, &format!("int main() {{ {body} }}"))?;
        expect_gap(&program, "does not understand the allocator in app")?;
    }
    Ok(())
}

#[test]
fn findings_that_the_trace_already_has_are_withdrawn() -> Result<()> {
    let main = "int main() { ((volatile char *)malloc(20))[20] = 1; usleep(1500000); free(quick(20)); }";
    expect_gap(&with_own_malloc(true, main)?, "nothing in app was checked")
}

#[test]
fn an_inlined_allocator_is_a_gap_even_if_it_is_never_called() -> Result<()> {
    let source = r#"#include <stddef.h>
        static char room[1 << 20];
        static size_t top;
        static void *spare[64];
        inline __attribute__((always_inline, used)) void *operator new(size_t size) {
            if (void *it = spare[size / 16]) return spare[size / 16] = *(void **)it, it;
            return room + (top += size + 16) - size;
        }
        __attribute__((noipa)) void operator delete(void *it, size_t size) noexcept {
            *(void **)it = spare[size / 16], spare[size / 16] = it;
        }
        void *(*volatile called)(size_t) = operator new;
        int main(int count, char **) { size_t size = 32 * count; BODY; }"#;
    let build = |body: &str, flags: &str| {
        built("app.cc", &source.replace("BODY", body), &format!("c++ -g -O1 -w {flags} $SRC -o app"))
    };
    let fresh = "((volatile char *)operator new(size))[size] = 1";
    let reused = "operator delete(called(size), size); ((volatile char *)operator new(size))[9] = 1";
    let folded = reused.replace("size", "32");
    for (body, flags) in [(fresh, ""), (&folded, ""), (reused, ""), (reused, "-fno-pie -no-pie")] {
        expect_gap(&build(body, flags)?, "runs outside the routines")?;
    }
    expect_findings(&build("((volatile char *)called(32))[32] = top; top = 0", "")?, &["overflow 32"])
}

#[test]
fn an_inlined_counter_around_malloc_is_no_gap() -> Result<()> {
    let source = "#include <cstdlib>\nlong total;
        inline __attribute__((always_inline, used)) void *operator new(size_t size) { return total += size, malloc(size); }
        int main() { ((volatile char *)operator new(20))[20] = 1; }";
    expect_findings(&built("app.cc", source, "c++ -g -O1 -w $SRC -o app")?, &["overflow 20"])
}

#[test]
fn a_mapping_costs_an_inlined_counter_no_finding() -> Result<()> {
    if lacks("libjemalloc2")? {
        return Ok(());
    }
    let source = "#include <cstdlib>\n#include <sys/mman.h>\nlong total;
        inline __attribute__((always_inline, used)) void *operator new(size_t size) { return total += size, malloc(size); }
        int main() { mmap(0, 2 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); ((volatile char *)operator new(20))[20] = 1; }";
    let program = built("app.cc", source, "c++ -g -O1 -w $SRC -o app -l:libjemalloc.so.2")?;
    assert_eq!(outcome(&program, &[])?.0, ["overflow 20"]);
    Ok(())
}

#[test]
fn memory_that_libc_has_given_back_is_no_longer_its_own() -> Result<()> {
    let source = "void *malloc(); int main(void) {
        free(malloc(1L << 20)); mi_malloc(8L)[8] = 1; mi_frobnicate(0, 0, 9L)[1] = 1; }";
    expect_gap(&on_mimalloc_like(source)?, "mi_frobnicate")
}

#[test]
fn findings_in_libcs_blocks_outlast_the_doubt_of_another_allocator() -> Result<()> {
    let source = "void *malloc(); int main(void) {
        ((char *)malloc(20L))[20] = mi_malloc(8L)[8] = 1;
        mi_frobnicate(0, 0, 9L)[1] = 1;
        ((char *)malloc(30L))[30] = 1; }";
    let (findings, gaps) = outcome(&on_mimalloc_like(source)?, &[])?;
    assert_eq!((findings, gaps.len()), (vec!["overflow 20".to_owned(), "overflow 30".to_owned()], 1));
    Ok(())
}

#[test]
fn a_static_programs_libc_is_no_part_of_its_own_allocator() -> Result<()> {
    let main = "extern \"C\" ENTRY void *realloc(void *old, size_t size) { return memcpy(malloc(size), old, size); }
        int main() { calloc(1, 300); memset(malloc(200), 1, 210); }";
    let source = format!("#define TAKE ENTRY\n{OWN}{main}");
    expect_findings(&built("app.cc", &source, "c++ -g -O1 -w -fno-builtin -static $SRC -o app")?, &["overflow 200"])
}

#[test]
fn a_vast_block_costs_no_memory_and_is_a_gap() -> Result<()> {
    let source = "#include <sys/mman.h>
        char *malloc(long size) { return mmap(0, size + 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }
        void free(void *block) {}
        int main(void) { long size = (1L << 44) + 8; char *it = malloc(size);
                         it[0] = it[size / 2] = it[size - 1] = it[size] = 1; free(it); malloc(8)[0] = 1; return 0; }";
    let program = built("app.c", source, "cc -g -w -fno-builtin $SRC -o app")?;
    let recording = program.record(&["--verify"])?;
    let report = recording.report()?;
    assert_eq!((recording.run.status, report["findings"].as_array().map(Vec::len)), (0, Some(1)));
    assert_eq!(report["findings"][0]["kind"], "overflow");
    assert_eq!(report["gaps"][0]["kind"], "vast-block");
    Ok(())
}

#[test]
fn an_object_may_fill_the_one_that_its_arena_lies_in() -> Result<()> {
    let source = "void *malloc(); char *take(char **arena, long size) { return (*arena += size) - size; }
        void give(void *object) {}
        int main(void) { char *outer = malloc(4096L), *first = take(&outer, 64), *inner = first;
                         give(take(&inner, 64)); give(first); first[1] = 1; return 0; }";
    let flags = ["--allocator", "alloc:take,size=2", "--allocator", "free:give,pointer=1"];
    let found = outcome(&built("app.c", source, "cc -std=gnu11 -g -w $SRC -o app")?, &flags)?;
    assert_eq!(found.0, ["use-after-free 64"]);
    assert!(found.1.concat().contains("gave out a live object again"), "{found:?}");
    Ok(())
}

#[test]
fn an_unknown_way_to_free_is_a_gap() -> Result<()> {
    expect_gap(&with_own_malloc(false, "int main() { quick_free(malloc(20)); malloc(20); }")?, "frees blocks in a way")
}

#[test]
fn an_unnamed_destructor_of_a_threads_cache_is_a_gap() -> Result<()> {
    let main = "static void flush(void *) { ((volatile long *)spare)[1] = 0; }
        static void *work(void *) { pthread_key_t key; pthread_key_create(&key, flush); pthread_setspecific(key, &key);
                                    free(malloc(20)); return 0; }
        int main() { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }";
    expect_gap(&with_own_malloc(false, main)?, "tidies up after a thread")
}

#[test]
fn an_operator_that_calls_no_malloc_is_an_allocator() -> Result<()> {
    let operators = "#include <string>
        ENTRY void *operator new(size_t size) { return take(size); }
        ENTRY void operator delete(void *block) noexcept { give(block); }
        ENTRY void operator delete(void *block, size_t) noexcept { give(block); }";
    for (bug, wanted) in [
        ("", &[][..]),
        ("((volatile char *)new char[77])[77] = 1;", &["overflow 77"]),
        ("volatile long *p = new long[9]; delete[] p; p[2] = 1;", &["use-after-free 72"]),
    ] {
        let main =
            format!("{operators} int main() {{ free(malloc(10)); std::string(40, 'n').append(90, 'm'); {bug} }}");
        expect_findings(&with_own_malloc(false, &main)?, wanted)?;
    }
    Ok(())
}

#[test]
fn an_operator_that_cuts_up_larger_blocks_is_a_gap() -> Result<()> {
    let source = "#include <cstdlib>
        void *operator new(size_t size) { static char *next = (char *)malloc(4096); return (next += size) - size; }
        int main() { *new long = 1; *new long = 2; }";
    expect_gap(&built("app.cc", source, "c++ -g $SRC -o app")?, "cuts its objects from larger blocks")
}

#[test]
fn a_mismatch_is_found_with_the_runtime_linked_in_and_is_a_gap_with_replacements() -> Result<()> {
    let main = "#include <cstdlib>\n#include <new>\nint main() { std::free(new int[10]); }";
    for flags in ["-g -static-libstdc++", "-static-libstdc++", "-g -static"] {
        expect_findings(&built("app.cc", main, &format!("c++ -w {flags} $SRC -o app"))?, &["mismatched-free 40"])?;
    }
    let replaced = format!(
        "{main}
         void *operator new(size_t size) {{ for (;; std::get_new_handler()()) if (void *it = malloc(size)) return it; }}
         void operator delete(void *block) noexcept {{ free(block); }}"
    );
    expect_gap(&built("app.cc", &replaced, "c++ -g -w -static-libstdc++ $SRC -o app")?, "mismatched frees")
}

#[test]
fn a_plugin_with_a_runtime_of_its_own_hides_no_mismatch() -> Result<()> {
    let main = r#"#include <cstdlib>
        #include <dlfcn.h>
        int main() { ((void (*)())dlsym(dlopen("./plugin.so", RTLD_NOW), "start"))(); std::free(new int[10]); }"#;
    let script = r#"echo 'extern "C" void start() { delete new int; }' |
        c++ -shared -fPIC -static-libstdc++ -Wl,--exclude-libs,ALL -xc++ - -o plugin.so && c++ -g -w $SRC -o app -ldl"#;
    expect_findings(&built("app.cc", main, script)?, &["mismatched-free 40"])
}

#[test]
fn a_delete_of_the_wrong_size_is_a_mismatch_and_says_the_size() -> Result<()> {
    let source = "struct Shape { int kind; }; struct Label : Shape { char text[400]; };
        int main() { delete new Label; delete (Shape *)new Label; }";
    let program = built("app.cc", source, "c++ -g $SRC -o app")?;
    expect_findings(&program, &["mismatched-free 404"])?;
    let text = program.record(&[])?.text()?;
    assert!(
        text.contains("delete of a 404-byte block as one of 4 bytes") && text.contains("virtual destructor"),
        "{text}"
    );
    Ok(())
}

/// Routines by mimalloc's names, of which the last is in no version of it.
const MIMALLOC_LIKE: &str = r#"cat > mi.c <<'END'
#include <stddef.h>
#include <sys/mman.h>
static void *carve(void) {
    static char *next;
    if (!next) next = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (next += 256) - 256;
}
void *mi_malloc(size_t size) { return carve(); }
void *mi_umalloc(size_t size, size_t *usable) { *usable = 48; return carve(); }
void *mi_theap_malloc(void *heap, size_t size) { return carve(); }
void *mi_wmalloc_small(size_t words) { return carve(); }
void mi_free(void *block) {}
void *mi_frobnicate(int a, int b, size_t size) { return carve(); }
END
"#;

fn on_mimalloc_like(source: &str) -> Result<Program> {
    let source = format!(
        "char *mi_malloc(), *mi_umalloc(), *mi_theap_malloc(), *mi_wmalloc_small(), *mi_frobnicate();\nvoid mi_free();\n{source}"
    );
    built("app.c", &source, &format!("{MIMALLOC_LIKE} cc -std=gnu11 -g $SRC mi.c -o app"))
}

#[test]
fn mimallocs_newer_routines_have_their_sizes() -> Result<()> {
    let source = "char *__rust_alloc(long size) { return mi_wmalloc_small((size + 7) / 8); }
        int main(void) {
            long usable; char *wide = mi_umalloc(33L, &usable);
            wide[47] = 1;
            wide[48] = 1;
            mi_theap_malloc(0L, 32L)[32] = 1;
            mi_wmalloc_small(3L)[24] = 1;
            __rust_alloc(100)[100] = 1;
        }";
    expect_findings(&on_mimalloc_like(source)?, &["overflow 33", "overflow 32", "overflow 24", "overflow 100"])
}

#[test]
fn a_routine_that_no_table_has_is_named_and_can_be_described() -> Result<()> {
    let program =
        on_mimalloc_like("int main(void) { mi_malloc(8L); char *p = mi_frobnicate(0, 0, 9L); p[9] = 1; mi_free(p); }")?;
    expect_gap(&program, "mimalloc in app: the program uses what mi_frobnicate returned")?;
    let described = outcome(&program, &["--allocator", "alloc:mi_frobnicate,size=3,pool=malloc"])?;
    assert_eq!(described, (vec!["overflow 9".to_owned()], Vec::new()));
    Ok(())
}

#[test]
fn an_allocator_without_symbols_is_named_by_its_messages() -> Result<()> {
    let source = r#"char *mi_malloc(); int puts();
        int main(int count) { return count > 1 ? puts("mimalloc: error") : !mi_malloc(8L); }"#;
    let program = built("app.c", source, &format!("{MIMALLOC_LIKE} cc -std=gnu11 -s $SRC mi.c -o app"))?;
    expect_gap(&program, "app holds mimalloc without its symbols")
}

#[test]
fn glibcs_headers_are_not_read_into_another_allocators_blocks() -> Result<()> {
    let source = "void *malloc(); int main(void) {
        malloc(1L); char *first = mi_malloc(248L); mi_malloc(248L); for (int i = 0; i < 260; i++) first[i] = 1; }";
    let text = on_mimalloc_like(source)?.record(&[])?.text()?;
    assert!(text.contains("data of block 3") && !text.contains("size field"), "{text}");
    Ok(())
}

fn on_mimalloc(body: &str) -> Result<Program> {
    let source = format!(
        "char *mi_heap_new(), *mi_heap_malloc(), *mi_malloc(), *mi_heap_set_default(); long mi_good_size();
         void mi_heap_destroy(), mi_heap_delete(), mi_free();\nint main(void) {{ {body} }}"
    );
    built("app.c", &source, "cc -std=gnu11 -g $SRC -o app -l:libmimalloc.so.2")
}

#[test]
fn destroying_a_heap_frees_its_blocks_and_no_others() -> Result<()> {
    if lacks("libmimalloc2.0")? {
        return Ok(());
    }
    let body = "char *old = mi_heap_new(), *moved = mi_heap_malloc(old, 40L);
        mi_heap_delete(old);
        char *outer = mi_malloc(50L), *heap = mi_heap_new(), *before = mi_heap_set_default(heap), *inner = mi_malloc(60L);
        mi_heap_set_default(before);
        char *later = mi_malloc(70L);
        mi_heap_destroy(heap);
        moved[9] = outer[9] = later[9] = inner[9] = 1;";
    expect_findings(&on_mimalloc(body)?, &["use-after-free 60"])
}

#[test]
fn a_good_size_may_be_filled_whenever_it_is_asked_for() -> Result<()> {
    if lacks("libmimalloc2.0")? {
        return Ok(());
    }
    let body = "char *early = mi_malloc(70000L), *small = mi_malloc(100L);
        early[mi_good_size(70000L) - 1] = 1;
        small[mi_good_size(100L) - 1] = 1;
        mi_malloc(99L)[99] = 1;";
    expect_findings(&on_mimalloc(body)?, &["overflow 99"])
}

#[test]
fn guard_lets_no_free_outlive_its_heap() -> Result<()> {
    if lacks("libmimalloc2.0")? {
        return Ok(());
    }
    let body = "for (int round = 0; round < 40; round++) {
        char *heap = mi_heap_new();
        for (long i = 0; i < 100; i++) mi_free(mi_heap_malloc(heap, i % 2 ? 40 : 40 << 20));
        mi_heap_destroy(heap); }";
    let (findings, gaps) = outcome(&on_mimalloc(body)?, &["--guard"])?;
    assert!(findings.is_empty() && gaps.iter().any(|gap| gap.contains("held no frees back")), "{findings:?} {gaps:?}");
    Ok(())
}

#[test]
fn guard_keeps_an_overflowing_product_failing() -> Result<()> {
    let source = "#include <stdlib.h>
        int main(void) { volatile long rows = -1, len = -8; return calloc(rows, len) || reallocarray(0, rows, len); }";
    assert_eq!(Program::from_c(source)?.record(&["--guard"])?.run.status, 0);
    Ok(())
}

#[test]
fn guard_leaves_a_sized_free_to_the_allocator_that_it_forwards_to() -> Result<()> {
    if lacks("libjemalloc2")? {
        return Ok(());
    }
    let script = r#"cat > like.c <<'END'
void *__libc_malloc(unsigned long), __libc_free(void *);
void *malloc(unsigned long size) { return __libc_malloc(size); }
void free(void *block) { __libc_free(block); }
void free_sized(void *block, unsigned long size) { free(block); }
END
        cc -O2 -fno-builtin -shared -fPIC like.c -o like.so && cc -fno-builtin $SRC ./like.so -o app"#;
    let source = "void *malloc(unsigned long), free_sized(void *, unsigned long);
        int main(void) { for (unsigned long size = 40; size < 3000; size++) free_sized(malloc(size), size); }";
    let program = Program::build(
        "app.c",
        source,
        script,
        ["env", "LD_PRELOAD=libjemalloc.so.2", "./app"].map(Into::into).into(),
    )?;
    assert_eq!(outcome(&program, &["--guard"])?.0, [""; 0]);
    Ok(())
}

#[test]
fn each_fortified_routine_that_aborts_names_its_block() -> Result<()> {
    let calls = [
        "wcsrtombs(room, &(const wchar_t *){L\"a\"}, many, 0)",
        "mbsnrtowcs(room, &(const char *){\"a\"}, 1, many, 0)",
        "wcpncpy(room, L\"a\", many)",
        "wmempcpy(room, (wchar_t[99]){1}, many)",
        "poll(room, many, 0)",
        "ptsname_r(0, room, many)",
        "getlogin_r(room, many)",
        "getdomainname(room, many)",
    ];
    for call in calls {
        let headers = ["poll", "stdlib", "unistd", "wchar"].map(|name| format!("#include <{name}.h>\n")).concat();
        let source = format!(
            "{headers}int main(void) {{ volatile size_t many = 64; void *room = malloc(16); return !{call} + *(volatile char *)room; }}"
        );
        let program = built("app.c", &source, "cc -g -O2 -w -D_GNU_SOURCE -D_FORTIFY_SOURCE=2 $SRC -o app")?;
        assert_eq!(outcome(&program, &[])?.0, ["overflow 16"], "{call}");
    }
    Ok(())
}
