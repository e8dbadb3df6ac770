//! An uncaught C++ exception is its crash's message.

use anyhow::Result;
use support::{Program, lacks};

const THROWER: &str = r#"
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
struct Tag { virtual ~Tag() {} long tag = 1; };
namespace app { struct Error : Tag, virtual std::exception {
    std::string text = "short";
    const char *what() const noexcept override { return text.c_str(); }
}; }
static void fail() { throw std::out_of_range("no such row"); }
static void promise() noexcept { fail(); }
int main(int, char **words) {
    std::exception_ptr kept;
    switch (words[1][0]) {
    case 's': fail();
    case 'n': promise();
    case 'o': throw app::Error();
    case 'i': throw 7;
    case 'r': try { fail(); } catch (...) { kept = std::current_exception(); } std::rethrow_exception(kept);
    case 'c': try { fail(); } catch (...) { std::abort(); }
    }
}"#;

fn check(compiler: &str) -> Result<()> {
    let mut program = Program::build("app.cpp", THROWER, &format!("{compiler} -w $SRC -o app"), Vec::new())?;
    let standard = "no such row";
    for (how, end) in
        [("standard", standard), ("noexcept", standard), ("rethrown", standard), ("own", "short"), ("int", "")]
    {
        program.argv = vec!["./app".into(), how.into()];
        let (report, printed) = (program.record(&[])?.report()?, program.run()?.stderr_text());
        let message = report["crash"]["message"].as_str().unwrap_or("none");
        assert!(message.ends_with(end) && printed.trim_end().ends_with(message), "{compiler}, {how}: {message}");
    }
    program.argv = vec!["./app".into(), "caught".into()];
    assert!(program.record(&[])?.report()?["crash"]["message"].is_null(), "{compiler}");
    Ok(())
}

#[test]
fn of_libstdcxx_shared_or_linked_in_and_stripped() -> Result<()> {
    ["c++ -O0", "c++ -O2 -static -s"].into_iter().try_for_each(check)
}

#[test]
fn of_libcxx_shared_or_linked_in() -> Result<()> {
    if lacks("libc++-dev")? {
        return Ok(());
    }
    ["clang++ -stdlib=libc++ -O0", "clang++ -stdlib=libc++ -O2 -static -pthread"].into_iter().try_for_each(check)
}
