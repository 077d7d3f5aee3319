//! The libraries' errors as the exceptions of `python/symidx/_errors.py`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::io;
use std::path::PathBuf;
use symidx_builder::Cause;
use symidx_reader::OpenError;
use symidx_symbolizer::{Error, Miss, printable};

/// An exception that can be described without the GIL.
pub enum Failure {
    Argument(String),
    File(PathBuf, io::Error),
    Format(String),
    Layout(String),
    Mismatch(String),
    Unavailable(Miss),
    Other(String),
}

/// A class of `symidx._errors`. They are written in Python, where a class can have two bases.
pub fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("symidx._errors")?.getattr(name)
}

impl Failure {
    fn exception(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let new = |name, message: &str| class(py, name)?.call1((printable(message),));
        match self {
            Self::Argument(message) => Err(PyValueError::new_err(message)),
            Self::File(path, error) => file_exception(py, path, &error),
            Self::Format(message) => new("FormatError", &message),
            Self::Layout(message) => new("LayoutError", &message),
            Self::Mismatch(message) => new("MismatchError", &message),
            Self::Other(message) => new("Error", &message),
            Self::Unavailable(miss) => {
                let exception = new("UnavailableError", &miss.detail)?;
                exception.setattr("reason", miss.reason.as_str())?;
                Ok(exception)
            }
        }
    }
}

fn file_exception<'py>(py: Python<'py>, path: PathBuf, error: &io::Error) -> PyResult<Bound<'py, PyAny>> {
    // Some errors have lost their number, and kept only its kind.
    let (name, usual_errno) = match error.kind() {
        io::ErrorKind::NotFound => ("MissingFileError", "ENOENT"),
        io::ErrorKind::PermissionDenied => ("FilePermissionError", "EACCES"),
        io::ErrorKind::InvalidInput => ("FileError", "EINVAL"),
        io::ErrorKind::IsADirectory => ("FileError", "EISDIR"),
        io::ErrorKind::NotADirectory => ("FileError", "ENOTDIR"),
        io::ErrorKind::ReadOnlyFilesystem => ("FileError", "EROFS"),
        io::ErrorKind::StorageFull => ("FileError", "ENOSPC"),
        _ => ("FileError", "EIO"),
    };
    let (errno, text) = match error.raw_os_error() {
        Some(errno) => (errno, py.import("os")?.call_method1("strerror", (errno,))?.extract()?),
        None => (py.import("errno")?.getattr(usual_errno)?.extract()?, error.to_string()),
    };
    class(py, name)?.call1((errno, text, path.into_os_string()))
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| failure.exception(py).map_or_else(|error| error, Self::from_value))
    }
}

impl From<Miss> for Failure {
    fn from(miss: Miss) -> Self {
        Self::Unavailable(miss)
    }
}

impl From<symidx_builder::Error> for Failure {
    fn from(error: symidx_builder::Error) -> Self {
        let message = error.to_string();
        match error.cause {
            Cause::Io(cause) => Self::File(error.path, cause),
            Cause::NotElf | Cause::Truncated(_) | Cause::Malformed(_) | Cause::Unsupported(_) => {
                Self::Format(message)
            }
            Cause::Mismatch(_) => Self::Mismatch(message),
            _ => Self::Other(message),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Build(error) => error.into(),
            Error::Unavailable(miss) => miss.into(),
            Error::UnreadableIndex { path, cause: OpenError::Io(cause), .. } => Self::File(path, cause),
            Error::UnreadableIndex { .. } | Error::DamagedIndex { .. } | Error::Unsuitable(_) => {
                Self::Format(error.to_string())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}
