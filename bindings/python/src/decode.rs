//! `decode`.

use crate::arguments::{FilePath, GivenTarget, Many, refuse, wrong_type};
use crate::errors::Failure;
use crate::layout::{self, Source};
use crate::sources::{Sources, root_folder, source_folders};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};
use std::io::Cursor;
use std::sync::Arc;
use symidx_symbolizer::{Error, ModuleFiles, Target};
use symidx_trace::decode::{Decoder, Input, Options};

/// How a str holds bytes that are not UTF-8, so that they pass through.
const CODEC: (&str, &str) = ("utf-8", "surrogateescape");

/// Adds source lines to a log or a trace, as `symidx decode` does. It returns str for str, and bytes for bytes.
///
/// Without a target, it uses the files or the kernel that the text or the layout names.
#[pyfunction]
#[pyo3(signature = (
    text, target = None, *, layout = None, infer_slide = false, relative = false, full_paths = false, json = false,
    source = None, context = 0, code = false, modules = None, maps = None, root = None,
    debug_file = None, debug_dirs = None, store = None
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
    maps: Option<FilePath>,
    root: Option<FilePath>,
    debug_file: Option<FilePath>,
    debug_dirs: Option<Many<FilePath>>,
    store: Option<Many<FilePath>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, target) = (text.py(), target.map(|target| target.0));
    let mut options = Options::default();
    options.json = json;
    options.full_paths = full_paths;
    options.relative = relative;
    options.source = source_folders(source, context)?;
    options.maps = maps.map(|path| path.0);
    options.root = root_folder(root)?;
    options.code = code;
    options.infers_slide = infer_slide;
    let bytes = bytes_of(text)?;
    let mut sources = Sources::new(debug_file, debug_dirs, store);
    sources.options.layout = layout::read(py, layout)?;
    refuse(relative && infer_slide, "relative cannot be used with infer_slide")?;
    let modules: Vec<_> = modules.into_iter().flat_map(Many::paths).collect();
    let Sources { mut indexer, options: open, warnings, .. } = sources;
    let decoded = warnings.after(py, || {
        indexer.module_files = ModuleFiles::under(&modules)?;
        let decoder = Decoder::open(target.as_ref(), open, indexer, options).map_err(|error| {
            match (error, &target) {
                (Error::Unsuitable(why), Some(Target::Process(_))) => Failure::Argument(why),
                (error, _) => error.into(),
            }
        })?;
        filter(decoder, &bytes, infer_slide)
    })?;
    let decoded = PyBytes::new(py, &decoded).into_any();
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

fn filter(mut decoder: Decoder, text: &Arc<[u8]>, infers_slide: bool) -> Result<Vec<u8>, Failure> {
    let input = || Input::stored(Cursor::new(text.clone())).map_err(failed);
    if infers_slide {
        let inferred = decoder.infer_slide(input()?).map_err(failed)?;
        inferred.map_err(|why| Failure::Layout(format!("cannot infer the slide: {why}")))?;
    }
    let mut decoded = Vec::with_capacity(text.len());
    decoder.run(input()?, &mut decoded).map_err(failed)?;
    Ok(decoded)
}

fn failed(why: impl std::fmt::Display) -> Failure {
    Failure::Other(format!("cannot decode the text: {why}"))
}
