//! Cuts the input into messages. After one that is malformed, it goes on at the next header.

use std::io::{self, BufRead, Read};

/// An editor's longest request is a few thousand breakpoints.
const LONGEST_MESSAGE: u64 = 16 << 20;
const LENGTH: &str = "content-length:";
/// Of a longer line only the end is kept, where a header may follow a body that was given up.
const LONGEST_LINE: usize = 1024;

pub enum Incoming {
    Body(Vec<u8>),
    /// With the reason.
    Malformed(String),
    End,
}

pub struct Wire<R> {
    input: R,
    /// The value of a header that followed junk.
    length: Option<String>,
    /// What comes next is the rest of something that has been refused.
    is_lost: bool,
}

impl<R: BufRead> Wire<R> {
    pub fn new(input: R) -> Wire<R> {
        Wire { input, length: None, is_lost: false }
    }

    /// In lower case and without outer spaces; `None` at the end.
    fn line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n')
            && (&mut self.input).take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? > 0
        {
            line.drain(..line.len().saturating_sub(LONGEST_LINE));
        }
        Ok((!line.is_empty()).then(|| String::from_utf8_lossy(line.trim_ascii()).to_ascii_lowercase()))
    }

    pub fn next(&mut self) -> io::Result<Incoming> {
        let mut has_header = self.length.is_some();
        loop {
            let Some(line) = self.line()? else { return Ok(Incoming::End) };
            let is_header = |name: &str| name.bytes().all(|it| it.is_ascii_lowercase() || it == b'-');
            let is_junk = match line.rfind(LENGTH) {
                Some(at) => {
                    self.length = Some(line[at + LENGTH.len()..].trim().to_owned());
                    at > 0
                }
                None if line.is_empty() && (self.length.is_some() || (has_header && !self.is_lost)) => break,
                None => !line.is_empty() && !line.split_once(':').is_some_and(|it| is_header(it.0)),
            };
            has_header |= !line.is_empty();
            if is_junk && !std::mem::replace(&mut self.is_lost, true) {
                return Ok(Incoming::Malformed("a message must start with `Content-Length:`".to_owned()));
            }
        }
        self.is_lost = true;
        let Some(length) = self.length.take().and_then(|it| it.parse::<u64>().ok()) else {
            return Ok(Incoming::Malformed("a message must have a number as its `Content-Length`".to_owned()));
        };
        if length > LONGEST_MESSAGE {
            return Ok(Incoming::Malformed(format!("a message may have {} MiB at most", LONGEST_MESSAGE >> 20)));
        }
        let mut body = Vec::new();
        (&mut self.input).take(length).read_to_end(&mut body)?;
        self.is_lost = false;
        Ok(match body.len() as u64 == length {
            true => Incoming::Body(body),
            false => Incoming::Malformed("the input ends inside a message".to_owned()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `!` stands for a refusal.
    fn read(input: &str) -> String {
        let mut wire = Wire::new(input.as_bytes());
        let next = || match wire.next().unwrap() {
            Incoming::Body(body) => Some(String::from_utf8(body).unwrap()),
            Incoming::Malformed(_) => Some("!".to_owned()),
            Incoming::End => None,
        };
        String::from_iter(std::iter::from_fn(next))
    }

    #[test]
    fn the_message_after_a_malformed_one_is_read() {
        let long = "x".repeat(5000);
        for (before, wanted) in [
            ("", "ok"),
            ("content-length:1\nContent-Type: a/b\n\n1\r\n", "1ok"),
            ("hello\r\nthere\r\n\r\n", "!ok"),
            ("Content-Type: a/b\r\n\r\n{}", "!ok"),
            ("Content-Length: many\r\n\r\n{\"a\": 1}", "!ok"),
            ("Content-Length: -1\r\n\r\n", "!ok"),
            ("Content-Length: 99999999999\r\n\r\n{}", "!ok"),
            ("Content-Length: 1\r\n\r\n123", "1!ok"),
            (&long, "!ok"),
        ] {
            assert_eq!(read(&format!("{before}Content-Length: 2\r\n\r\nok")), wanted, "{before:.50}");
        }
        assert_eq!(read("Content-Length: 9\r\n\r\ncut"), "!");
    }
}
