//! The ways to spell a site. Each function reads one, and takes its role from the tracer's punctuation around it.

use super::context::role_after_mark;
use super::forms::role_of_field;
use super::site::{Role, Site};
use super::words::{self, Span, after, after_blanks, bracketed, has_hex_prefix, is_name, word_at};

/// Rules out most words of prose, more cheaply than [`site_at`] does.
#[inline]
pub fn may_start_site(text: &[u8], span: &Span) -> bool {
    let word = &text[span.clone()];
    let is_marked = matches!(
        text[span.end..],
        [b'+' | b'=' | b'/' | b'(' | b']', ..] | [b' ', b'<' | b'[' | b'(', ..] | [b' ', b'a', b't', ..]
    );
    let is_number = || word.len() >= 4 && word.iter().all(u8::is_ascii_hexdigit);
    is_marked || has_hex_prefix(word) || is_number() || word == b"function"
}

/// The site that `word` starts, if it starts one. Where the punctuation says nothing, its role is `Value`.
#[inline]
pub fn site_at(text: &[u8], span: Span, is_first: bool) -> Option<Site> {
    let (word, before, rest) = (&text[span.clone()], &text[..span.start], &text[span.end..]);
    let next = rest.first().copied().unwrap_or(b' ');
    let may_be_address = word.len() == 16
        || has_hex_prefix(word)
        || word.len() == 8 && matches!(before, [.., b'[' | b'='])
        || word.len() >= 4 && (is_first || matches!(before, [.., b'<' | b'\t'] | [.., b'=', b'>', b' ']));
    if next == b'+' {
        named(text, span)
    } else if may_be_address && let Some(address) = words::hex(word) {
        address_alone_or_named(text, span, address)
    } else if next == b'=' || word == b"function" && before.ends_with(b": ") {
        function_field(text, span)
    } else if rest.starts_with(b" <") || matches!(rest, [b' ', b'[' | b'(', ..]) && before.ends_with(b"=> ") {
        name_then_address(text, span)
    } else if rest.starts_with(b" at ") && before.ends_with(b"] ") {
        is_name(word).then(|| crash_frame(text, Site::named(text, span)))?
    } else {
        None
    }
}

/// Whether only indentation and e-mail quoting stand before a site, or a tab after some prefix.
fn starts_sample(before: &[u8]) -> bool {
    let is_filler = |byte: &u8| matches!(byte, b' ' | b'>' | b'|' | 0x80..);
    before.iter().rfind(|byte| !is_filler(byte)).is_none_or(|&byte| byte == b'\t')
}

/// `NAME+OFFSET…`.
fn named(text: &[u8], name: Span) -> Option<Site> {
    let before = &text[..name.start];
    // In `PATH+0xOFFSET`, the last word is a file's name.
    if !is_name(&text[name.clone()]) || before.ends_with(b"/") {
        return None;
    }
    let site = Site::named(text, name.clone());
    site.offset?;
    // FILE`NAME and FILE!NAME, from debuggers, and Android's `PATH (NAME+OFFSET)`.
    let mark = [&b"`"[..], b"!", b" ("].into_iter().find(|mark| before.ends_with(mark));
    let file = mark.and_then(|mark| {
        path_before(text, name.start - mark.len()).filter(|it| mark.len() == 1 || text[it.start] == b'/')
    });
    let site = Site { file, ..site };
    if before.ends_with(b"] ") && is_from_crash(text, &site) {
        return crash_frame(text, site);
    }
    let site = site.with_suffixes(text);
    let rest = &text[site.span.end..];
    let is_first_field =
        before.strip_suffix(b"(").is_some_and(|before| before.trim_ascii_end().ends_with(b":"));
    let is_alone = (starts_sample(before) || before.ends_with(b"    ")) && rest.trim_ascii().is_empty();
    let role = match role_after_mark(before) {
        Some(role) => role,
        // trace-cmd's kmalloc events, and a return probe's `(CALLER <- FUNCTION)`.
        None if rest.starts_with(b") call_site") || rest.starts_with(b" <- ") => Role::Caller,
        // A kprobe's `(SITE)`, and the function tracer's `SITE <-CALLER`.
        None if is_first_field && rest.starts_with(b")") || rest.starts_with(b" <-") => Role::Instruction,
        None if site.size.is_some() => Role::Value,
        None if &text[name.clone()] == b"_stext" => Role::Frame,
        None if is_alone => Role::Sample,
        None if site.file.is_some() => Role::Instruction,
        None => Role::Value,
    };
    Some(Site { role, ..site })
}

