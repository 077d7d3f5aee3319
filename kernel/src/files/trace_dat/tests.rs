use super::{
    KALLSYMS, LAST_BOOT_INFO, Layout, LayoutError, MAGIC, MAX_OPTION_SECTIONS, MAX_SIZE, OPTIONS, Reason,
    UNAME,
};
use std::io::{self, Cursor, Read, Seek, SeekFrom};

const SYMBOLS: &str = "ffffffff9f000000 T _stext\nffffffffc0400000 t work\t[loop]\n";
const SYSTEM: &[u8] = b"Linux my host 6.12.9-amd64 x86_64\0";
/// Stands for the events, which must not be read.
const EVENTS: [u8; 32] = [0xee; 32];

/// A compression, or `None` for version 6, and whether it is big-endian.
#[derive(Clone, Copy, Debug)]
struct Form(Option<&'static str>, bool);

const PLAIN_7: Form = Form(Some("none"), false);

fn forms() -> impl Iterator<Item = Form> {
    let compressions = [None, Some("none"), Some("zstd"), Some("zlib")];
    compressions.into_iter().flat_map(|compression| [Form(compression, false), Form(compression, true)])
}

impl Form {
    fn number(self, width: usize, value: u64) -> Vec<u8> {
        if self.1 { value.to_be_bytes()[8 - width..].into() } else { value.to_le_bytes()[..width].into() }
    }

    fn sized(self, width: usize, bytes: &[u8]) -> Vec<u8> {
        [&self.number(width, bytes.len() as u64), bytes].concat()
    }

    fn option(self, id: u64, bytes: &[u8]) -> Vec<u8> {
        [self.number(2, id), self.sized(4, bytes)].concat()
    }

    fn link(self, id: u64, offset: usize) -> Vec<u8> {
        self.option(id, &self.number(8, offset as u64))
    }

    fn section(self, id: u64, bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        match self.0 {
            Some("zstd") => packed = zstd::encode_all(bytes, 1).unwrap(),
            Some("zlib") => {
                flate2::read::ZlibEncoder::new(bytes, Default::default()).read_to_end(&mut packed).unwrap();
            }
            _ => return [self.number(2, id), vec![0; 6], self.sized(8, bytes)].concat(),
        }
        let body = [self.number(4, packed.len() as u64), self.number(4, bytes.len() as u64), packed].concat();
        [self.number(2, id), self.number(2, 1), vec![0; 4], self.sized(8, &body)].concat()
    }

    fn header(self) -> Vec<u8> {
        let version = if self.0.is_some() { b"7\0" } else { b"6\0" };
        let compression = self.0.map(|name| format!("{name}\0v1\0")).unwrap_or_default();
        [MAGIC, version, &[self.1.into(), 8], &self.number(4, 4096), compression.as_bytes()].concat()
    }

    /// Version 7, with `sections` added one by one. Each is told where the last began, and the last is the first options.
    fn chain(self, sections: &[&dyn Fn(usize) -> Vec<u8>]) -> Vec<u8> {
        let (header, mut body, mut last) = (self.header(), Vec::new(), 0);
        for section in sections {
            let bytes = section(last);
            last = header.len() + 8 + body.len();
            body.extend(bytes);
        }
        [header, self.number(8, last as u64), body].concat()
    }

    fn file(self, kallsyms: &str) -> Vec<u8> {
        let kallsyms = self.sized(4, kallsyms.as_bytes());
        let options = [self.option(99, b"unknown"), self.option(UNAME, SYSTEM)].concat();
        if self.0.is_some() {
            return self.chain(&[
                &|_| [self.section(KALLSYMS, &kallsyms), EVENTS.into()].concat(),
                &|last| self.section(OPTIONS, &[self.link(KALLSYMS, last), self.link(OPTIONS, 0)].concat()),
                &|last| self.section(OPTIONS, &[options.clone(), self.link(OPTIONS, last)].concat()),
            ]);
        }
        let (format, one) = (self.sized(8, b"format"), self.number(4, 1));
        let start = [
            [&self.header()[..], b"header_page\0", &format, b"header_event\0", &format].concat(),
            [&one[..], &format, &one, b"sched\0", &one, &format].concat(),
            [kallsyms, self.sized(4, b"printk"), self.sized(8, b"1 init\n"), self.number(4, 2)].concat(),
            [&b"options  \0"[..], &options, b"\0\0flyrecord\0"].concat(),
        ]
        .concat();
        let cpus = [start.len() + 32, EVENTS.len(), 1 << 20, 0].map(|value| self.number(8, value as u64));
        [start, cpus.concat(), EVENTS.into()].concat()
    }
}

fn read(bytes: &[u8]) -> Result<Layout, LayoutError> {
    let mut layout = Layout::default();
    let outcome = super::read(&mut layout, Cursor::new(bytes));
    assert!(outcome.is_ok() || layout == Layout::default());
    outcome.map(|()| layout)
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = read(bytes).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = memchr::memmem::find(bytes, old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

/// A file whose events may not be read.
struct Guarded(Cursor<Vec<u8>>);

impl Read for Guarded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let events = memchr::memmem::find(self.0.get_ref(), &EVENTS).unwrap();
        let start = self.0.position() as usize;
        assert!(start + buffer.len() <= events || start >= events + EVENTS.len());
        self.0.read(buffer)
    }
}

impl Seek for Guarded {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn every_form_gives_kallsyms_and_the_release_without_its_events() {
    let mut expected = Layout::default();
    expected.read_text(SYMBOLS).unwrap();
    expected.release = Some("6.12.9-amd64".into());
    for form in forms() {
        let mut layout = Layout::default();
        super::read(&mut layout, Guarded(Cursor::new(form.file(SYMBOLS)))).unwrap();
        assert_eq!(layout, expected, "{form:?}");
    }
}

#[test]
fn version_6_needs_no_options_and_may_hold_text() {
    let file = Form(None, false).file(SYMBOLS);
    let options = memchr::memmem::find(&file, b"options").unwrap();
    let layout = read(&[&file[..options], b"latency  \0# tracer: irqsoff"].concat()).unwrap();
    assert!(layout.has_names() && layout.release.is_none());
    assert_eq!(read(&replaced(&file, b"6.12.9", b"/../..")).unwrap().release, None);
}

#[test]
fn every_cut_is_refused_and_no_damage_panics() {
    for form in forms() {
        let file = form.file(SYMBOLS);
        for at in 0..file.len() {
            assert!(matches!(read(&file[..at]), Err(LayoutError::Malformed(_))), "{form:?} cut at {at}");
            for byte in [0, 1, 0x7f, 0xff] {
                _ = read(&[&file[..at], &[byte], &file[at + 1..]].concat());
            }
        }
    }
}

#[test]
fn kallsyms_must_have_addresses() {
    for form in forms() {
        assert_refused(&form.file(""), "has no kallsyms");
        assert_refused(&form.file("\0\0\0\0"), "has no kallsyms");
        assert_refused(&form.file(&format!("{SYMBOLS}rubbish\n")), "its kallsyms, damaged: line 3");
        let hidden = read(&form.file("0000000000000000 T _stext\n"));
        assert!(matches!(hidden, Err(LayoutError::Refused(miss)) if miss.reason == Reason::AddressesHidden));
    }
    let form = PLAIN_7;
    assert_refused(&form.chain(&[&|_| form.section(OPTIONS, &form.link(OPTIONS, 0))]), "has no kallsyms");
}

#[test]
fn damage_is_named() {
    let file = Form(Some("zstd"), false).file(SYMBOLS);
    assert_refused(&replaced(&file, b"tracing7", b"tracing8"), "trace.dat version \"8\"");
    assert_refused(&replaced(&file, b"7\0\0", b"7\0\x02"), "byte order");
    assert_refused(&replaced(&file, b"zstd", b"lzma"), "compression \"lzma\"");
    assert_refused(&replaced(&file, b"zstd", b"none"), "no algorithm");
    assert_refused(&replaced(&file, b"zstd", b"zlib"), "zlib: ");
    let form = PLAIN_7;
    assert_refused(&form.chain(&[]), "never written");
    assert_refused(&form.chain(&[&|_| form.section(KALLSYMS, b"")]), "another kind");
    let itself = form.link(OPTIONS, form.header().len() + 8);
    assert_refused(&form.chain(&[&|_| form.section(OPTIONS, &itself)]), "loop");
}

#[test]
fn limits_are_kept() {
    let form = Form(Some("zlib"), true);
    let stating = |size: u64| {
        let mut section = form.section(OPTIONS, &form.link(OPTIONS, 0));
        section[20..24].copy_from_slice(&form.number(4, size));
        form.chain(&[&|_| section.clone()])
    };
    assert_refused(&stating(13), "another size");
    assert_refused(&stating(15), "another size");
    assert_refused(&stating(MAX_SIZE + 1), "at most 256 MiB");

    let link = |last| PLAIN_7.section(OPTIONS, &PLAIN_7.link(OPTIONS, last));
    assert_refused(&PLAIN_7.chain(&vec![&link as _; MAX_OPTION_SECTIONS]), "has no kallsyms");
    assert_refused(&PLAIN_7.chain(&vec![&link as _; MAX_OPTION_SECTIONS + 1]), "at most 4,096");

    // Zeroed memory costs nothing until it is touched.
    let form = Form(None, false);
    let start = [&form.header()[..], b"header_page\0", &form.number(8, MAX_SIZE)].concat();
    let mut large = vec![0; start.len() + MAX_SIZE as usize];
    large[..start.len()].copy_from_slice(&start);
    assert_refused(&large, "at most 256 MiB");
}

#[test]
fn the_boot_that_was_traced_wins_over_the_one_that_saved_the_trace() {
    let form = PLAIN_7;
    let with = |boots: &[&str]| {
        let kallsyms = form.sized(4, format!("ffffffff9f000000 T _text\n{SYMBOLS}").as_bytes());
        let options: Vec<_> =
            boots.iter().flat_map(|boot| form.option(LAST_BOOT_INFO, boot.as_bytes())).collect();
        form.chain(&[&|_| form.section(KALLSYMS, &kallsyms), &|last| {
            form.section(
                OPTIONS,
                &[form.link(KALLSYMS, last), options.clone(), form.link(OPTIONS, 0)].concat(),
            )
        }])
    };
    let earlier = "boot_map:ffffffff9a200000\t[kernel]\nffffffffc0800000\tloop\n\0";
    let layout = read(&with(&[earlier])).unwrap();
    assert_eq!(layout.slide, Some(crate::Slide::Symbol("_text".into(), 0xffff_ffff_9a20_0000)));
    assert_eq!(layout.modules, [crate::LoadedModule::at_base("loop", 0xffff_ffff_c080_0000)]);
    assert!(
        layout.names.iter().flat_map(|it| &it.symbols).all(|symbol| symbol.start == 0xffff_ffff_9a20_0000)
    );
    assert_refused(&with(&[earlier, "other:ffffffff9a400000\t[kernel]\n\0"]), "different boots");
}
