//! The ways to read bytes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Hex,
    Int32,
    Int64,
    Float,
    Double,
    Text,
}

impl Format {
    pub fn next(self) -> Format {
        [Format::Int32, Format::Int64, Format::Float, Format::Double, Format::Text, Format::Hex][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["hex", "int32", "int64", "float", "double", "text"][self as usize]
    }

    /// The bytes in one value.
    pub fn size(self) -> u64 {
        [1, 4, 8, 4, 8, 1][self as usize]
    }

    /// One value of [`Format::size`] bytes, in less than three columns for each.
    pub fn show(self, bytes: &[Option<u8>]) -> String {
        let Some(bits) = number(bytes) else { return "??".to_owned() };
        let real = |plain: String, scientific: String, most| if plain.len() <= most { plain } else { scientific };
        match self {
            Format::Hex => format!("{bits:02x}"),
            Format::Int32 => (bits as i32).to_string(),
            Format::Int64 => (bits as i64).to_string(),
            Format::Float => {
                let value = f32::from_bits(bits as u32);
                real(format!("{value:?}"), format!("{value:.4e}"), 11)
            }
            Format::Double => {
                let value = f64::from_bits(bits);
                real(format!("{value:?}"), format!("{value:.14e}"), 23)
            }
            Format::Text => match bits as u8 {
                0 => r"\0".to_owned(),
                byte @ (b'\t' | b'\n' | b'\r') => byte.escape_ascii().to_string(),
                byte @ b' '..=b'~' => char::from(byte).to_string(),
                byte => format!("{byte:02x}"),
            },
        }
    }

    /// All of the bytes: as hex, where they are no whole number of values.
    pub fn show_all(self, bytes: &[Option<u8>]) -> String {
        let format = if (bytes.len() as u64).is_multiple_of(self.size()) { self } else { Format::Hex };
        bytes.chunks(format.size() as usize).map(|value| format.show(value)).collect::<Vec<_>>().join(" ")
    }
}

/// The little-endian number in at most eight bytes, if all are known.
pub fn number(bytes: &[Option<u8>]) -> Option<u64> {
    bytes.iter().rev().try_fold(0, |number, byte| Some(number << 8 | u64::from((*byte)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_fit_their_columns_and_unknown_bytes_are_not_guessed() {
        assert_eq!(Format::Float.show(&20.5_f32.to_le_bytes().map(Some)), "20.5");
        assert_eq!(Format::Float.show(&f32::MIN.to_le_bytes().map(Some)), "-3.4028e38");
        assert_eq!(Format::Int32.show(&[Some(0xff); 4]), "-1");
        assert_eq!(Format::Int32.show(&[Some(1), None, Some(0), Some(0)]), "??");
        assert_eq!(Format::Text.show_all(&b"a\n\x1b\0".map(Some)), r"a \n 1b \0");
    }
}
