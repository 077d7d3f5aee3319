//! Symbolizes other tools' formats: [`decode`] for kernel logs and the text of
//! tracers, and [`pprof`] for profiles.

pub mod decode;
#[doc(hidden)]
pub mod internal;
pub mod pprof;
