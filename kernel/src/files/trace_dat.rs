//! trace-cmd's `trace.dat`, as trace-cmd.dat.v6(5) and trace-cmd.dat.v7(5) describe it.

use super::fields::{Fields, LayoutError};
use crate::identity::KernelIdentity;
use crate::layout::Layout;
use std::io::{Cursor, Read, Seek};
use symidx_model::Reason;

#[cfg(test)]
mod tests;

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Of all that is read and expanded. As for a layout in text: the largest kallsyms has under 30 MB.
const MAX_SIZE: u64 = 256 << 20;
/// trace-cmd writes a few, and one more for each instance.
const MAX_OPTION_SECTIONS: usize = 4096;

// A section has the ID of the option that points to it.
const OPTIONS: u64 = 0;
const UNAME: u64 = 5;
const KALLSYMS: u64 = 19;
const LAST_BOOT_INFO: u64 = 24;

#[derive(Default)]
struct Recorded {
    kallsyms: Vec<u8>,
    uname: Vec<u8>,
    /// Each is `INSTANCE:TEXT`.
    last_boots: Vec<Vec<u8>>,
}

/// Adds the kallsyms and the release that `file` holds. It starts with [`MAGIC`].
pub fn read(layout: &mut Layout, file: impl Read + Seek) -> Result<(), LayoutError> {
    let mut file = Fields::new(file)?;
    file.skip(MAGIC.len() as u64)?;
    let version = file.string()?;
    file.is_big_endian = match file.number::<1>()? {
        order @ (0 | 1) => order == 1,
        _ => return Err(file.malformed("the byte order is neither big nor little")),
    };
    // The sizes of a long and of a page.
    file.skip(1 + 4)?;
    let recorded = match &*version {
        "6" => read_version_6(file)?,
        "7" => read_version_7(file)?,
        _ => return Err(LayoutError::Unsupported(format!("trace.dat version {version:?}, only 6 and 7"))),
    };
    let mut read = layout.clone();
    add_kallsyms(&mut read, &recorded.kallsyms)?;
    add_last_boot(&mut read, &recorded.last_boots)?;
    read.identify(identity(&recorded.uname));
    *layout = read;
    Ok(())
}

/// A buffer that outlived a reboot has the addresses of the boot that wrote it, and kallsyms those of the one that saved it.
fn add_last_boot(layout: &mut Layout, options: &[Vec<u8>]) -> Result<(), LayoutError> {
    let texts = options.iter().map(|option| String::from_utf8_lossy(option));
    let mut texts: Vec<_> =
        texts.filter_map(|it| Some(it.split_once(':')?.1.trim_matches(['\0', '\n']).to_owned())).collect();
    texts.retain(|text| text != "# Current");
    texts.dedup();
    match &texts[..] {
        [] => Ok(()),
        [text] => layout
            .read_text(text)
            .map_err(|miss| LayoutError::NoAddresses(format!("its last_boot_info: {miss}"))),
        _ => {
            Err(LayoutError::NoAddresses("its buffers are of different boots; extract each one alone".into()))
        }
    }
}

fn add_kallsyms(layout: &mut Layout, kallsyms: &[u8]) -> Result<(), LayoutError> {
    let text = String::from_utf8_lossy(kallsyms);
    let text = text.trim_end_matches('\0');
    if text.trim().is_empty() {
        return Err(LayoutError::NoAddresses("this trace.dat has no kallsyms".into()));
    }
    layout.read_text(text).map_err(|mut miss| {
        let context = if miss.reason == Reason::AddressesHidden { "as it was recorded" } else { "damaged" };
        miss.detail = format!("its kallsyms, {context}: {}", miss.detail);
        miss.into()
    })
}

/// From `SYSTEM HOST RELEASE MACHINE`, where the host's name may be any text. trace-cmd leaves out `uname -v`.
fn identity(uname: &[u8]) -> KernelIdentity {
    let uname = String::from_utf8_lossy(uname);
    let release = uname.rsplit(' ').nth(1);
    // This way, what cannot be a release is dropped as it is in a log.
    release.and_then(|release| KernelIdentity::of_header(&format!("OSRELEASE={release}"))).unwrap_or_default()
}

fn within_limit(size: u64) -> Result<u64, LayoutError> {
    match size <= MAX_SIZE {
        true => Ok(size),
        false => Err(LayoutError::TooLarge("a trace.dat has at most 256 MiB beside its events".into())),
    }
}

/// Version 6 has its parts one after another, and then the events.
fn read_version_6(mut file: Fields<impl Read + Seek>) -> Result<Recorded, LayoutError> {
    file.part = "event formats";
    for name in ["header_page", "header_event"] {
        if file.string()? != name {
            return Err(file.malformed(format_args!("there is no {name}")));
        }
        skip_sized::<8>(&mut file)?;
    }
    // ftrace's own formats, and then each system's.
    skip_formats(&mut file)?;
    for _ in 0..file.number::<4>()? {
        file.string()?;
        skip_formats(&mut file)?;
    }
    file.part = "kallsyms";
    let size = size_of_next::<4>(&mut file)?;
    let mut recorded = Recorded { kallsyms: file.bytes(size)?, ..Recorded::default() };
    file.part = "printk formats";
    skip_sized::<4>(&mut file)?;
    file.part = "process names";
    skip_sized::<8>(&mut file)?;

    file.part = "options";
    let cpus = file.number::<4>()?;
    let mut label = file.string()?;
    if label == "options  " {
        while let id @ 1.. = file.number::<2>()? {
            let size = size_of_next::<4>(&mut file)?;
            match id {
                UNAME => recorded.uname = file.bytes(size)?,
                LAST_BOOT_INFO => recorded.last_boots.push(file.bytes(size)?),
                _ => file.skip(size)?,
            }
        }
        label = file.string()?;
    }
    match &*label {
        "flyrecord" => check_events(&mut file, cpus).map(|()| recorded),
        "latency  " => Ok(recorded),
        _ => Err(file.malformed("the events' label is missing")),
    }
}

