//! `bpftrace -f json`. Each key of a map is what the text form has between the brackets.

use super::bpftrace::Maps;
use crate::profile::error::Error;
use crate::profile::files::Files;
use crate::profile::recording::Recording;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type", default)]
    kind: String,
    data: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Value {
    Count(u64),
    Map(Entries),
    Other(IgnoredAny),
}

/// Stacks of different addresses may read alike, so a key may come twice.
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl Value {
    fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { &entries.0 } else { &[] }
    }
}

/// Returns whether it had any frames.
pub fn read(mut input: impl BufRead, files: &mut Files, recording: &mut Recording) -> Result<bool, Error> {
    let mut maps = Maps::default();
    while let Some(&first) = input.fill_buf()?.first() {
        // Its warnings may be among the messages.
        if first != b'{' {
            input.skip_until(b'\n')?;
            continue;
        }
        let message = match Message::deserialize(&mut serde_json::Deserializer::from_reader(&mut input)) {
            Ok(message) => message,
            Err(error) if error.is_eof() && maps.has_frames => {
                recording.warn_of_loss("the text was cut off: its whole maps are used");
                break;
            }
            Err(error) if error.is_io() => return Err(Error::Io(error.into())),
            Err(error) => return Err(Error::Malformed(format!("malformed JSON: {error}"))),
        };
        for (name, map) in message.data.iter().filter(|_| message.kind == "map").flat_map(Value::entries) {
            for (key, value) in map.entries() {
                let Value::Count(count) = value else { continue };
                for line in format!("{name}[{key}]: {count}").split('\n') {
                    maps.read_line(&with_spaces(line), files, recording);
                }
            }
            maps.end_print();
        }
    }
    Ok(maps.finish(recording))
}

/// For `ustack(perf)` and `kstack(perf)`, bpftrace 0.27 runs the address, the name and the file together.
fn with_spaces(line: &str) -> Cow<'_, str> {
    let Some(frame) = line.strip_prefix('\t') else { return line.into() };
    let digits = frame.bytes().take_while(u8::is_ascii_hexdigit).count();
    if frame[digits..].starts_with(' ') {
        return line.into();
    }
    let file = frame.find("(/").or(frame.find("([")).unwrap_or(frame.len());
    // A name may start with letters that are hex, and never with a digit.
    let size = match digits {
        16.. if file == frame.len() => 16,
        12.. => 12,
        _ => {
            frame[..digits].rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1).max(6).min(digits)
        }
    };
    let unnamed = frame.find("0x").filter(|&at| frame[at + 2..].starts_with(&frame[..at]) && at <= digits);
    let size = unnamed.unwrap_or(size);
    format!("{} {} {}", &frame[..size], &frame[size..file], &frame[file..]).into()
}
