//! Drives the interface over a trace written by hand. `INSTA_UPDATE=always` rewrites the snapshots.

mod story;

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use hunt_replayer::EventId;
use hunt_tui::{App, Input, KeyCode, Options};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;
use story::{CRASH, FIRST_BAD, GRID, GRID_ALLOCATED, LOG};

fn drive<T>(options: Options, keys: &str, then: impl FnOnce(&mut App) -> T) -> T {
    let session = |app: &mut App| {
        app.settle();
        app.type_keys(keys);
        then(app)
    };
    App::with(&story::recording(), options, session).unwrap()
}

fn screen(size: (u16, u16), keys: &str) -> String {
    drive(Options::sized(size), keys, |app| app.screen())
}

fn event_after(keys: &str) -> u64 {
    drive(Options::default(), keys, |app| app.event().0)
}

fn mouse(app: &mut App, kind: MouseEventKind, text: &str) {
    let screen = app.screen();
    let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
    let column = line.split(text).next().unwrap().chars().count() as u16;
    app.handle(Input::Mouse(MouseEvent { kind, column, row: row as u16, modifiers: KeyModifiers::NONE }));
    app.settle();
}

#[test]
fn screens_look_as_they_did() {
    let small = (80, 24);
    let screens = [
        ("opening", small, ""),
        ("bad_write", small, "w"),
        ("size_field_as_integers", small, ":17\nx"),
        ("disassembly", small, "wd"),
        ("frame_without_source", small, ">"),
        ("help", small, "?"),
        ("explanation", small, "e"),
        ("history", small, "wH"),
        ("memory_zoomed", small, "z"),
        ("tall", (80, 44), "w3i"),
        ("medium", (132, 36), "w"),
        ("large", (210, 40), "w"),
    ];
    for (name, size, keys) in screens {
        insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(name, screen(size, keys)) });
    }
}

#[test]
fn it_opens_at_the_crash_and_one_key_finds_the_damage() {
    let place = |keys| drive(Options::default(), keys, |app| (app.event(), app.cursor()));
    // The write that hit the size field comes after the first bad one, which only reached the slack.
    let fatal_write = EventId(FIRST_BAD.0 + 1);
    assert_eq!(place(""), (CRASH, Some(LOG - 8)));
    assert_eq!(place("w"), (fatal_write, Some(LOG - 8)));
    assert_eq!(place("wa"), (GRID_ALLOCATED, Some(GRID)));
    assert_eq!(place("wac"), (CRASH, Some(LOG - 8)));
}

#[test]
fn each_motion_goes_both_ways() {
    let cases = [
        ("f", 16),
        ("gN", 16),
        ("n", 16),
        ("wsS", 11),
        ("ws", 10),
        ("m", 10),
        ("gMM", 7),
        ("wb", 16),
        ("waB", 11),
        (":b 3\nA", 10),
        (":b 3\nAo", 9),
        ("wau", 17),
        ("wauuU", 17),
        ("vlvr", 17),
        (":watch 0x5500000012a0 4\ngR", 11),
        (":app.c:11\n", 7),
        (":thread 2\n3k", 2),
        ("ek\n", 17),
        ("ekk\n", 5),
        ("ej\n", 16),
    ];
    assert_eq!(cases.map(|(keys, _)| (keys, event_after(keys))), cases);
}

#[test]
fn the_allocators_writes_are_folded_until_asked_for() {
    assert_eq!([event_after("3k"), event_after("i3k")], [18, 19]);
    // Where the program made no earlier write, the allocator's is the answer.
    assert_eq!(event_after(":17\nw"), 6);
}

#[test]
fn keys_typed_during_a_search_apply_where_it_ends() {
    drive(Options::default(), "", |app| {
        [KeyCode::Char('w'), KeyCode::Left, KeyCode::Left, KeyCode::Right].into_iter().for_each(|key| app.press(key));
        app.settle();
        assert_eq!(app.event(), EventId(16));
    });
}

#[test]
fn the_prompt_says_what_is_wrong() {
    let cases = [
        (":b 9\n", "no block 9"),
        (":b.c:3\n", "no file `b.c`"),
        (":0xz\n", "not a valid number"),
        (":99\n", "no event 99"),
    ];
    for (keys, wanted) in cases {
        assert!(screen((80, 24), keys).contains(wanted), "{keys}");
    }
}

#[test]
fn the_mouse_selects_and_scrolls() {
    drive(Options::sized((132, 36)), "", |app| {
        mouse(app, MouseEventKind::Down(MouseButton::Left), "■ block 2");
        assert_eq!(app.cursor(), Some(LOG));
        mouse(app, MouseEventKind::ScrollUp, "5 memory");
        assert_eq!(app.cursor(), Some(LOG - 8));
        mouse(app, MouseEventKind::Down(MouseButton::Left), "▲");
        assert_eq!(app.event(), FIRST_BAD);
    });
}

#[test]
fn without_colour_no_cell_has_any() {
    let has_colour = |colour| {
        let mut terminal = Terminal::new(TestBackend::new(132, 36)).unwrap();
        let mut options = Options::default();
        options.colour = colour;
        drive(options, "w", |app| _ = terminal.draw(|frame| app.draw(frame)));
        terminal.backend().buffer().content.iter().any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset))
    };
    assert_eq!([has_colour(true), has_colour(false)], [true, false]);
}

#[test]
fn any_keys_at_any_size_draw_a_screen_without_control_characters() {
    const KEYS: &[u8] = b"wWsSbBaAoOmMnNrRgGfcuUetTi\t\n\x1bjkhl <>dxvpz12345?CHP%[]";
    drive(Options::default(), ":0xffffffffffffffff\njj:0x0\nk", |app| {
        let mut seed = 1_u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        for _ in 0..1500 {
            let (columns, rows) = (below(230) as u16, below(60) as u16);
            app.handle(Input::Resize(columns, rows));
            app.type_keys(&char::from(KEYS[below(KEYS.len())]).to_string());
            let screen = app.screen();
            assert_eq!(screen.lines().count(), usize::from(rows));
            assert!(!screen.lines().any(|line| line.contains(char::is_control)), "{screen}");
        }
    });
}
