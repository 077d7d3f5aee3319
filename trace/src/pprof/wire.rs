//! Walks a protobuf message without decoding it, so that what is not understood can be copied.

use super::error::Error;

/// One field of a message.
pub struct Field<'a> {
    pub number: u64,
    /// All of it, with its key.
    pub encoded: &'a [u8],
    /// Its contents, if it is length-delimited.
    pub contents: Option<&'a [u8]>,
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let length = rest.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(rest.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    let start = *rest;
    let key = varint(rest).filter(|key| key >> 3 != 0)?;
    let size = match key & 7 {
        VARINT => varint(rest).map(|_| 0)?,
        FIXED_64 => 8,
        DELIMITED => varint(rest)?.try_into().ok()?,
        FIXED_32 => 4,
        // proto3 has no groups.
        _ => return None,
    };
    let contents = Some(rest.split_off(..size)?).filter(|_| key & 7 == DELIMITED);
    Some(Field { number: key >> 3, encoded: &start[..start.len() - rest.len()], contents })
}

/// The fields of `message`, in order. It ends after an error.
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Error>> {
    let mut rest = message;
    std::iter::from_fn(move || {
        let position = message.len() - rest.len();
        (!rest.is_empty()).then(|| {
            field(&mut rest).ok_or_else(|| {
                rest = &[];
                Error::Malformed(format!("the field at byte {position} is cut short, or is not protobuf"))
            })
        })
    })
}

/// Appends a length-delimited field that holds `parts`, joined. `number` is below 16.
pub fn put_field(out: &mut Vec<u8>, number: u64, parts: &[&[u8]]) {
    out.push((number << 3 | DELIMITED) as u8);
    prost::encode_length_delimiter(parts.iter().map(|part| part.len()).sum(), out).expect("a vector grows");
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Whether `start` reads as the first fields of a profile, and not as text.
#[cfg(feature = "profile")]
pub fn may_start_profile(start: &[u8]) -> bool {
    const MAX_FIELD: u64 = 15;
    let mut whole = fields(start).map_while(Result::ok).peekable();
    whole.peek().is_some()
        && whole.all(|field| field.number <= MAX_FIELD)
        && start.iter().any(|byte| (1..=8).contains(byte))
}
