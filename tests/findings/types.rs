//! Blocks get the types that the program gave them, and overflows inside a structure are told from lawful writes.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, hunt_in, lacks};

/// A line that ends in `// T` allocates blocks of type `T`, and one that ends in `// -` blocks of none.
const C: &str = "#include <stdlib.h>
#include <string.h>
struct point { long x, y; };
typedef struct { struct point *origin; char name[8]; } shape;
struct object { void *next; char tag; };
struct table { struct object head; long slots[4]; };
struct text { long length; char bytes[]; };
struct point *global;
void *volatile sink;
#define APART __attribute__((noinline))
APART void *zeroed(size_t size) { return memset(malloc(size), 0, size); }
APART void *counted(size_t size) { long *it = malloc(size + 8); *it = size; return it + 1; }
APART struct object *new_object(size_t size) { struct object *it = zeroed(size); it->tag = 1; return it; }
APART void use(void *it) { sink = it; }
int main(int count, char **words) {
    shape *it = zeroed(sizeof *it); use(it); // shape
    it->origin = malloc(sizeof(struct point)); use(it); // point
    global = calloc(3, sizeof *global); use(0); // point
    struct table *table = (struct table *)new_object(sizeof *table); use(table); use(table); // table
    struct text *text = malloc(sizeof *text + count + 4); use(text); use(text); // text
    struct point *behind = counted(sizeof *behind); use(behind); use(behind); // point
    char *bytes = malloc(sizeof(struct point)); use(bytes); // -
}";

const CPP: &str = "#include <memory>
#include <vector>
struct Base { virtual ~Base() {} long id = 1; };
struct Derived : Base { long more[2] = {1, 2}; };
struct Plain { int a; double b; };
void *volatile sink;
[[gnu::noinline]] void use(void *it) { sink = it; }
int main(int count, char **) {
    Base *base = new Derived; use(base); // Derived
    auto unique = std::make_unique<Plain>(); use(unique.get()); // Plain
    std::unique_ptr<Plain> adopted(new Plain); use(adopted.get()); // Plain
    auto shared = std::make_shared<Derived>(); use(shared.get()); // Derived
    Derived *many = new Derived[count + 2]; use(many); // Derived
    std::vector<Plain> vector(count + 4); use(vector.data()); // Plain
    std::vector<long> numbers(count + 1); use(numbers.data()); // -
}";

const RUST: &str = "struct Point { x: f64, y: f64 }
fn main() {
    let one = std::hint::black_box(Box::new(Point { x: 1.0, y: 2.0 })); // Point
    let mut all = Vec::new();
    for x in 0..9 { all.push(Point { x: x as f64, y: one.y }); } // Point
    std::hint::black_box(&all);
}";

fn rows(program: &Program, sql: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&hunt_in(program.folder(), &["query", "case.hunt", sql, "--format", "json"])?.stdout)?)
}

fn expect_types(file: &str, source: &str, compiler: &str) -> Result<()> {
    let program = Program::build(file, source, &format!("{compiler} -g $SRC -o app"), vec!["./app".into()])?;
    program.record(&[])?;
    for (number, line) in (1..).zip(source.lines()) {
        let Some((_, wanted)) = line.split_once("// ") else { continue };
        let sql = format!(
            "SELECT DISTINCT coalesce(type, '-') AS type FROM blocks JOIN frames ON stack = allocated_stack
             WHERE file LIKE '%/{file}' AND line = {number}"
        );
        assert_eq!(rows(&program, &sql)?, json!([{"type": wanted}]), "{compiler}: {line}");
    }
    Ok(())
}

#[test]
fn gcc_shows_the_types() -> Result<()> {
    for level in ["-O0", "-O2"] {
        expect_types("app.c", C, &format!("cc {level}"))?;
        expect_types("app.cpp", CPP, &format!("c++ {level}"))?;
    }
    Ok(())
}

#[test]
fn clang_shows_the_types() -> Result<()> {
    for level in ["-O0", "-O2"].into_iter().skip(2 * usize::from(lacks("clang")?)) {
        expect_types("app.c", C, &format!("clang {level}"))?;
        expect_types("app.cpp", CPP, &format!("clang++ -std=c++17 {level}"))?;
    }
    Ok(())
}

