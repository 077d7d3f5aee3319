//! The sections of calls.

use super::functions::Numbering;
use super::span::append;
use crate::model::calls::{self, Calls};
use crate::model::names::{Name, Names};
use crate::model::{Code, Object};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use indexmap::IndexSet;
use rayon::prelude::*;
use std::io::{self, Write};
use symidx_format::calls::{self as format, PAGE_BITS, Target, write_marks};
use symidx_format::container::Kind;
use symidx_format::records::{Span, TextRef, object_flags};
use symidx_format::table;
use zerocopy::IntoBytes;

#[derive(Default)]
pub struct CallTables {
    objects: Vec<Pending>,
    bytes: Vec<u8>,
}

/// An object's record, and the tables that wait for their names' places.
#[derive(Default)]
struct Pending {
    record: format::Object,
    imports: Vec<Name>,
    twins: Vec<(u32, Name, u32)>,
}

/// The lowest address of its code, if its calls can be stored: all must be within 4 GiB of that.
fn base_of(object: &Object) -> Option<u64> {
    let Calls { sites, nodes, parts, marked, twin_rows, .. } = &object.calls;
    let tail_calls = nodes.iter().flat_map(|node| node.tail_calls.iter().flatten());
    let calls = sites.iter().chain(tail_calls).map(|it| it.0);
    let marks =
        marked.iter().flat_map(|file| [file.marks.first(), file.marks.last()]).flatten().map(|it| it.0);
    let addresses =
        calls.chain(nodes.iter().map(|it| it.address)).chain(parts.iter().map(|it| it.0)).chain(marks);
    let (low, high) = (addresses.clone().min()?, addresses.max()?);
    ((high - low).max(twin_rows.last().map_or(0, |row| row.end)) < u32::MAX.into()).then_some(low)
}

fn deflated(parts: [Vec<u8>; 2]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&parts[0])?;
    // The parts differ too much to share their codes.
    if parts[1].len() > 256 {
        encoder.flush()?;
    }
    encoder.write_all(&parts[1])?;
    encoder.finish()
}

impl CallTables {
    /// Returns the object's flags for them.
    pub fn add(&mut self, object: &Object, numbering: &Numbering, names: &mut Names) -> u32 {
        let Some(base) = base_of(object) else {
            self.objects.push(Pending::default());
            return 0;
        };
        let (calls, Code { names: own_names, .. }) = (&object.calls, &object.code);
        let offset = |address: u64| (address - base) as u32;
        let mut imports = IndexSet::new();
        let mut number = |target| match target {
            calls::Target::Import(name) => Target::Import(imports.insert_full(name).0 as u32).number(),
            calls::Target::Node(node) => Target::Node(node).number(),
            calls::Target::Twin(twin) => Target::Twin(twin).number(),
        };
        let sites = Vec::from_iter(
            calls.sites.iter().map(|&(at, target)| [offset(at) % (1 << PAGE_BITS), number(target)]),
        );
        let page_count = calls.sites.last().map_or(0, |last| (offset(last.0) >> PAGE_BITS) + 2);
        let pages = (0..page_count)
            .map(|page| [calls.sites.partition_point(|it| offset(it.0) >> PAGE_BITS < page) as u32]);
        let (mut nodes, mut tail_calls) = (Vec::new(), Vec::new());
        for node in &calls.nodes {
            tail_calls
                .extend(node.tail_calls.iter().flatten().map(|&(at, target)| [offset(at), number(target)]));
            nodes.push([offset(node.address), tail_calls.len() as u32, node.tail_calls.is_none().into()]);
        }

        let stream = |file: &calls::MarkedFile| {
            deflated(write_marks(file.marks.iter().map(|&(at, mark)| (at - base, mark))))
        };
        let streams: Vec<_> =
            calls.marked.par_iter().map(|file| stream(file).expect("a vector takes all")).collect();
        let (mut files, mut functions, mut size) = (Vec::new(), Vec::new(), 0);
        for (file, stream) in calls.marked.iter().zip(&streams) {
            functions.extend(file.functions.iter().map(|&function| [numbering.function(function)]));
            size += stream.len() as u32;
            files.push([numbering.file(file.path), functions.len() as u32, size]);
        }
        let mut add = |bytes: Vec<u8>| append(&mut self.bytes, bytes);
        let record = format::Object {
            base: base.into(),
            pages: add(table::write_from(pages)),
            sites: add(table::write(&sites)),
            nodes: add(table::write(&nodes)),
            tail_calls: add(table::write(&tail_calls)),
            parts: add(table::write_from(calls.parts.iter().map(|&(start, node)| [offset(start), node]))),
            marked_files: add(table::write(&files)),
            marked_functions: add(table::write(&functions)),
            marks: add(streams.concat()),
            ..format::Object::default()
        };
        let mut rename = |name| names.intern(own_names.get(name));
        let imports = imports.into_iter().map(&mut rename).collect();
        let twins = calls
            .twins
            .iter()
            .map(|it| (it.node, rename(it.name), it.start.map_or(0, |start| start as u32 + 1)))
            .collect();
        self.objects.push(Pending { record, imports, twins });
        (if calls.is_whole { object_flags::CALLS } else { 0 })
            | if calls.twins.is_empty() { 0 } else { object_flags::TWINS }
    }

    pub fn set_twin_regions(&mut self, regions: Span) {
        self.objects.last_mut().expect("an object was added").record.twin_regions = regions;
    }

    /// No sections at all if no object has calls.
    pub fn finish(mut self, text: impl Fn(Name) -> TextRef) -> Vec<(Kind, Vec<u8>)> {
        if self.bytes.is_empty() {
            return Vec::new();
        }
        let columns = |name| {
            let TextRef { head, offset, length } = text(name);
            [head, offset, length].map(|it| it.get())
        };
        let mut records = Vec::new();
        for Pending { record, imports, twins } in self.objects {
            let twins = twins.iter().map(|&(node, name, start)| {
                let [head, offset, length] = columns(name);
                [node, head, offset, length, start]
            });
            let imports =
                append(&mut self.bytes, table::write_from(imports.iter().map(|&name| columns(name))));
            records.push(format::Object {
                imports,
                twins: append(&mut self.bytes, table::write_from(twins)),
                ..record
            });
        }
        vec![(Kind::CALL_OBJECTS, records.as_bytes().into()), (Kind::CALLS, self.bytes)]
    }
}
