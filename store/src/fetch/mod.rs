//! Downloads: ready indexes from stores on the web, and debug info from debuginfod.

mod download;
mod http;
mod misses;
mod servers;
mod session;
mod urls;

pub(crate) use http::SpareClient;
pub use servers::Servers;
pub(crate) use session::Session;
