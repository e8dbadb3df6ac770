//! The keys of `hunt replay` that follow a story and look into a word, a block or a function, on real recordings.

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use hunt_tui::{App, Options};
use support::Program;

/// A deleted widget keeps the focus, and its address goes to a text.
const STALE: &str = "#include <stdlib.h>
#include <string.h>
struct widget { long *presses, size[3]; };
struct window { long id; struct widget *focus; };
static void press(struct window *window) { ++*window->focus->presses; }
int main(void) {
    struct window *window = calloc(1, 100);
    struct widget *field = calloc(1, sizeof *field);
    window->focus = field;
    free(field);
    char *title = malloc(32);
    strcpy(title, \"Untitled document, not saved\");
    press(window);
}";

const COUNTED: &str = "#include <stdlib.h>
struct shared { int count, flags; };
static void retain(struct shared *it) { it->count++; }
static void release(struct shared *it) { it->count--; }
static void attach(struct shared *it, struct shared **slot) {
    retain(it);
    *slot = it;
}
int main(void) {
    struct shared *it = calloc(1, sizeof *it), **slots = calloc(4, sizeof *slots);
    attach(it, slots + 1);
    it->flags = 77;
    attach(it, slots + 3);
    release(it);
    slots[1] = 0;
    free(it);
    free(slots);
}";

fn recorded(file: &str, source: &str, flags: &str) -> Result<Recording> {
    let compiler = if file.ends_with(".cpp") { "c++" } else { "cc" };
    let script = format!("{compiler} -g -w -fno-builtin {flags} {file} -o app");
    let program = Program::build(file, source, &script, vec!["./app".to_owned()])?;
    Ok(Recording::open(&program.record(&[])?.trace, OwnCode::default())?)
}

fn screen(recording: &Recording, keys: &str) -> String {
    let session = |app: &mut App| {
        app.settle();
        app.type_keys(keys);
        app.screen()
    };
    App::with(recording, Options::sized((120, 36)), session).unwrap()
}

/// The line that the source pane marks.
fn line(recording: &Recording, keys: &str) -> u32 {
    let screen = screen(recording, keys);
    let marked = screen.lines().find_map(|row| row.strip_prefix("│▶")?.split_whitespace().next()?.parse().ok());
    marked.unwrap_or_else(|| panic!("no line after {keys:?} in\n{screen}"))
}

#[track_caller]
fn shows(recording: &Recording, keys: &str, texts: &[&str]) {
    let screen = screen(recording, keys);
    let mut rest = screen.as_str();
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in its turn in\n{screen}")).1;
    }
}

#[test]
fn w_walks_a_stale_pointers_chain_and_e_lists_it() -> Result<()> {
    let it = recorded("app.c", STALE, "-O0")?;
    shows(&it, "", &["stale pointer", "offset 0 of block 3"]);
    shows(&it, "e", &["1  event", "app.c:8", "app.c:9", "app.c:10", "app.c:11", "app.c:5"]);
    let walked = Vec::from_iter((1..=5).map(|count| line(&it, &"w".repeat(count))));
    assert!(walked.windows(4).any(|lines| lines == [11, 10, 9, 8]), "{walked:?}");
    assert_eq!(["e2", "e2w", "e2W", "e2wu", "e2wuW", "e1j\x1bc"].map(|keys| line(&it, keys)), [9, 8, 10, 9, 10, 5]);
    shows(&it, "e1w", &["The chain begins here"]);
    // Once the cursor has moved, `w` is about its byte again.
    assert_eq!(line(&it, "jw"), 12);
    Ok(())
}

#[test]
fn it_opens_on_the_link_that_free_wrote_and_w_goes_there() -> Result<()> {
    let source = "#include <stdlib.h>
        struct job { long *owner, state; };
        int main(void) {
            struct job *job = malloc(sizeof *job);
            job->owner = calloc(1, 8);
            free(job);
            return *job->owner;
        }";
    let it = recorded("app.c", source, "-O0")?;
    shows(&it, "", &["free-list link of freed block 1"]);
    shows(&it, "w", &["the allocator stores"]);
    assert_eq!([line(&it, "w"), line(&it, "hlw")], [6, 5]);
    Ok(())
}

#[test]
fn the_pointers_to_a_live_and_to_a_dead_block_are_listed() -> Result<()> {
    let it = recorded("app.c", COUNTED, "-O0")?;
    let both = ["2 words point to block 1", "offset 8 of block 2", "main:11", "offset 24 of block 2", "main:13"];
    shows(&it, ":app.c:4\nP", &both);
    shows(&it, ":b 1\nAP", &["1 word points to freed block 1", "offset 24 of block 2"]);
    shows(&it, ":b 1\nP", &["No recorded word points to block 1"]);
    shows(&it, ":b 1\nAP\n", &["attach ‹ main:13", "offset 24 of block 2"]);
    shows(&it, ":0x10\nP", &["The cursor is in no block"]);
    // The address under the cursor has a new owner.
    shows(
        &recorded("app.c", STALE, "-O0")?,
        "P",
        &["1 word points to freed block 2", "window->focus of block 1", "app.c:9"],
    );
    Ok(())
}

#[test]
fn a_counts_history_has_its_values_and_callers_and_not_its_neighbours() -> Result<()> {
    let it = recorded("app.c", COUNTED, "-O0")?;
    let rows =
        ["writes of 4 bytes at offset 0", "calloc", "retain ‹ attach:6 ‹ main:11", "2 (+1)", "main:13", "▶", "1 (-1)"];
    shows(&it, ":app.c:4\nH", &[&rows[..], &["release ‹ main:14", "free of block 1"]].concat());
    assert!(!screen(&it, ":app.c:4\nH").contains("app.c:12 in main"));
    shows(&it, ":app.c:4\nHk\n", &["retain ‹ attach:6 ‹ main:13"]);
    Ok(())
}

