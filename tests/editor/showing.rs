//! Stacks, variables, memory, code, source and the console.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use support::{Editor, Program};

const SHOP: &str = r#"#include <stdio.h>
#include <stdlib.h>
struct line { int price; unsigned is_gift : 1, count : 7; };
struct order { union { long id; void *key; }; struct order *next; struct line lines[]; };
int main(void) {
    struct order *order = calloc(1, sizeof *order + 3 * sizeof(struct line));
    double *weights = calloc(5000, sizeof *weights);
    struct line spare = {4, 1, 5}, *choice = &spare;
    char *name = malloc(9);
    order->id = 7, order->next = order, order->lines[2] = (struct line){30, 0, 9}, weights[4321] = 0.5;
    printf("checking out\n");
    free(name);
    free(name);
}"#;

fn launch() -> Result<(Program, Editor)> {
    let program = Program::from_c(SHOP)?;
    let editor = Editor::launch(program.folder(), json!({"program": "./app", "trace": "app.hunt"}));
    Ok((program, editor))
}

fn names(items: &[Value]) -> Vec<&str> {
    items.iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn the_stack_ends_with_the_blocks_free_and_allocation() -> Result<()> {
    let (_program, mut editor) = launch()?;
    let frames = editor.frames();
    let is_told = |it: &&Value| it["presentationHint"] == "label" || it["name"] == "main";
    let told = |it: &Value| format!("{} {}", it["name"].as_str().unwrap().split(" at ").next().unwrap(), it["line"]);
    let told = Vec::from_iter(frames.iter().filter(is_told).map(told));
    assert_eq!(told, ["main 13", "block 3 was freed 0", "main 12", "block 3 was allocated 0", "main 9"]);
    let page = editor.ask("stackTrace", json!({"threadId": 1, "startFrame": 2, "levels": 3}));
    assert_eq!(
        (page["stackFrames"].as_array().unwrap(), &page["totalFrames"]),
        (&frames[2..5].to_vec(), &json!(frames.len()))
    );
    assert!(
        editor.ask("exceptionInfo", json!({"threadId": 1}))["description"].as_str().unwrap().contains("double free")
    );
    Ok(())
}

#[test]
fn pointers_open_into_members_and_elements() -> Result<()> {
    let (_program, mut editor) = launch()?;
    let order = editor.evaluate("order");
    assert_eq!(names(&editor.parts(&order)), ["id", "key", "next", "lines"]);
    let wanted =
        [("order->next->next->id", "7"), ("order->lines[2].count", "9"), ("choice->is_gift", "1"), ("block 1.id", "7")];
    for (expression, value) in wanted.into_iter().chain([("weights[4321]", "0.5"), ("*weights", "0.0")]) {
        assert_eq!(editor.evaluate(expression)["result"], value, "{expression}");
    }
    assert_eq!(editor.evaluate("order->lines")["indexedVariables"], 3);
    let weights = editor.evaluate("weights");
    let page =
        json!({"variablesReference": weights["variablesReference"], "filter": "indexed", "start": 4998, "count": 100});
    assert_eq!(names(editor.ask("variables", page)["variables"].as_array().unwrap()), ["[4998]", "[4999]"]);
    let frame = editor.frame();
    assert!(
        editor
            .refusal("evaluate", json!({"expression": "order->lines[3]", "frameId": frame["id"]}))
            .contains("has no `[3]`")
    );

    editor.go("stepBack");
    assert!(
        editor
            .refusal("variables", json!({"variablesReference": order["variablesReference"]}))
            .contains("at this stop")
    );
    Ok(())
}

#[test]
fn memory_is_that_of_the_event_and_code_is_padded() -> Result<()> {
    let (_program, mut editor) = launch()?;
    let (order, frame) = (editor.evaluate("order"), editor.frame());
    let asked = json!({"memoryReference": frame["instructionPointerReference"], "instructionOffset": -900, "instructionCount": 1000});
    let code = editor.ask("disassemble", asked)["instructions"].as_array().unwrap().clone();
    assert_eq!((code.len(), &code[0]["presentationHint"]), (1000, &json!("invalid")));
    assert!(
        code[900]["instruction"].as_str().unwrap().starts_with("call")
            && code[900]["address"] == frame["instructionPointerReference"]
    );

    let read = json!({"memoryReference": order["memoryReference"], "count": 3});
    assert_eq!(editor.ask("readMemory", read.clone())["data"], "BwAA");
    let allocated = editor.evaluate("select allocated_at from blocks where id = 2")["result"].take();
    editor.evaluate(&format!("go to event {}", allocated.as_str().unwrap().split_whitespace().last().unwrap()));
    assert_eq!(editor.stopped(), "goto main:7");
    assert_eq!(editor.ask("readMemory", read)["data"], "AAAA");
    assert_eq!(editor.ask("readMemory", json!({"memoryReference": "0x10", "count": 4}))["unreadableBytes"], 4);
    Ok(())
}

#[test]
fn the_console_finds_output_and_explains_mistakes() -> Result<()> {
    let (_program, mut editor) = launch()?;
    assert!(
        editor.console.starts_with("checking out\n") || editor.console.contains("\nchecking out\n"),
        "{}",
        editor.console
    );
    editor.evaluate("go to output checking");
    assert_eq!(editor.stopped(), "goto main:11");
    assert!(editor.evaluate("report")["result"].as_str().unwrap().contains("double-free, the cause"));
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
    assert!(editor.evaluate(endless)["result"].as_str().unwrap().ends_with("no room for"));
    for (typed, why) in [
        ("go to event 99999", "the trace has events 1 to"),
        ("select nope from blocks", "blocks has: id"),
        ("attach 'x' as y", "cannot open files"),
    ] {
        assert!(editor.refusal("evaluate", json!({"expression": typed, "context": "repl"})).contains(why), "{typed}");
    }
    Ok(())
}

#[test]
fn source_comes_from_the_trace_once_the_file_differs() -> Result<()> {
    let (program, mut editor) = launch()?;
    let path = program.folder().join("app.c").canonicalize()?;
    assert_eq!(editor.frame()["source"], json!({"name": "app.c", "path": path}));
    fs::write(&path, SHOP.replace("checking", "CHECKING"))?;
    let mut editor = Editor::launch(program.folder(), json!({"trace": "app.hunt"}));
    let source = editor.frame()["source"].take();
    assert_eq!(
        editor.ask("source", json!({"sourceReference": source["sourceReference"]}))["content"],
        format!("{SHOP}\n")
    );

    let copy = program.folder().join("elsewhere/app.c");
    fs::create_dir(program.folder().join("elsewhere"))?;
    fs::write(&copy, SHOP)?;
    let set = editor.ask(
        "setBreakpoints",
        json!({"source": {"path": copy}, "breakpoints": [{"line": 10}, {"line": 10, "condition": "1"}]}),
    );
    assert_eq!([0, 1].map(|index| set["breakpoints"][index]["verified"] == true), [true, false]);
    Ok(())
}
