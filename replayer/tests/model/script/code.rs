//! The program of a script: its modules, sources, instructions and chains of calls.

use hunt_traces::*;

pub const APP: ModuleId = ModuleId(1);
const LIBC: ModuleId = ModuleId(2);
const SOURCES: [&str; 3] = ["/home/ann/app.c", "/home/ann/vendor/z.c", "/usr/include/string.h"];

/// The module of each instruction, and the source and line of each level of inlining, innermost first.
const INSTRUCTIONS: [(ModuleId, &[(u32, u32)]); 11] = [
    (APP, &[(1, 1)]),
    (APP, &[(1, 1)]),
    (APP, &[(1, 2)]),
    (APP, &[(3, 1), (1, 3)]),
    (APP, &[(3, 2), (2, 1), (1, 2)]),
    (APP, &[(2, 2)]),
    (APP, &[(3, 3)]),
    (APP, &[]),
    (LIBC, &[(3, 1), (3, 4)]),
    (LIBC, &[]),
    (LIBC, &[]),
];

pub struct Code {
    pub facts: Vec<Fact>,
    pub paths: Vec<StackId>,
}

impl Code {
    /// Frame ids run from 1 to this.
    pub const FRAMES: u32 = INSTRUCTIONS.len() as u32;
    /// The first instruction of `app.c`, with no callers.
    pub const MAIN: StackId = StackId { frame: FrameId(1), callers: PathId::ROOT };

    pub fn new() -> Code {
        let run = Run { command: vec!["./app".into()], directory: "/home/ann".into(), ..Run::default() };
        let mut facts = vec![Fact::Run(run)];
        for (id, path) in [(APP, "/home/ann/app"), (LIBC, "/lib/libc.so.6")] {
            facts.push(Fact::Module(Module { id, path: path.into(), build_id: Vec::new() }));
        }
        for (id, path) in (1..).map(SourceId).zip(SOURCES) {
            facts.push(Fact::Source(Source { id, path: path.into(), text: None, newer_than_module: false }));
        }
        for (id, (module, lines)) in (1..).zip(INSTRUCTIONS) {
            let line = |&(source, line): &(u32, u32)| Line {
                function: Some(format!("function_{source}_{line}")),
                source: Some(SourceId(source)),
                line: Some(line),
                column: None,
            };
            let (place, lines, frame) = (PlaceId(id), lines.iter().map(line).collect(), FrameId(id));
            facts.push(Fact::Place(Place { id: place, lines, code: Vec::new(), code_before: 0 }));
            facts.push(Fact::Frame(Frame { id: frame, pc: pc_of(frame), module: Some((module, id.into())), place }));
        }
        Code { facts, paths: Vec::new() }
    }

    /// The path of the calls that `stack` makes.
    pub fn call(&mut self, stack: StackId) -> PathId {
        self.paths.push(stack);
        PathId(PathId::FIRST.0 + self.paths.len() as u32 - 1)
    }

    /// Each frame's instruction and line, innermost first.
    pub fn frames(&self, stack: StackId) -> Vec<(Address, Option<(SourceId, u32)>)> {
        let (pc, lines) = (pc_of(stack.frame), INSTRUCTIONS[stack.frame.0 as usize - 1].1);
        let mut frames: Vec<_> = lines.iter().map(|&(source, line)| (pc, Some((SourceId(source), line)))).collect();
        frames.extend(lines.is_empty().then_some((pc, None)));
        if let Some(index) = stack.callers.0.checked_sub(PathId::FIRST.0) {
            frames.extend(self.frames(self.paths[index as usize]));
        }
        frames
    }
}

fn pc_of(frame: FrameId) -> Address {
    Address(0x5500_0000 + u64::from(frame.0))
}