/// Reads a size of `N` bytes. What it counts must end within the limit, which thereby bounds every loop.
fn size_of_next<const N: usize>(file: &mut Fields<impl Read + Seek>) -> Result<u64, LayoutError> {
    let size = file.number::<N>()?;
    within_limit(file.end_of(file.position(), size)?)?;
    Ok(size)
}

fn skip_sized<const N: usize>(file: &mut Fields<impl Read + Seek>) -> Result<(), LayoutError> {
    let size = size_of_next::<N>(file)?;
    file.skip(size)
}

fn skip_formats(file: &mut Fields<impl Read + Seek>) -> Result<(), LayoutError> {
    within_limit(file.position())?;
    (0..file.number::<4>()?).try_for_each(|_| skip_sized::<8>(file))
}

/// Each CPU's events must be in the file. They are not read.
fn check_events(file: &mut Fields<impl Read + Seek>, cpus: u64) -> Result<(), LayoutError> {
    file.part = "events";
    within_limit(file.end_of(file.position(), cpus * 16)?)?;
    for _ in 0..cpus {
        // An idle CPU's start is rounded up to a page, which may be past the end.
        if let (start, size @ 1..) = (file.number::<8>()?, file.number::<8>()?) {
            file.end_of(start, size)?;
        }
    }
    Ok(())
}

/// Version 7 has sections in any order. Those of options form a chain, and point to the others.
fn read_version_7(mut file: Fields<impl Read + Seek>) -> Result<Recorded, LayoutError> {
    let compression = file.string()?;
    let _its_version = file.string()?;
    let mut next = file.number::<8>()?;
    if next == 0 {
        return Err(file.malformed("the options' offset was never written"));
    }
    let mut sections = Sections { file, compression, spent: 0 };
    let mut recorded = Recorded::default();
    let mut kallsyms_at = 0;
    let mut visited = Vec::new();
    while next != 0 {
        let mut options = sections.read(next, OPTIONS, "options")?;
        if visited.contains(&next) {
            return Err(options.malformed("the sections form a loop"));
        }
        visited.push(next);
        if visited.len() > MAX_OPTION_SECTIONS {
            return Err(LayoutError::TooLarge("a trace.dat has at most 4,096 sections of options".into()));
        }
        next = loop {
            let id = options.number::<2>()?;
            let size = options.number::<4>()?;
            match (id, size) {
                (OPTIONS, 8) => break options.number::<8>()?,
                (KALLSYMS, 8) => kallsyms_at = options.number::<8>()?,
                (OPTIONS | KALLSYMS, _) => return Err(options.malformed("an offset has the wrong size")),
                (UNAME, _) => recorded.uname = options.bytes(size)?,
                (LAST_BOOT_INFO, _) => recorded.last_boots.push(options.bytes(size)?),
                _ => options.skip(size)?,
            }
        };
    }
    if kallsyms_at != 0 {
        let mut section = sections.read(kallsyms_at, KALLSYMS, "kallsyms")?;
        let size = section.number::<4>()?;
        recorded.kallsyms = section.bytes(size)?;
    }
    Ok(recorded)
}

struct Sections<R> {
    file: Fields<R>,
    compression: String,
    /// How many bytes have been read and expanded.
    spent: u64,
}

impl<R: Read + Seek> Sections<R> {
    fn read(
        &mut self,
        offset: u64,
        id: u64,
        part: &'static str,
    ) -> Result<Fields<Cursor<Vec<u8>>>, LayoutError> {
        self.file.part = part;
        self.file.go_to(offset)?;
        if self.file.number::<2>()? != id {
            return Err(self.file.malformed("the section is of another kind"));
        }
        let is_compressed = self.file.number::<2>()? & 1 == 1;
        let _description = self.file.number::<4>()?;
        let size = self.file.number::<8>()?;
        self.file.end_of(self.file.position(), size)?;
        let bytes = if is_compressed { self.expand(size)? } else { self.take(size)? };
        Ok(self.file.within(bytes))
    }

    fn spend(&mut self, size: u64) -> Result<(), LayoutError> {
        self.spent = within_limit(self.spent.saturating_add(size))?;
        Ok(())
    }

    fn take(&mut self, size: u64) -> Result<Vec<u8>, LayoutError> {
        self.spend(size)?;
        self.file.bytes(size)
    }

    fn expand(&mut self, section_size: u64) -> Result<Vec<u8>, LayoutError> {
        let packed_size = self.file.number::<4>()?;
        let size = self.file.number::<4>()?;
        if packed_size > section_size {
            return Err(self.file.malformed("the compressed bytes are more than the section has"));
        }
        self.spend(size)?;
        let packed = self.take(packed_size)?;
        let decoder: Box<dyn Read> = match &*self.compression {
            "zstd" => Box::new(zstd::Decoder::with_buffer(&packed[..])?),
            "zlib" => Box::new(flate2::bufread::ZlibDecoder::new(&packed[..])),
            "none" => return Err(self.file.malformed("a section is compressed by no algorithm")),
            other => {
                return Err(LayoutError::Unsupported(format!("compression {other:?}, only zstd and zlib")));
            }
        };
        let mut bytes = Vec::new();
        match decoder.take(size + 1).read_to_end(&mut bytes) {
            Ok(count) if count as u64 == size => Ok(bytes),
            Ok(_) => Err(self.file.malformed("the section expands to another size than it states")),
            Err(error) => Err(self.file.malformed(format_args!("{}: {error}", self.compression))),
        }
    }
}
