//! What a lookup is asked, and how to read it.

use crate::arguments::{refuse, wrong_type};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};
use symidx_symbolizer::{AddressKind, Origin, Query, Spelling};

/// A query as its caller gave it.
#[derive(Clone, IntoPyObject)]
pub enum Given {
    Address(u64),
    Text(String),
}

impl Given {
    pub fn one(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = value.cast::<PyString>() {
            return Ok(Self::Text(text.to_cow()?.into_owned()));
        }
        value.extract().map(Self::Address).map_err(|error: PyErr| {
            if error.is_instance_of::<PyOverflowError>(value.py()) {
                let hex = value.py().import("builtins").and_then(|it| it.call_method1("hex", (value,)));
                let hex = hex.map_or_else(|_| "that".into(), |hex| hex.to_string());
                PyOverflowError::new_err(format!("an address is from 0 to 2**64 - 1, not {hex}"))
            } else if error.is_instance_of::<PyTypeError>(value.py()) {
                wrong_type("a query, which is an int or a str", value)
            } else {
                error
            }
        })
    }

    pub fn all(values: &Bound<'_, PyAny>) -> PyResult<Vec<Self>> {
        // These are iterable, but their characters and bytes are not what the caller meant to ask.
        if values.is_instance_of::<PyString>()
            || values.is_instance_of::<PyBytes>()
            || values.is_instance_of::<PyByteArray>()
        {
            return Err(wrong_type("an iterable of queries", values));
        }
        let mut all = Vec::new();
        for value in values.try_iter()? {
            all.push(Self::one(&value?)?);
            // An iterator that is written in C never lets Python see a Ctrl-C.
            if all.len().is_multiple_of(1 << 16) {
                values.py().check_signals()?;
            }
        }
        Ok(all)
    }

    /// As the command would have been given it.
    pub fn text(&self) -> String {
        match self {
            Self::Address(address) => format!("{address:#x}"),
            Self::Text(text) => text.clone(),
        }
    }
}

/// The flags of `symidx lookup` that say how to read a query and to spell its answer.
pub struct Reading {
    pub return_address: bool,
    pub stack: bool,
    pub file_offset: bool,
    pub module: Option<String>,
    pub section: Option<String>,
    pub relative: bool,
    pub name: bool,
    pub spelling: Spelling,
}

impl Reading {
    pub fn check(&self, has_layout: bool) -> PyResult<()> {
        refuse(self.stack && self.return_address, "stack cannot be used with return_address")?;
        refuse(
            self.file_offset && (self.section.is_some() || self.relative || has_layout),
            "file_offset cannot be used with section, relative or a layout",
        )?;
        refuse(
            self.relative && (self.module.is_some() || self.section.is_some()),
            "relative cannot be used with module or section",
        )
    }

    pub fn query<'a>(&'a self, given: &'a Given) -> Query<'a> {
        let mut query = match given {
            Given::Address(address) => Query::from(*address),
            Given::Text(text) => Query::from(text.as_str()),
        };
        query.is_name = self.name;
        query.module = self.module.as_deref();
        if self.return_address {
            query.kind = AddressKind::Return;
        }
        if let Some(section) = &self.section {
            query.origin = Origin::Section(section);
        } else if self.file_offset {
            query.origin = Origin::File;
        } else if self.relative {
            query.origin = Origin::Stext;
        }
        query
    }
}

pub fn spelling(demangle: bool) -> Spelling {
    if demangle { Spelling::Demangled } else { Spelling::Mangled }
}
