//! How large a trace may grow.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::str::FromStr;

/// Holds a few of the largest chunks of events.
const SMALLEST: u64 = 16 << 20;
const DEFAULT: u64 = 8 << 30;

/// The limit on a trace's size. At the limit, the oldest history makes way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaxSize {
    /// 8 GiB, or half of the file system's free space if that is less.
    #[default]
    Automatic,
    Bytes(u64),
    Unlimited,
}

impl MaxSize {
    pub(super) fn for_file(self, file: &File) -> Option<u64> {
        match self {
            MaxSize::Automatic => Some(free_space(file).map_or(DEFAULT, |free| DEFAULT.min(free / 2))),
            MaxSize::Bytes(limit) => Some(limit),
            MaxSize::Unlimited => None,
        }
    }
}

fn free_space(file: &File) -> Option<u64> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is valid to write to, and is read only after the call has filled it.
    let status = unsafe { (libc::fstatvfs(file.as_raw_fd(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    // Some file systems give no figures.
    (status.f_blocks > 0).then(|| status.f_bavail.saturating_mul(status.f_frsize))
}

impl FromStr for MaxSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<MaxSize, Self::Err> {
        const USAGE: &str = "give a size such as 200M or 4G, or `unlimited`";
        if text == "unlimited" {
            return Ok(MaxSize::Unlimited);
        }
        // The library wants a digit before a decimal point.
        let bytes = parse_size::Config::new()
            .with_binary()
            .parse_size(format!("0{}", text.trim_start_matches('+')))
            .map_err(|_| USAGE)?;
        if bytes < SMALLEST { Err("the smallest limit is 16M") } else { Ok(MaxSize::Bytes(bytes)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_powers_of_1024() {
        assert_eq!("200M".parse(), Ok(MaxSize::Bytes(200 << 20)));
        assert_eq!("1.5g".parse(), Ok(MaxSize::Bytes(3 << 29)));
        for half in ["512MB", "512mib", ".5G", "+512M", "524288K", "536870912B"] {
            assert_eq!(half.parse(), Ok(MaxSize::Bytes(1 << 29)), "{half}");
        }
        assert_eq!("unlimited".parse(), Ok(MaxSize::Unlimited));
        for bad in ["", "M", "200", "15M", "-1G", "4X", "inf"] {
            assert!(bad.parse::<MaxSize>().is_err(), "{bad}");
        }
    }
}
