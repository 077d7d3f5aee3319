//! Runs the programs that were written against a release.

use crate::{Sandbox, cargo, transcript};

/// The name of its test, and so of its folder.
pub struct Release(pub &'static str);

impl Release {
    /// Its `frozen` folder, as a word of a script.
    pub fn frozen(&self) -> String {
        format!(r#""$REPO"/tests/{}/frozen"#, self.0)
    }

    fn inputs(&self) -> Sandbox {
        let sandbox = Sandbox::default();
        sandbox.sh(&format!("{}/inputs/prepare", self.frozen()));
        sandbox
    }

    /// Its command lines must print what they did.
    pub fn replay_commands(&self) {
        let sandbox = self.inputs();
        transcript::replay(&sandbox, &sandbox.sh(&format!("cat {}/commands.txt", self.frozen())));
    }

    /// The old header stands for a program that is not compiled again, and today's for one that is.
    pub fn run_c_program(&self) {
        cargo::build(self.0, "--lib");
        let frozen = self.frozen();
        for headers in [&format!("{frozen}/c"), r#""$REPO"/bindings/c/include"#] {
            self.inputs().sh(&format!(
                r#"ln -s "$(dirname "$(command -v symidx)")/libsymidx.so" libsymidx.so.1
                   cc -g -Wall -Werror -Wl,--build-id -I{headers} {frozen}/c/agent.c libsymidx.so.1 -o agent
                   LD_LIBRARY_PATH=. ./agent"#
            ));
        }
    }

    /// Today's library must have each function of its header. Returns how many those are.
    pub fn check_c_exports(&self) -> usize {
        cargo::build(self.0, "--lib");
        let sandbox = Sandbox::default();
        let released = sandbox
            .sh(&format!("grep -o 'symidx_[a-z_]*(' {}/c/symidx.h | tr -d '(' | sort -u", self.frozen()));
        let exported = sandbox.sh(r#"nm -D --defined-only "$(dirname "$(command -v symidx)")/libsymidx.so""#);
        for name in released.lines() {
            assert!(exported.contains(&format!(" T {name}\n")), "{name} is gone");
        }
        released.lines().count()
    }

    /// A checksum of all its frozen files.
    pub fn digest(&self) -> String {
        let script = format!("cd {}; find . -type f | sort | xargs sha256sum | sha256sum", self.frozen());
        Sandbox::default().sh(&script).trim_end_matches([' ', '-', '\n']).into()
    }
}
