//! Lines of JSON that each end in a checksum, so that a changed byte is never read as another figure.
//!
//! The checksum is the object's last member, so any tool reads the lines, and a line from which
//! someone has removed it counts as it stands.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

const MEMBER: &[u8] = br#","crc":""#;
/// The member's digits, and what closes it and the object.
const END: usize = 8 + 2;

/// Adds the line of an object that has at least one member.
pub fn write_line(object: &impl Serialize, lines: &mut Vec<u8>) -> io::Result<()> {
    let start = lines.len();
    serde_json::to_writer(&mut *lines, object).inspect_err(|_| lines.truncate(start))?;
    lines.pop();
    let crc = crc32fast::hash(&lines[start..]);
    lines.extend(MEMBER);
    writeln!(lines, "{crc:08x}\"}}")
}

/// The error says what is wrong with it.
pub fn read_line<T: DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    let line = line.trim_ascii_end();
    if let Some((start, end)) = line.split_last_chunk::<END>()
        && let Some(content) = start.strip_suffix(MEMBER)
        && str::from_utf8(&end[..8]).ok().and_then(|crc| u32::from_str_radix(crc, 16).ok())
            != Some(crc32fast::hash(content))
    {
        return Err("its checksum does not fit".into());
    }
    serde_json::from_slice(line).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn no_flipped_bit_gives_another_value() {
        let mut line = Vec::new();
        write_line(&json!({"total": 1234}), &mut line).unwrap();
        assert_eq!(read_line::<Value>(&line).unwrap()["total"], 1234);
        for bit in 0..8 * line.len() {
            let mut flipped = line.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(read_line::<Value>(&flipped).ok().is_none_or(|it| it["total"] == 1234));
        }
    }
}
