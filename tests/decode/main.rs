//! `symidx decode`, on a small kernel and program that are compiled for each test.

mod code;
mod crashes;
mod evidence;
mod finding;
mod fixture;
mod formats;
mod layouts;
mod passed_on;
mod programs;
mod source;
mod streams;
