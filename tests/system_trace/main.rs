//! `symidx decode`, the drop-ins and the babeltrace2 plugin, with real kernels and the real tools.

mod babeltrace2;
mod captures;
mod frames;
mod tools;
