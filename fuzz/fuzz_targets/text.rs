//! What people type: suppressions, `--allocator`, `--max-size` and SQL scripts.

#![no_main]

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};

use heap_hunt_fuzz::{sample, sample_path};
use hunt_query::sql::{self, Format, Options, Session};
use hunt_recorder::{MaxSize, Routine};
use hunt_replayer::{OwnCode, Recording, Suppressions};

/// How often the session may ask whether to go on, so that a statement without end is stopped.
static PATIENCE: AtomicI32 = AtomicI32::new(0);

thread_local! {
    static SESSION: Session = {
        let mut options = Options::default();
        options.watch = |_| PATIENCE.fetch_sub(1, Ordering::Relaxed) > 0;
        Session::new(sample(), options).unwrap()
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    _ = text.parse::<Routine>();
    _ = text.parse::<MaxSize>();

    let mut rules = Suppressions::default();
    if rules.add(bytes).is_ok() && rules != Suppressions::default() {
        let open = |name| Recording::open(&sample_path(name), OwnCode::default()).unwrap().suppressing(rules.clone());
        _ = (open("crash").findings(), open("family").leaks());
    }

    PATIENCE.store(20, Ordering::Relaxed);
    sql::is_complete(&text);
    let run = |script: String| SESSION.with(|session| session.run(&script, Format::Table, &mut io::sink()));
    _ = sql::decode(bytes).and_then(run).map_err(|error| error.to_string());
});
