//! One mention of a place in code, in any tool's spelling.

use super::words::{self, Span, after, after_blanks, bracketed, is_name, word_at};

/// What the text around a site says that it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Nothing says: a bare number, or a field of unknown meaning.
    #[default]
    Value,
    /// A field that holds a function pointer.
    Function,
    /// A field that holds a return address.
    Caller,
    /// A probed instruction, or one end of a branch.
    Instruction,
    /// The instruction that faulted, or that was interrupted.
    Fault,
    /// The place of a warning.
    Warned,
    /// The register that holds the return address.
    Link,
    /// A frame of a stack that the kernel unwound.
    Frame,
    /// A frame marked `?`: something that lay on the stack.
    Guess,
    /// A frame of an ftrace stack, which may be an offset from `_stext`.
    Entry,
    /// A frame from perf or bpftrace, whose stacks start with the sampled instruction.
    Sample,
    /// A frame of a program's crash, which is judged with the rest of its report.
    Crash,
}

/// What lies between a site and the one before it, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// A line end and a prefix at most.
    #[default]
    None,
    /// Other text, which may or may not have ended a stack.
    Text,
    /// The start of another stack.
    Header,
}

/// Spans are positions in the line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub span: Span,
    pub role: Role,
    pub address: Option<u64>,
    pub name: Option<Span>,
    pub offset: Option<u64>,
    pub size: Option<u64>,
    pub module: Option<Span>,
    /// The module's, where the kernel has `CONFIG_STACKTRACE_BUILD_ID`.
    pub build_id: Option<Span>,
    /// The file that it is in, which perf calls the DSO.
    pub file: Option<Span>,
    pub gap: Gap,
    /// Whether it names the address just before it, which a wrap or a bracket set apart.
    pub continues_last: bool,
    /// Whether its end may be missing.
    pub is_cut: bool,
    /// Whether its role rests on line ends that may not be the kernel's.
    pub is_in_doubt: bool,
    /// What its name would be, had a wrap torn it from the word that ends the line before.
    pub whole_name: Option<Vec<u8>>,
}

impl Site {
    pub fn at_address(word: Span, address: u64) -> Self {
        Self { span: word, address: Some(address), ..Self::default() }
    }

    /// `NAME`, then `+OFFSET` and `/0xSIZE` if they are there.
    pub fn named(text: &[u8], name: Span) -> Self {
        let number_after = |at: usize, sign: &[u8]| {
            let word = word_at(text, after(text, at, sign)?);
            // A sentence may end here.
            let dots = text[word.clone()].iter().rev().take_while(|&&byte| byte == b'.').count();
            Some((words::number(&text[word.start..word.end - dots])?, word.end - dots))
        };
        let offset = number_after(name.end, b"+");
        let size = offset.and_then(|(_, end)| number_after(end, b"/"));
        Self {
            span: name.start..size.or(offset).map_or(name.end, |(_, end)| end),
            name: Some(name),
            offset: offset.map(|(offset, _)| offset),
            size: size.map(|(size, _)| size),
            ..Self::default()
        }
    }

    /// Whether it starts with hex digits alone, as perf prints an address.
    pub fn starts_with_bare_address(&self, text: &[u8]) -> bool {
        let spelling = &text[self.span.clone()];
        let has_address_first = self.name.as_ref().is_none_or(|name| name.start > self.span.start);
        has_address_first && words::is_word(spelling[0]) && !words::has_hex_prefix(spelling)
    }

    /// All of the text that its answer depends on.
    pub fn spelling<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start()..self.file.as_ref().map_or(0, |file| file.end).max(self.span.end)]
    }

    /// Where it starts, with a file that is named before it.
    pub fn start(&self) -> usize {
        self.file.as_ref().map_or(self.span.start, |file| file.start.min(self.span.start))
    }

    /// Takes in what may follow a name: ` [MODULE BUILD_ID]`, ` <ADDRESS>` and ` (DSO)`.
    pub fn with_suffixes(mut self, text: &[u8]) -> Self {
        let next = |end: usize, open, close| bracketed(text, after_blanks(text, end)?, open, close);
        if let Some(inside) = next(self.span.end, b'[', b']') {
            let is_module = |byte: &&u8| words::is_word(**byte) || **byte == b'-';
            let name = inside.start..inside.start + text[inside.clone()].iter().take_while(is_module).count();
            let build_id = after_blanks(text, name.end).map(|start| word_at(text, start));
            // Where lines were joined, a timestamp follows.
            let is_time = text[name.clone()].iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
            if !is_time && build_id.as_ref().unwrap_or(&name).end == inside.end {
                self.module = Some(name);
                self.build_id = build_id;
                self.span.end = inside.end + 1;
            }
        }
        if let Some(inside) = next(self.span.end, b'<', b'>').filter(|inside| inside.len() >= 8)
            && let Some(address) = words::hex(&text[inside.clone()])
        {
            self.address = Some(address);
            self.span.end = inside.end + 1;
        }
        if let Some(inside) = next(self.span.end, b'(', b')')
            && matches!(text[inside.start], b'[' | b'/')
        {
            self.span.end = inside.end + 1;
            self.file = Some(inside);
        }
        self
    }

    /// Takes in the name that may follow an address, as in `[<ADDRESS>] ? NAME+0x1/0x2` or perf's frames.
    pub fn with_following_name(self, text: &[u8]) -> Self {
        let Some(start) = after_blanks(text, self.span.end) else { return self };
        // perf's `ADDRESS [unknown] (DSO)`. A note goes before it.
        if let Some(end) = after(text, start, b"[unknown] ") {
            return Self { file: bracketed(text, end, b'(', b')'), ..self };
        }
        let past_mark = after(text, start, b"?").and_then(|end| after_blanks(text, end));
        let name = word_at(text, past_mark.unwrap_or(start));
        if !is_name(&text[name.clone()]) || name.len() == 16 && words::hex(&text[name.clone()]).is_some() {
            return self;
        }
        let named = Self::named(text, name).with_suffixes(text);
        let ends_line = text[named.span.end..].trim_ascii().is_empty();
        if named.offset.is_none() && named.file.is_none() && !(ends_line && self.role == Role::Sample) {
            return self;
        }
        let role = if past_mark.is_some() { Role::Guess } else { self.role };
        Self { span: self.span.start..named.span.end, role, address: self.address, ..named }
    }
}
