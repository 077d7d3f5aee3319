//! The hex digits that a kernel prints of the code around a trap.

use memchr::memmem;

/// x86 prints 64 bytes, and the others fewer.
const MAX_TEXT: usize = 1024;
/// Fewer numbers than this, with none marked, are more likely an error code.
const MIN_UNMARKED: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dump {
    /// How many bytes each number stands for.
    pub width: usize,
    /// The numbers, each with its low byte first.
    pub bytes: Vec<u8>,
    /// Where the marked number is among the bytes.
    pub trap: Option<usize>,
    /// Whether its mark is `<>`, rather than `()`.
    pub has_angles: bool,
}

/// The text of a dump, which a mail program may have wrapped.
#[derive(Debug)]
pub struct DumpText(Vec<u8>);

impl DumpText {
    /// Starts one, if the line has its label. s390's `Krnl Code:` is disassembled already.
    pub fn start(line: &[u8]) -> Option<Self> {
        // powerpc had the second label until Linux 6.1.
        let (at, label) = ["Code:", "Instruction dump:"]
            .into_iter()
            .find_map(|label| Some((memmem::rfind(line, label.as_bytes())?, label)))?;
        let before = line[..at].trim_ascii_end();
        let rest = &line[at + label.len()..];
        let is_own_label = !before.last().is_some_and(u8::is_ascii_alphabetic) || rest.iter().any(is_opening);
        is_own_label.then(|| Self(with_plain_blanks(&rest[..rest.len().min(MAX_TEXT)])))
    }

    /// Takes in the next line, if it is more of the dump. `is_logged` says that it starts with a whole number.
    pub fn extend(&mut self, body: &[u8], is_logged: bool) -> bool {
        let body = with_plain_blanks(&body[..body.len().min(MAX_TEXT)]);
        let longer = [&self.0[..], if is_logged { b" " } else { b"\n" }, &body].concat();
        let is_more = !body.trim_ascii().is_empty()
            && longer.len() <= MAX_TEXT
            && self.may_go_on()
            && numbers(&longer).is_some_and(|(_, _, rest)| is_torn(rest));
        if is_more {
            self.0 = longer;
        }
        is_more
    }

    /// Whether the kernel would have printed more.
    pub fn may_go_on(&self) -> bool {
        let Some((width, numbers, rest)) = numbers(&self.0) else { return is_torn(&self.0) };
        let is_whole = match numbers.iter().find_map(|number| number.mark) {
            // arm and arm64 end with the trap.
            Some(b'(') if width == 4 => true,
            _ => numbers.len() * width >= 64,
        };
        !is_whole && is_torn(rest)
    }

    pub fn parse(&self) -> Option<Dump> {
        let (width, numbers, _) = numbers(&self.0)?;
        // Memory that could not be read comes before or after the rest.
        let known = numbers.iter().skip_while(|it| it.value.is_none()).take_while(|it| it.value.is_some());
        let mut dump = Dump { width, bytes: Vec::new(), trap: None, has_angles: width == 1 };
        for number in known {
            if let Some(mark) = number.mark {
                // A second mark is of another dump.
                if dump.trap.is_some() {
                    return None;
                }
                dump.trap = Some(dump.bytes.len());
                dump.has_angles = mark == b'<';
            }
            dump.bytes.extend(&number.value?.to_le_bytes()[..width]);
        }
        (dump.trap.is_some() || dump.bytes.len() >= MIN_UNMARKED * width).then_some(dump)
    }
}

struct Number {
    value: Option<u32>,
    mark: Option<u8>,
}

fn is_opening(byte: &u8) -> bool {
    matches!(byte, b'<' | b'(')
}

fn is_digit(byte: &u8) -> bool {
    byte.is_ascii_hexdigit() || matches!(byte, b'?' | b'X')
}

/// Whether `rest` is no more than the start of a number.
fn is_torn(rest: &[u8]) -> bool {
    let rest = rest.trim_ascii();
    rest.len() <= 8 && rest.iter().all(|byte| is_digit(byte) || is_opening(byte))
}

