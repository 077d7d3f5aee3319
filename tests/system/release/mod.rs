//! The release as users get it: the tarball, the .deb, the wheel, and through cargo.

mod archives;
mod checkout;
mod crates;
mod user;
mod wheel;