#[test]
fn a_function_is_found_by_its_name_or_a_part_of_it() -> Result<()> {
    let it = recorded("app.c", COUNTED, "-O0")?;
    shows(&it, "G/attach\n", &["attach ‹ main:13"]);
    shows(&it, "G/attach\n[", &["attach ‹ main:11"]);
    shows(&it, "G/attach\n/\n]", &["retain ‹ attach ‹ main:13"]);
    shows(&it, "G/attach\n[[", &["No earlier visit to attach"]);
    shows(&it, "g/LEASE\n", &["release ‹ main:14"]);
    shows(&it, "G/re\n", &["functions", "release", "retain"]);
    shows(&it, "/missing\n", &["No recorded stack has a function `missing`"]);
    Ok(())
}

#[test]
fn a_chosen_frame_is_kept_across_jumps_until_it_is_released() -> Result<()> {
    let it = recorded("app.c", COUNTED, "-O0")?;
    let after = |keys: &str| line(&it, &format!(":app.c:4\n{keys}"));
    assert_eq!(["w", "<w", "<ww", "<w\x1b", "<w>>w", "<w>>u"].map(after), [3, 13, 11, 3, 3, 14]);
    Ok(())
}

#[test]
fn the_registers_say_what_they_point_to() -> Result<()> {
    let source = r#"#include <stdlib.h>
        int main(void) {
            char *block = malloc(40);
            __asm__ volatile("ud2" :: "b"(block + 8), "c"(-5L), "d"(0x2168636165726221));
        }"#;
    let it = recorded("app.c", source, "-O0")?;
    let rows =
        ["rip", "app.c:4", "rbx", "offset 8 of block 1", "rcx", "-5", "rdx", "\"!breach!\"", "rsp", "on the stack"];
    shows(&it, "%", &rows);
    shows(&it, "%jj\n", &["offset 8 of block 1"]);
    shows(&recorded("app.c", COUNTED, "-O0")?, "%", &["The program did not crash"]);
    Ok(())
}

#[test]
fn each_crash_of_a_process_tree_has_its_own_story() -> Result<()> {
    let source = "#include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void twice(void) { char *p = malloc(8); free(p);
            free(p); }
        static void inside(void) { char *p = malloc(64);
            free(p + 1); }
        int main(void) {
            if (!fork()) twice();
            wait(0);
            if (!fork()) inside();
            wait(0);
        }";
    let it = recorded("app.c", source, "-O0")?;
    shows(&it, "", &["Crash 1 of 2", "double free at app.c:5"]);
    shows(&it, "C", &["Crash 2 of 2", "invalid free at app.c:7"]);
    shows(&it, "e", &["Other crashes", "invalid free at app.c:7"]);
    assert_eq!(["C", "Ce1", "Ce1c", "CC", "Cu"].map(|keys| line(&it, keys)), [7, 6, 7, 5, 5]);
    Ok(())
}

#[test]
fn the_side_panes_keep_line_numbers_and_the_ends_of_names() -> Result<()> {
    let source = "#include <cstdlib>
        namespace warehouse::detail { template <class Cell> struct record {
            Cell *cells = (Cell *)std::malloc(16);
            void poke(Cell value) { cells[1] = value; *(volatile int *)0 = 1; }
            void refill(const char *, long) { poke(2); }
        }; }
        int main() {
            auto *it = new warehouse::detail::record<unsigned long>;
            for (long i = 0; i < 150000; i++) it->cells[0] = i;
            it->refill(nullptr, 0);
        }";
    let screen = screen(&recorded("inventory_record_of_the_warehouse.cpp", source, "-O0 -std=c++17")?, "");
    let side =
        Vec::from_iter(screen.lines().filter_map(|row| Some(row.split_once("││")?.1.trim_end_matches([' ', '│']))));
    for (name, line) in [("poke", ":4"), ("refill", ":5"), ("write 8 B", ":9"), ("block 2", ":8")] {
        assert!(side.iter().any(|row| row.contains(name) && row.ends_with(line)), "no {name} at {line} in\n{screen}");
    }
    Ok(())
}

#[test]
fn a_block_is_shown_with_the_line_that_asked_for_it() -> Result<()> {
    let source = "#include <stdlib.h>
        static void *grab(size_t size) { void *it = malloc(size); if (!it) abort(); return it; }
        int main(void) {
            char *name = grab(10);
            long *sizes = grab(80);
            char *text = grab(200);
            name[0] = text[0] = sizes[0] = 1;
        }";
    let it = recorded("app.c", source, "-O0")?;
    shows(&it, ":b 2\n", &["block 1 10 B app.c:4", "block 2 80 B app.c:5", "80 bytes, malloc at app.c:5"]);
    assert_eq!(line(&it, ":b 2\n"), 5);
    Ok(())
}

#[test]
fn a_typed_block_shows_its_members_and_they_can_be_followed() -> Result<()> {
    let source = "#include <stdlib.h>
        struct link { int id, uses; struct link *next; };
        int main(void) { struct link *first = calloc(1, sizeof *first), *second = calloc(1, sizeof *second);
            first->next = second;
            second->id = 8;
            first->uses = 3;
        }";
    let it = recorded("app.c", source, "-O0")?;
    shows(&it, ":app.c:6\n", &["id = 0, ● uses = 3", "next = block 2", "link->uses of block 1"]);
    assert_eq!([line(&it, ":app.c:6\n5jhhhhw"), line(&it, ":app.c:6\n5jhhhh\nw")], [4, 5]);
    shows(&it, ":app.c:6\ny", &["live memory by type", "32 B", "struct link, 2 blocks"]);
    Ok(())
}