fn with_plain_blanks(text: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(text).replace(['\u{a0}', '\t'], " ").into_bytes()
}

/// The width in bytes, the numbers of that width that `text` starts with, and what follows them.
///
/// A line end may stand for a blank, or tear a number.
fn numbers(text: &[u8]) -> Option<(usize, Vec<Number>, &[u8])> {
    let runs = text.split(|byte| !is_digit(byte)).map(<[u8]>::len).filter(|&size| size > 0);
    let digits = runs.take(3).max().filter(|digits| matches!(digits, 2 | 4 | 8))?;
    let (mut numbers, mut rest) = (Vec::new(), text);
    while let Some((number, after)) = number(rest.trim_ascii_start(), digits) {
        numbers.push(number);
        rest = after;
    }
    Some((digits / 2, numbers, rest))
}

fn number(text: &[u8], digits: usize) -> Option<(Number, &[u8])> {
    let mark = text.first().copied().filter(is_opening);
    let mut bytes = text.iter().zip(1..).skip(mark.iter().len()).filter(|(byte, _)| **byte != b'\n');
    let (mut value, mut end) = (Some(0), 0);
    for _ in 0..digits {
        let (&digit, after) = bytes.next().filter(|(byte, _)| is_digit(byte))?;
        value = value.zip(char::from(digit).to_digit(16)).map(|(high, low)| high << 4 | low);
        end = after;
    }
    // At the start of a line, a closing `>` was taken for a mail's quoting.
    if let Some((b'>' | b')', after)) = bytes.next().filter(|_| mark.is_some()) {
        end = after;
    }
    let rest = &text[end..];
    (!rest.first().is_some_and(u8::is_ascii_alphanumeric)).then_some((Number { value, mark }, rest))
}

#[cfg(test)]
mod tests {
    use super::{Dump, DumpText};

    fn parse(text: &str) -> Option<Dump> {
        let mut lines = text.lines().map(str::as_bytes);
        let mut dump = DumpText::start(lines.next()?)?;
        while lines.next().is_some_and(|line| dump.extend(line, false)) {}
        dump.parse()
    }

    #[test]
    fn each_machine_s_form_is_read() {
        for (text, bytes, trap) in [
            ("Code: 90 <0F> 0b c3 c", &b"\x90\x0f\x0b\xc3"[..], Some(1)),
            ("Code: 0f 0b 90 90", b"\x0f\x0b\x90\x90", None),
            ("Code: ???????? d503201f (d4210000) \ndeadbeef", b"\x1f\x20\x03\xd5\0\0\x21\xd4", Some(4)),
            ("Code: 0001 (9002) 1141\nadd more", b"\x01\0\x02\x90\x41\x11", Some(2)),
            ("Instruction dump:\nXXXXXXXX 60000000\n<0fe00000> XXXXXXXX", b"\0\0\0\x60\0\0\xe0\x0f", Some(4)),
        ] {
            let dump = parse(text).expect(text);
            assert_eq!((&dump.bytes[..], dump.trap), (bytes, trap), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_dump() {
        for text in [
            "Code: Unable to access opcode bytes at 0xffffffffffffffd6.",
            "Code: Bad RIP value.",
            "Code: bad PC value",
            "Code: 12",
            "Sense Code: 00 11 22 33",
            "Krnl Code: 000000000010b1a2: a7f40001",
            "Code: ???????? (????????)",
            "Code: <0f> 0b <0f> 0b",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_wrap_anywhere_gives_the_same_dump() {
        for text in ["Code: 48 89 e5 <0f> 0b c3", "Code: aa0003f3 d503201f 52800021 (39000001)"] {
            for at in "Code:".len()..text.len() {
                let (first, rest) = text.split_at(at);
                assert_eq!(parse(&format!("{first}\n{}", rest.trim())), parse(text), "{first}");
            }
        }
    }
}
