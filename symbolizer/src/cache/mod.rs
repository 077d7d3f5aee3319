//! What a symbolizer remembers between calls, and how that is kept true.

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod wait;

mod workers;

mod modules;

mod identity;

mod resolver;

mod running_kernel;

pub(crate) use modules::Modules;
pub(crate) use resolver::{Contents, Resolver};
pub(crate) use running_kernel::RunningKernel;
pub(crate) use wait::{Limit, Patience};
