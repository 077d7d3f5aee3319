//! Real crashes of programs: their text, and their cores.

mod cores;
mod handler;
mod texts;

const CRASHING: &str = r#""$REPO/tests/fixtures/crashing.c""#;
const HERE: &str = r#""$REPO/tests/system/crashes""#;
/// It makes the cores here, since those of the system may go anywhere.
const UNDER_GDB: &str = "gdb -nx -batch -iex 'set auto-load off' -ex 'set disable-randomization off'";
