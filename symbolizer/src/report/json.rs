//! JSON that is safe to print.

use serde::Serialize;
use std::borrow::Cow;
use std::io;
use symidx_base::text::printable;

/// One line of JSON, in which no character can drive a terminal.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> io::Result<String> {
    Ok(escape_controls(serde_json::to_string(value)?))
}

/// As [`to_json`], on indented lines.
pub fn to_pretty_json(value: &(impl Serialize + ?Sized)) -> io::Result<String> {
    Ok(escape_controls(serde_json::to_string_pretty(value)?))
}

/// Writes the control characters that JSON allows unescaped as `\uXXXX`.
fn escape_controls(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\x7f' && matches!(printable(c.encode_utf8(&mut [0; 4])), Cow::Owned(_)) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
