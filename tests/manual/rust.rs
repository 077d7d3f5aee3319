//! The examples in Rust. A block that has `use` lines gets no imports from its setting, so those are checked too.

use crate::examples::{Scene, Setting, blocks, pair};
use symidx_test_support::cargo;

const MAIN_PLUS_16: &[&str] = &["0x… main+0x10/0x… […app]", "    main at …/program.c:…"];

const SETTINGS: &[Setting] = &[
    Setting {
        place: "README.md: symidx",
        before: "use symidx_symbolizer::{Addresses, Config, Symbolizer};
                 let pid = $PID;
                 let addresses = [$ADDRESS, 16];",
        after: "print_stack(&stack);",
        prints: &["inner:$INNER", "app:$OUTER", "unmapped"],
    },
    Setting {
        place: "docs/agents.md: Waiting",
        before: "use symidx_symbolizer::{Addresses, Config, Symbolizer};",
        after: "print_stack(&symbolizer.symbolize_process($PID, &[$ADDRESS], Addresses::Stack));",
        prints: &["inner:$INNER", "app:$OUTER"],
    },
    Setting {
        place: "docs/agents.md: Memory and builds",
        before: "use std::sync::Arc;
                 use symidx_symbolizer::{Config, LogLevel, OpenOptions, Symbolizer};
                 let mut config = Config::default();",
        // The log gets a build, a file without debug info and a store that is no folder.
        after: r#"std::fs::write("store", "")?;
                  let space = Symbolizer::new(config).open(&"bare".parse()?, &OpenOptions::default())?;
                  space.lookup("main")?;"#,
        prints: &["store: …"],
    },
    Setting {
        place: "docs/agents.md: Rust",
        before: "let pid = $PID;
                 let addresses = [$ADDRESS, 16];",
        after: "",
        prints: &["inner", "app"],
    },
    Setting {
        place: "docs/agents.md: Any target",
        before: "let symbolizer = symidx_symbolizer::Symbolizer::new(Default::default());",
        after: "",
        prints: MAIN_PLUS_16,
    },
    Setting {
        place: "docs/tools.md: Walking stacks from BPF",
        // The golden program is x86-64's on any machine. It has just entered `dense`, which returns to `_start`.
        before: r#"struct Watched<'a>(symidx_reader::Index<'a>);
                   impl Watched<'_> {
                       fn unwind_rule(&self, address: u64) -> Result<Option<symidx_reader::unwind::Rule>, symidx_reader::Error> {
                           println!("{}", self.0.symbol(address)?.unwrap().name);
                           self.0.unwind_rule(address)
                       }
                   }
                   let bytes = std::fs::read("golden.symidx")?;
                   let index = Watched(symidx_reader::Index::parse(&bytes)?);
                   let load_bias: u64 = 0x5500_0000_0000;
                   let rip = load_bias + 0x1200;
                   let rsp = 0x7000;
                   let rbp = 0;
                   let copied = (load_bias + 0x10c1).to_le_bytes();"#,
        after: "",
        prints: &["dense", "_start"],
    },
    Setting {
        place: "docs/agents.md: Any target",
        before: "let address = $ADDRESS;",
        after: "",
        prints: &[
            r#"Some("inner") at Some("…/probe.c"):Some($INNER)"#,
            r#"Some("app") at Some("…/probe.c"):Some($OUTER)"#,
        ],
    },
    Setting {
        place: "docs/agents.md: Symbolizing elsewhere",
        before: r#"use symidx_symbolizer::{Addresses, Config, Symbolizer};
                   let host = Symbolizer::new(Config::default());
                   let mut config = Config::default();
                   config.indexer.store = symidx_symbolizer::Store::new(["server"]);
                   let server = Symbolizer::new(config);
                   let pid = $PID;
                   let addresses = [$ADDRESS];"#,
        after: "print_stack(&stack);",
        prints: &["inner:$INNER", "app:$OUTER"],
    },
];

/// The example is chosen by a variable, which a child that serves an example inherits.
const PROGRAM: &str = r#"
fn main() -> Result<(), Box<dyn std::error::Error>> {
    EXAMPLES[std::env::var("EXAMPLE")?.parse::<usize>()?]()
}

fn print_stack(stack: &symidx_symbolizer::Stack) {
    stack.for_each(|answer, frames| {
        answer.reason.inspect(|reason| println!("{reason}"));
        for frame in frames.unwrap() {
            println!("{}:{}", frame.function.unwrap(), frame.line.unwrap_or(0));
        }
    });
}

const EXAMPLES: &[fn() -> Result<(), Box<dyn std::error::Error>>] = &[
"#;

#[test]
fn the_examples_run() {
    let scene = Scene::new();
    let mut examples = pair(blocks(), "rust", SETTINGS);
    let mut source = String::from(PROGRAM);
    for example in &mut examples {
        // A setting needs the variables of a whole program too.
        if let Some(body) = example.code.strip_prefix("fn main() {").and_then(|rest| rest.strip_suffix('}')) {
            example.code = body.into();
        }
        source += &format!("// {}\n|| {{\n{}Ok(())\n}},\n", example.setting.place, scene.source(example));
    }
    scene.sandbox.write("examples.rs", source + "];\n");
    // The checkout chooses the toolchain, as it did for the libraries.
    scene.sandbox.sh(&format!(
        r#"strip -g app -o bare; SYMIDX_STORE=server symidx store add app
           cp "$REPO/tests/golden/v1/store/buildid/22222222/v1.symidx" golden.symidx
           here=$PWD; cd "$REPO"
           "${{RUSTC:-rustc}}" --edition 2024 -D warnings -A unused_variables -C strip=debuginfo {} \
             "$here/examples.rs" -o "$here/examples""#,
        cargo::library_flags("manual")
    ));
    scene.check(&examples, "./examples");
}
