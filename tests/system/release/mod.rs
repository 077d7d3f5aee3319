//! The release as users get it: the tarball, the .deb, the wheel, and through cargo.

pub mod archives;
mod checkout;
mod crates;
#[path = "../../manual/links.rs"]
mod links;
mod user;
mod wheel;
