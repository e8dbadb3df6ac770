//! `hunt query` on the demo program: the manual's recipes, its output, bad input and the prompt.

use std::fs;

use anyhow::Result;
use support::{Program, Run, Terminal, hunt, run};

fn demo() -> Result<Program> {
    let program = Program::from_c(include_str!("../../src/demo.c"))?;
    program.record(&[])?;
    Ok(program)
}

fn query(program: &Program, arguments: &[&str]) -> Result<Run> {
    run(hunt().args(["query", "case.hunt"]).args(arguments).current_dir(program.folder()))
}

#[test]
fn each_recipe_prints_what_the_manual_shows() -> Result<()> {
    let program = demo()?;
    let recipes: Vec<_> = include_str!("../../docs/sql.md").split("```sql\n").skip(1).collect();
    assert!(recipes.len() >= 10);
    for recipe in recipes {
        let parts: Vec<_> = recipe.split("```").collect();
        let answer = query(&program, &[parts[0]])?;
        assert_eq!(
            Some(&*answer.stdout_text()),
            parts[2].strip_prefix("text\n"),
            "{}{}",
            parts[0],
            answer.stderr_text()
        );
    }
    Ok(())
}

#[test]
fn text_stays_text_in_each_format() -> Result<()> {
    let program = demo()?;
    let sql = "SELECT '=1,\"a\"' || char(27, 155) AS t, x'00ff' AS b, NULL AS n, -1 AS t";
    let print = |format| query(&program, &[sql, "--format", format]).map(|run| run.stdout_text());
    assert_eq!(print("csv")?, "t,b,n,t\n\"'=1,\"\"a\"\"\x1b\u{9b}\",00ff,,-1\n");
    let lone = query(&program, &["VALUES (NULL), (x''); SELECT 1 AS \"\"", "--format", "csv"])?.stdout_text();
    assert_eq!(lone, "column1\n\"\"\n\"\"\n\n\"\"\n1\n");
    assert_eq!(print("json")?, "[\n{\"t\":\"=1,\\\"a\\\"\\u001b\\u009b\",\"b\":\"00ff\",\"n\":null,\"t:2\":-1}\n]\n");
    assert!(print("table")?.ends_with("=1,\"a\"\\x1b\\u{9b}  00ff  null  -1\n"));
    Ok(())
}

#[test]
fn a_script_from_windows_runs_as_an_assertion() -> Result<()> {
    let program = demo()?;
    for (kind, status) in [("overflow", 1), ("double-free", 0)] {
        let script = format!(
            "\u{feff}-- it's; a check\r\nCREATE TEMP VIEW v AS SELECT * FROM findings; /* ; */\r\n\
             CREATE TEMP TABLE t AS SELECT * FROM v;;\r\nSELECT\u{a0}id FROM t WHERE kind IN (';', '{kind}') -- end"
        );
        fs::write(program.folder().join("check.sql"), script)?;
        assert_eq!(query(&program, &["-f", "check.sql", "--expect-empty"])?.status, status);
    }
    assert_eq!(query(&program, &["--expect-empty"])?.status, 2);
    Ok(())
}

#[test]
fn wrong_sql_gets_its_position_and_what_exists() -> Result<()> {
    let program = demo()?;
    for (sql, expected) in [
        ("SELECT 1;\nSELECT adress FROM writes", ["line 2, column 8: no such column", "writes has: event, process"]),
        ("SELECT * FROM write", ["line 1, column 15: no such table", "the tables are: writes"]),
        ("SELECT * FORM writes", ["line 1, column 10", "syntax error"]),
        ("SELECT * FROM writes_to", ["line 1", "needs an address"]),
        ("SELECT bytes_at(1, 2, -3)", ["line 1", "argument 3 of bytes_at"]),
    ] {
        let answer = query(&program, &[sql])?;
        assert_eq!(answer.status, 2);
        assert!(expected.iter().all(|it| answer.stderr_text().contains(it)), "{}", answer.stderr_text());
    }
    Ok(())
}

#[test]
fn the_prompt_has_history_and_outlives_ctrl_c() -> Result<()> {
    let program = demo()?;
    let mut terminal = Terminal::open(program.folder())?;
    terminal.press("stty rows 24 cols 200; TERM=xterm \"$HUNT\" query case.hunt\n")?;
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n;\r";
    terminal.wait_for("hunt> ")?;
    for (keys, shown) in [
        (".tables\r", "live_by_site"),
        (".schema blocks\r", "pool TEXT"),
        ("SELECT 111 * 111;\r", "12321"),
        ("\x1b[A\r", "12321"),
    ] {
        terminal.press(keys)?;
        terminal.wait_for(shown)?;
        terminal.wait_for("hunt> ")?;
    }
    terminal.press(endless)?;
    terminal.wait_for("Ctrl-C stops)")?;
    terminal.press("\x03")?;
    terminal.wait_for("interrupted")?;
    terminal.wait_for("hunt> ")?;
    terminal.press(".quit\r")?;
    assert_eq!(terminal.status()?, 0);
    Ok(())
}
