//! A kernel's image or module, read and waiting to be encoded.

use super::object;
use crate::error::{Cause, Error};
use crate::input::Input;
use crate::locate::DebugFiles;
use crate::model::Object;
use crate::options::Options;
use crate::warning::{Warning, Warnings};
use symidx_format::records::object_flags;

pub struct Member {
    pub object: Object,
    pub warnings: Vec<Warning>,
}

impl Member {
    pub fn read(input: &Input, options: &Options<'_>) -> Result<Self, Error> {
        let options = &Options { progress: None, ..options.clone() };
        let mut warnings = Warnings::new(input.path(), options);
        let object = DebugFiles::with(input, options, |files| object::read(files, options, &mut warnings))?;
        // A module whose relocations symidx does not know is left out whole.
        if let Some(error @ Error { cause: Cause::Unsupported(_), .. }) = warnings.take_error()
            && object.flags & object_flags::RELOCATABLE != 0
        {
            return Err(error);
        }
        Ok(Self { object, warnings: warnings.into_list() })
    }
}