#[test]
fn boxes_and_vectors_show_theirs() -> Result<()> {
    ["0", "3"]
        .iter()
        .try_for_each(|level| expect_types("app.rs", RUST, &format!("rustc -Awarnings -Copt-level={level}")))
}

fn user(body: &str, level: &str) -> Result<Program> {
    let source = format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>
        struct user {{ long id; char name[8]; long *score; union {{ char small[4]; char large[16]; }}; long last; }};
        __attribute__((noipa)) int act(struct user *user, char *text, int length) {{ {body}; return 0; }}
        int main(void) {{ struct user *user = calloc(1, sizeof *user); user->score = &user->id;
        return act(user, \"eleven long\", 12); }}"
    );
    let script = format!("cc -w -g {level} -fno-builtin -U_FORTIFY_SOURCE $SRC -o app");
    Program::build("app.c", &source, &script, vec!["./app".into()])
}

#[test]
fn a_write_that_crosses_members_is_a_finding_only_as_a_string_or_with_its_crash() -> Result<()> {
    let crash = "; return *user->score";
    for (body, end, is_found) in [
        ("strcpy(user->name, text)", "", true),
        ("strcpy(user->large, text)", "", false),
        ("memcpy(user->name, text, length)", "", false),
        ("memcpy(user->name, \"sixteen letters!\", length + 4)", crash, true),
        ("sprintf(user->name, \"%s, %d\", text, length)", crash, true),
        ("for (int i = 0; i < length + 4; i++) ((volatile char *)user->name)[i] = 'x'", crash, true),
        ("memset(user->name, 0, length + 28)", crash, false),
        ("memset(user, 1, length + 36)", crash, false),
    ] {
        for level in ["-O0", "-O2"] {
            let report = user(&format!("{body}{end}"), level)?.record(&[])?.report()?;
            let first = &report["findings"][0];
            let wanted = if is_found { json!(["field-overflow", "name", 16]) } else { json!([null, null, null]) };
            assert_eq!(json!([first["kind"], first["field"], first["offset"]]), wanted, "{level} {body}");
            assert_eq!(report["crash"]["cause"] == 0, is_found && !end.is_empty(), "{level} {body}");
        }
    }
    Ok(())
}

/// The kinds of the findings of a program with these declarations and statements. `text` is long, and `one` is 1.
fn kinds(declarations: &str, body: &str, level: &str) -> Result<Vec<Value>> {
    let source = format!(
        "#include <stddef.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n{declarations};
        int main(int one) {{ char *volatile text = \"a text of 23 characters\";\n{}; }}",
        body.replace("; ", "; __asm__ volatile(\"\" : : \"r\"(it) : \"memory\");\n")
    );
    let script = format!("cc -w -g {level} -U_FORTIFY_SOURCE $SRC -o app");
    let report = Program::build("app.c", &source, &script, vec!["./app".into()])?.record(&[])?.report()?;
    Ok(report["findings"].as_array().into_iter().flatten().map(|it| it["kind"].clone()).collect())
}

const LINKED: &str = "struct s { char name[8]; long *link; long more[2]; }";

#[test]
fn bodies_buffers_and_copies_of_whole_members_are_lawful() -> Result<()> {
    for (declarations, body) in [
        (LINKED, "struct s *it = malloc(2 * sizeof *it); strcpy((char *)(it + 1), text); free(it)"),
        (LINKED, "struct s *it = malloc(1000); strcpy((char *)it, text); free(it)"),
        (LINKED, "struct s *it = malloc(sizeof *it); strncpy((char *)it, \"a\", 24 * one); free(it)"),
        (LINKED, "struct s *it = malloc(sizeof *it); memset(it, 0, 16 * one); return *it->link"),
        (LINKED, "struct s *it = malloc(8 * sizeof *it); memset(it, 0, 96 * one); return *it[1].link"),
        ("struct s { char a[8], b[16]; }", "struct s *it = malloc(sizeof *it); strcpy((char *)it, text); free(it)"),
        ("struct s { char a[4], b[]; }", "struct s *it = malloc(99); strcpy((char *)it, text); free(it)"),
        (
            "struct s { struct { short kind; char a[14]; } head; char spare[112]; }",
            "struct s *it = malloc(sizeof *it); strcpy((char *)it + 2, text); free(it)",
        ),
        (
            "struct a { char name[8]; long x[3]; }; struct b { char path[32]; }",
            "void *it = malloc(32); if (one > 1) { struct a *a = it; a->x[0] = 1; }
             else { struct b *b = it; strcpy(b->path, text); } free(it)",
        ),
    ] {
        for level in ["-O0", "-O2"] {
            assert_eq!(kinds(declarations, body, level)?, [] as [Value; 0], "{level} {body}");
        }
    }
    Ok(())
}

#[test]
fn nested_arrays_inlined_strings_and_last_members_are_overrun_too() -> Result<()> {
    for (declarations, body) in [
        (
            "struct s { struct { int zip; char city[12]; } at; long a, b; }",
            "struct s *it = malloc(sizeof *it); strcpy(it->at.city, text); free(it)",
        ),
        (LINKED, "struct s *it = malloc(sizeof *it); strcpy(it->name, \"twelve chars\"); return *it->link"),
        (LINKED, "struct s *it = malloc(sizeof *it); memcpy(it->name, text, 16 * one); return *it->link"),
        (
            "struct s { long all[4], *sum; }",
            "struct s *it = malloc(sizeof *it); for (int i = 0;i <= 3 + one;i++) it->all[i] = 70000; return *it->sum",
        ),
    ] {
        assert_eq!(kinds(declarations, body, "-O0")?, ["field-overflow"], "{body}");
    }
    Ok(())
}

#[test]
fn a_chunk_is_no_array_of_its_header_and_a_store_names_no_bit_field_by_chance() -> Result<()> {
    let source = "#include <stdlib.h>
        struct page { struct page *next; unsigned a : 3, b : 5, c : 8; };
        int main(void) { struct page *it = malloc(4096);
        it->next = 0, it->b = 18, it->c = 1, ((long *)it)[2] = 1; }";
    let program = Program::build("app.c", source, "cc -g $SRC -o app", vec!["./app".into()])?;
    program.record(&[])?;
    let fields = rows(&program, "SELECT field FROM writes WHERE origin = 'program'")?;
    assert_eq!(fields, json!([{"field": "next"}, {"field": null}, {"field": "c"}, {"field": null}]));
    Ok(())
}

#[test]
fn sql_has_members_and_totals_by_type() -> Result<()> {
    let program = user("user->last = 1; user->name[2] = 'x'; user->large[9] = 'x'; user->small[0] = 'x'", "-O0")?;
    program.record(&[])?;
    let fields = rows(&program, "SELECT field FROM writes WHERE function = 'act'")?;
    assert_eq!(fields, json!([{"field": "last"}, {"field": "name"}, {"field": "large"}, {"field": null}]));
    assert_eq!(rows(&program, "SELECT * FROM live_by_type")?, json!([{"type": "user", "blocks": 1, "bytes": 48}]));
    Ok(())
}

#[test]
fn optimised_code_shows_floats_pieces_globals_and_what_a_pointer_points_to() -> Result<()> {
    let source = "#include <stdlib.h>
        struct pair { long a, b; };
        int scale = 7, unnamed = 8;
        __attribute__((noipa)) double act(struct pair both, double share, struct pair *heap, volatile double *out) {
        *out = scale; return share * both.a + both.b + heap->a; }
        int main(void) { struct pair *heap = malloc(sizeof *heap); heap->a = 5, heap->b = 6;
        return act((struct pair){3, 4}, 0.25, heap, 0) + unnamed; }";
    let program = Program::build("app.c", source, "cc -g -O2 $SRC -o app", vec!["./app".into()])?;
    let report = program.record(&[])?.report()?;
    let all = report["crash"]["variables"].as_array().cloned().unwrap_or_default();
    let named = |name: &str, field: &str| all.iter().find(|it| it["name"] == name).map(|it| it[field].clone());
    assert_eq!(
        [named("share", "value"), named("scale", "value"), named("unnamed", "value")],
        [Some(json!(0.25)), Some(json!(7)), None]
    );
    assert_eq!(
        [named("both", "value"), named("heap", "points_to")],
        [Some(json!({"a": 3, "b": 4})), Some(json!({"a": 5, "b": 6}))]
    );
    Ok(())
}

#[test]
fn a_bad_write_of_optimised_code_shows_the_arguments_that_it_used() -> Result<()> {
    let text = support::Case::named("types/freed-field-by-name.c")?.build()?.record(&[])?.text()?;
    assert!(text.contains("= with session = block 1 (freed), code = 5"), "{text}");
    Ok(())
}