/// `ADDRESS`, perhaps in brackets, and perhaps with a name after it.
fn address_alone_or_named(text: &[u8], word: Span, address: u64) -> Option<Site> {
    let (before, rest) = (&text[..word.start], &text[word.end..]);
    // s390 and arm put its name after it in parentheses, and that is the site.
    let opened = after(text, word.end, b" (").or_else(|| after(text, word.end, b">] ("));
    if opened.is_some_and(|at| Site::named(text, word_at(text, at)).size.is_some()) {
        return None;
    }
    let mut site = Site::at_address(word.clone(), address);
    if before.ends_with(b"[<") && rest.starts_with(b">]") {
        site.span = word.start - 2..word.end + 2;
        // arm names the function that was called first, and only then the place.
        let callee = after_blanks(text, site.span.end)
            .map(|at| bracketed(text, at, b'(', b')').map_or(at, |it| it.end + 1));
        let is_callee = callee.is_some_and(|end| text[end..].trim_ascii_start().starts_with(b"from"));
        return Some(site.with_following_name(text)).filter(|_| address != 0 && !is_callee);
    }
    if before.ends_with(b"[") && rest.starts_with(b"]") {
        // Without a name, it is a stack pointer. So it is in crash's frames, where the address comes last.
        site.span = word.start - 1..word.end + 1;
        return Some(site.with_following_name(text))
            .filter(|site| site.name.is_some() && !is_from_crash(text, site));
    }
    let before = match before {
        [before @ .., b'<'] if rest.starts_with(b">") => {
            site.span = before.len()..word.end + 1;
            before
        }
        _ => before,
    };
    let is_address = word.len() >= 16 || has_hex_prefix(&text[word.clone()]) && word.len() >= 8;
    match role_after_mark(before) {
        Some(Role::Value) => is_address.then_some(site),
        Some(role) => Some(Site { role, ..site }),
        None if starts_sample(before) && rest.first().is_none_or(u8::is_ascii_whitespace) => {
            Some(Site { role: Role::Sample, ..site }.with_following_name(text))
        }
        None => is_address.then(|| site.with_following_name(text)),
    }
}

/// The path that ends at `end`.
fn path_before(text: &[u8], end: usize) -> Option<Span> {
    const MAX_SIZE: usize = 512;
    let is_part = |byte: &&u8| !byte.is_ascii_whitespace() && !b"\"'`()[]:".contains(byte);
    let size = text[..end].iter().rev().take(MAX_SIZE).take_while(is_part).count();
    (size > 0).then(|| end - size..end)
}

/// `function=NAME`, as `%ps` prints it.
fn function_field(text: &[u8], key: Span) -> Option<Site> {
    if role_of_field(&text[key.clone()]) != Role::Function || key.end == text.len() {
        return None;
    }
    let name = word_at(text, key.end + 1);
    let is_bare = is_name(&text[name.clone()]) && text.get(name.end) != Some(&b'+');
    let is_address = matches!(name.len(), 8 | 16) && words::hex(&text[name.clone()]).is_some();
    (is_bare && !is_address)
        .then(|| Site { role: Role::Function, ..Site::named(text, name).with_suffixes(text) })
}

/// `NAME <ADDRESS>`, as ftrace prints it with the option `sym-addr` alone, and trace-cmd's `NAME (ADDRESS)`.
fn name_then_address(text: &[u8], name: Span) -> Option<Site> {
    let role = role_after_mark(&text[..name.start]).unwrap_or(Role::Instruction);
    let mut site = is_name(&text[name.clone()]).then(|| Site::named(text, name).with_suffixes(text))?;
    if let Some(inside) =
        bracketed(text, text.len().min(site.span.end + 1), b'(', b')').filter(|_| site.address.is_none())
    {
        site.address = words::hex(&text[inside.clone()]);
        site.span.end = inside.end + 1;
    }
    site.address.is_some().then_some(Site { role, ..site })
}

/// Whether a name has no size, and what follows is crash's ` at `, or what a cut left of that.
fn is_from_crash(text: &[u8], named: &Site) -> bool {
    let is_at = matches!(text[named.span.end..], [b' ', b'a'] | [b' ', b'a', b'>'] | [b' ', b'a', b't', ..]);
    named.size.is_none() && is_at
}

/// `#N [SP] NAME at ADDRESS [MODULE]`, from crash's `bt`. With `-s`, an offset follows the name.
fn crash_frame(text: &[u8], named: Site) -> Option<Site> {
    let word = word_at(text, after(text, named.span.end, b" at ")?);
    let address = words::hex(&text[word.clone()]).filter(|_| matches!(word.len(), 8..=16))?;
    let site = Site { span: named.span.start..word.end, role: Role::Frame, address: Some(address), ..named };
    Some(site.with_suffixes(text))
}
