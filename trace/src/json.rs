use std::borrow::Cow;
use symidx_symbolizer::printable;

/// The same JSON, with the control characters that JSON allows unescaped written as `\uXXXX`.
pub fn terminal_safe_json(json: &str) -> Cow<'_, str> {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json.into();
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\x7f' && matches!(printable(c.encode_utf8(&mut [0; 4])), Cow::Owned(_)) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}
