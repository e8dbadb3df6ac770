//! The release archive, made from the binary under test and unpacked elsewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use support::{Program, run};
use tempfile::tempdir;

const COMMANDS: [&str; 7] = ["record", "report", "replay", "query", "symbolize", "dap", "demo"];

fn output_of(command: &mut Command) -> Result<String> {
    let ran = run(command)?;
    ensure!(ran.status == 0, "{command:?} exited with {}:\n{}", ran.status, ran.stderr_text());
    Ok(ran.stdout_text())
}

fn unpack_into(folder: &Path) -> Result<PathBuf> {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/release.sh"));
    let archive = output_of(script.args(["out", env!("CARGO_BIN_EXE_hunt")]).current_dir(folder))?;
    output_of(Command::new("tar").args(["-xzf", archive.trim_end()]).current_dir(folder))?;
    Ok(folder.join(concat!("hunt-", env!("CARGO_PKG_VERSION"), "-x86_64-linux")))
}

fn check_binary(root: &Path) -> Result<()> {
    let binary = root.join("bin/hunt");
    assert!(output_of(Command::new(&binary).arg("demo").current_dir(root))?.contains("an overflow at demo.c:13"));
    assert!(!output_of(Command::new("readelf").arg("--sections").arg(&binary))?.contains(".debug_line"));
    Ok(())
}

fn check_completions(share: &Path) -> Result<()> {
    let complete = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _hunt hunt "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        (&["hunt", "rep"][..], "report replay\n"),
        (&["hunt", "record", "--gu"], "--guard\n"),
        (&["hunt", "report", "--format", "s"], "sarif\n"),
        (&["hunt", "--i"], "\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(share.join("bash-completion/completions/hunt")).args(typed);
        assert_eq!(output_of(&mut bash)?, offered);
    }
    for script in ["zsh/site-functions/_hunt", "fish/vendor_completions.d/hunt.fish"] {
        assert!(fs::read_to_string(share.join(script))?.contains("until-failure"), "{script}");
    }
    Ok(())
}

fn check_man_pages(pages: &Path) -> Result<()> {
    let first = fs::read_to_string(pages.join("hunt.1"))?;
    for command in COMMANDS {
        assert!(first.contains(&format!("hunt\\-{command}(1)")), "{first}");
        let page = fs::read_to_string(pages.join(format!("hunt-{command}.1")))?;
        assert!(page.contains(&format!(".SH EXAMPLES\n.nf\nhunt {command}")), "{page}");
    }
    Ok(())
}

/// Every link of the manual leads to a file of the archive, and to a heading that it has.
fn check_manual(manual: &Path) -> Result<()> {
    let pages = fs::read_dir(manual.join("docs"))?.flatten().map(|entry| entry.path());
    for page in pages.filter(|page| page.extension().is_some_and(|it| it == "md")).chain([manual.join("README.md")]) {
        let text = fs::read_to_string(&page)?;
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there =
                fs::read(target).is_ok_and(|it| anchor.is_empty() || has_anchor(&String::from_utf8_lossy(&it), anchor));
            assert!(is_there, "{} has a broken link to {link}", page.display());
        }
    }
    let notices = fs::read_dir(manual.join("third-party"))?.flatten().map(|entry| entry.path());
    assert!(notices.filter(|folder| folder.join("LICENSE-MIT").exists()).count() > 10);
    Ok(())
}

fn check_extension(root: &Path) -> Result<()> {
    output_of(
        Command::new("python3").args(["-m", "zipfile", "--extract", "share/hunt/hunt.vsix", "vsix"]).current_dir(root),
    )?;
    let package: serde_json::Value = serde_json::from_slice(&fs::read(root.join("vsix/extension/package.json"))?)?;
    assert_eq!(package["version"], env!("CARGO_PKG_VERSION"));
    assert!(root.join("vsix/extension").join(package["main"].as_str().unwrap()).is_file());
    let identity = concat!(r#"Id="hunt" Version=""#, env!("CARGO_PKG_VERSION"), r#"" Publisher="hunt""#);
    assert!(fs::read_to_string(root.join("vsix/extension.vsixmanifest"))?.contains(identity));
    Ok(())
}

#[test]
fn the_readme_shows_what_hunt_says_of_its_example() -> Result<()> {
    let program =
        Program::build("shop.c", include_str!("../../examples/shop.c"), "cc -g $SRC -o shop", vec!["./shop".into()])?;
    let (report, readme) = (program.record(&[])?.text()?, include_str!("../../README.md"));
    let shown = readme.split_once("$ hunt report\n").and_then(|it| it.1.split_once("...\n```")).unwrap().0;
    assert!(shown.contains("stale pointer") && report.starts_with(shown), "{report}");
    Ok(())
}

fn has_anchor(page: &str, anchor: &str) -> bool {
    page.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.to_lowercase().replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
        words.trim().replace(' ', "-") == anchor
    })
}

#[test]
fn the_archive_works_where_it_is_unpacked() -> Result<()> {
    let scratch = tempdir()?;
    let folder = scratch.path().join("some where");
    fs::create_dir(&folder)?;
    let root = unpack_into(&folder)?;
    check_binary(&root)?;
    check_extension(&root)?;
    check_completions(&root.join("share"))?;
    check_man_pages(&root.join("share/man/man1"))?;
    check_manual(&root.join("share/doc/hunt"))
}
