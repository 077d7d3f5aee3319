//! `decode`.

use crate::arguments::{FilePath, GivenTarget, Many, refuse, wrong_type};
use crate::errors::Failure;
use crate::layout::{self, Source};
use crate::sources::Sources;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use symidx_symbolizer::kernel::{Layout, select};
use symidx_symbolizer::source::SourceFolders;
use symidx_symbolizer::{ModuleFiles, Space, Target};
use symidx_trace::decode::{Decoder, Input, Options};

/// How a str holds bytes that are not UTF-8, so that they pass through.
const CODEC: (&str, &str) = ("utf-8", "surrogateescape");

/// Adds source lines to a log or a trace, as `symidx decode` does. It returns str for str, and bytes for bytes.
///
/// Without a target, it uses the kernel that the text or the layout names.
#[pyfunction]
#[pyo3(signature = (
    text, target = None, *, layout = None, infer_slide = false, relative = false, full_paths = false, json = false,
    source = None, context = 0, code = false, modules = None, debug_file = None, debug_dirs = None, store = None
))]
pub fn decode<'py>(
    text: &Bound<'py, PyAny>,
    target: Option<GivenTarget>,
    layout: Option<Many<Source>>,
    infer_slide: bool,
    relative: bool,
    full_paths: bool,
    json: bool,
    source: Option<Many<FilePath>>,
    context: u32,
    code: bool,
    modules: Option<Many<FilePath>>,
    debug_file: Option<FilePath>,
    debug_dirs: Option<Many<FilePath>>,
    store: Option<Many<FilePath>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, target) = (text.py(), target.map(|target| target.0));
    let mut options = Options::default();
    (options.json, options.full_paths, options.relative) = (json, full_paths, relative);
    let folders: Vec<_> = source.into_iter().flat_map(Many::paths).collect();
    refuse(context > 0 && folders.is_empty(), "context needs source")?;
    refuse(context > SourceFolders::MAX_CONTEXT, "context is at most 100")?;
    let open =
        || SourceFolders::new(&folders, context).map_err(|why| Failure::Other(format!("source: {why}")));
    (options.source, options.code) = ((!folders.is_empty()).then(open).transpose()?, code);
    let job = Job { text: bytes_of(text)?, layout: layout::read(py, layout)?, infer_slide, options };
    refuse(relative && infer_slide, "relative cannot be used with infer_slide")?;
    refuse(
        job.is_for_kernel() && matches!(target, Some(Target::Process(_))),
        "layout, infer_slide and relative describe a kernel, and the target is a process",
    )?;
    let mut sources = Sources::new(debug_file, debug_dirs, store);
    let modules: Vec<_> = modules.into_iter().flat_map(Many::paths).collect();
    sources.indexer.module_files = py.detach(|| ModuleFiles::under(&modules)).map_err(Failure::from)?;
    let decoded = PyBytes::new(py, &sources.warnings.after(py, || job.run(target, &sources))?).into_any();
    if text.is_instance_of::<PyString>() { decoded.call_method1("decode", CODEC) } else { Ok(decoded) }
}

fn bytes_of(text: &Bound<'_, PyAny>) -> PyResult<Arc<[u8]>> {
    if text.is_instance_of::<PyString>() {
        Ok(text.call_method1("encode", CODEC)?.cast::<PyBytes>()?.as_bytes().into())
    } else if let Ok(bytes) = text.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if let Ok(bytes) = text.cast::<PyByteArray>() {
        Ok(bytes.to_vec().into())
    } else {
        Err(wrong_type("str or bytes", text))
    }
}

struct Job {
    text: Arc<[u8]>,
    layout: Option<Layout>,
    infer_slide: bool,
    options: Options,
}

impl Job {
    fn is_for_kernel(&self) -> bool {
        self.layout.is_some() || self.infer_slide || self.options.relative
    }

    fn run(mut self, target: Option<Target>, sources: &Sources) -> Result<Vec<u8>, Failure> {
        let (indexer, options) = (sources.indexer.clone(), self.options.clone());
        let index = match target {
            None => None,
            Some(Target::Kernel) => {
                self.layout = Some(select::or_running(self.layout, Path::new("/")));
                None
            }
            Some(Target::File(path)) => Some(sources.symbolizer().open_index(&path, &sources.options)?),
            Some(Target::BuildId(id)) => Some(indexer.by_build_id(&id)?),
            Some(process) => {
                let space = sources.symbolizer().open(&process, &sources.options)?;
                return match space.unavailable() {
                    Some(miss) => Err(miss.clone().into()),
                    None => self.filter(Decoder::for_space(&space, indexer, options)),
                };
            }
        };
        match index {
            Some(file) if !self.is_for_kernel() => {
                self.filter(Decoder::for_space(&Space::from(file), indexer, options))
            }
            bundle => {
                let layout = self.layout.take().unwrap_or_default();
                self.filter(Decoder::for_kernel(bundle, layout, indexer, options))
            }
        }
    }

    fn filter(&self, mut decoder: Decoder<'_>) -> Result<Vec<u8>, Failure> {
        let input = || Input::stored(Cursor::new(self.text.clone())).map_err(failed);
        if self.infer_slide {
            let inferred = decoder.infer_slide(input()?).map_err(failed)?;
            inferred.map_err(|why| Failure::Layout(format!("cannot infer the slide: {why}")))?;
        }
        let mut decoded = Vec::with_capacity(self.text.len());
        decoder.run(input()?, &mut decoded).map_err(failed)?;
        Ok(decoded)
    }
}

fn failed(why: impl std::fmt::Display) -> Failure {
    Failure::Other(format!("cannot decode the text: {why}"))
}
