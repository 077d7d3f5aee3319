//! The files that hold a layout, and the one reader that tells them apart.

mod dump;
mod fields;
mod json_log;
mod snapshot;
mod snapshot_lines;
mod trace_dat;

pub use fields::LayoutError;
pub use snapshot::SnapshotError;

use crate::layout::Layout;
use crate::statement::{KernelMapping, Slide};
use snapshot::Snapshot;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use symidx_base::text::decode_text;
use symidx_model::{KERNEL_IMAGE, Reason};
use symidx_perf_data::{Input, PIPE_HEADER_SIZE, Record, is_perf_data};

/// The kallsyms of a kernel with every module loaded has under 30 MB.
const MAX_TEXT_SIZE: u64 = 256 << 20;

fn refused(why: impl std::fmt::Display) -> LayoutError {
    Reason::MissingComponent.because(why).into()
}

impl Layout {
    /// Adds what `--layout` takes: a snapshot, a file for [`read_text`](Self::read_text), a log in JSON, a crash dump,
    /// a trace.dat, a perf.data, a folder with a saved `proc` and `sys`, or text itself, as in `SYMBOL=ADDRESS`.
    ///
    /// An error leaves the layout as it was, and leaves naming `source` to the caller.
    pub fn read_source(&mut self, source: &Path) -> Result<(), LayoutError> {
        if source.is_dir() {
            self.merge(Self::running(source)?);
            return Ok(());
        }
        let is_inline = |text: &&str| {
            !source.exists()
                && ["=", "Kernel Offset:", "Kernel relocated by"].iter().any(|mark| text.contains(mark))
        };
        if let Some(text) = source.to_str().filter(is_inline) {
            return Ok(self.read_text(text)?);
        }
        let file = File::open(source)?;
        let mut bytes = Vec::new();
        (&file).take(PIPE_HEADER_SIZE).read_to_end(&mut bytes)?;
        let is_trace_dat = bytes.starts_with(trace_dat::MAGIC);
        if is_perf_data(&bytes) {
            self.merge(Self::of_perf_data(&bytes, file)?);
            Ok(())
        } else if (is_trace_dat || dump::is_dump(&bytes)) && !file.metadata()?.is_file() {
            Err(refused("a crash dump or a trace.dat must be a regular file, not a pipe"))
        } else if is_trace_dat {
            trace_dat::read(self, BufReader::new(file))
        } else if dump::is_dump(&bytes) {
            dump::read(self, file)
        } else if [&b"\x1f\x8b"[..], b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"]
            .iter()
            .any(|magic| bytes.starts_with(magic))
        {
            Err(refused("it is compressed: unpack it first"))
        } else {
            file.take(MAX_TEXT_SIZE).read_to_end(&mut bytes)?;
            self.read_text_or_snapshot(&bytes)
        }
    }

    fn read_text_or_snapshot(&mut self, bytes: &[u8]) -> Result<(), LayoutError> {
        if bytes.len() as u64 > MAX_TEXT_SIZE {
            return Err(LayoutError::TooLarge("a layout has at most 256 MiB".into()));
        }
        if !Snapshot::is_binary(bytes) {
            let text = decode_text(bytes);
            if !text.trim_start().starts_with('{') {
                return self.read_text(&text).map_err(|miss| match Snapshot::is_within(&text) {
                    true => refused("malformed snapshot: other text comes before its `{`"),
                    false => miss.into(),
                });
            }
            if let Some(log) =
                json_log::messages(&text).map_err(|it| refused(format_args!("malformed JSON log: {it}")))?
            {
                return Ok(self.read_text(&log)?);
            }
        }
        self.merge(Self::from_snapshot(bytes).map_err(refused)?);
        Ok(())
    }

    /// perf writes the kernel's mappings before any sample, so this reads little.
    fn of_perf_data(start: &[u8], file: File) -> Result<Self, LayoutError> {
        let mut layout = Self::default();
        symidx_perf_data::read(Input::resume(start, file)?, &|_| {}, |record| {
            layout.read_perf_record(&record);
            if matches!(record, Record::Sample(..)) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        if layout.slide.is_none() {
            return Err(refused(
                "it does not say where the kernel was loaded; record as root, and with the kernel included",
            ));
        }
        Ok(layout)
    }

    /// Adds what one record of perf.data says of the kernel.
    pub fn read_perf_record(&mut self, record: &Record<'_>) {
        match record {
            Record::Header(header) => self.release = header.release.map(str::to_owned),
            Record::BuildId { path, id } if *path == KERNEL_IMAGE.as_bytes() => {
                _ = self.build_id.get_or_insert(id.clone())
            }
            Record::Mmap(mmap) if mmap.pid.is_none() => self.read_mapping(KernelMapping {
                name: &String::from_utf8_lossy(mmap.path),
                start: mmap.start,
                size: Some(mmap.size),
                offset: mmap.offset,
                build_id: mmap.build_id.clone(),
                time: mmap.time,
            }),
            _ => {}
        }
    }

    /// Reads a snapshot in either form.
    ///
    /// ```
    /// use symidx_kernel::Layout;
    ///
    /// let mut layout = Layout::default();
    /// layout.read_text("_stext=0xffffffff9f000000\n[xfs]=0xffffffffc0400000")?;
    /// assert_eq!(Layout::from_snapshot(&layout.to_binary()?)?, layout);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let Snapshot { release, build_id, slide, modules, names } = Snapshot::parse(bytes)?;
        Ok(Self { release, build_id, slide, modules, names, ..Self::default() })
    }

    /// The layout as JSON. Its slide must be `_stext`'s address, or relative.
    pub fn to_json(&self) -> Result<Vec<u8>, SnapshotError> {
        self.to_snapshot()?.to_json()
    }

    /// As [`to_json`](Self::to_json), in the compact form.
    pub fn to_binary(&self) -> Result<Vec<u8>, SnapshotError> {
        self.to_snapshot()?.to_binary()
    }

    fn to_snapshot(&self) -> Result<Snapshot, SnapshotError> {
        let is_placed = match &self.slide {
            Some(Slide::Symbol(name, _)) => name == "_stext" && self.text_delta.is_none(),
            slide => *slide == Some(Slide::Relative),
        };
        if !is_placed {
            let why = self.unavailable.as_ref().map(ToString::to_string);
            return Err(SnapshotError(why.unwrap_or("a snapshot needs the address of _stext".into())));
        }
        let Self { release, build_id, slide, modules, names, .. } = self.clone();
        Ok(Snapshot { release, build_id, slide, modules, names })
    }
}
