//! System tests of building, finding and reading indexes.

mod corpus;
mod go;
mod kernel;
mod modules;
mod packaging;
mod servers;
mod toolchains;
