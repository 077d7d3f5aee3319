//! Child processes to symbolize. They report their own lines, so the compiler is the oracle.

#![allow(dead_code, reason = "each suite uses a part")]

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use symidx_symbolizer::{AddressKind, Addresses, Answer, Clock, Config, Indexer, Stack, Store, Symbolizer};
use symidx_test_support::{Sandbox, hex};

pub const RETURNS: Addresses = Addresses::All(AddressKind::Return);
pub const INSTRUCTIONS: Addresses = Addresses::All(AddressKind::Instruction);

/// Compiles the program as `name`, whose probe function has that name too.
pub fn program(sandbox: &Sandbox, name: &str, flags: &str) {
    sandbox.write("probe.c", include_str!("probe.c")).write("program.c", include_str!("program.c"));
    sandbox.sh(&format!("cc -g -O2 -Wl,--build-id -DNAME={name} program.c -o {name} -pthread -ldl {flags}"));
}

/// Compiles `NAME.so`, whose probe function is called `name`.
pub fn library(sandbox: &Sandbox, name: &str, flags: &str) {
    sandbox.write("probe.c", include_str!("probe.c"));
    sandbox.sh(&format!("cc -g -O2 -Wl,--build-id -DNAME={name} probe.c -shared -fPIC -o {name}.so {flags}"));
}

/// Uses the sandbox's store, and checks mappings on every call.
pub fn config(sandbox: &Sandbox) -> Config {
    let mut config = Config::new(Indexer::new(Store::new([sandbox.path("store")])));
    config.recheck_after = Duration::ZERO;
    config
}

/// Holds the store's lock on a build, so that whoever tries to index it waits.
pub fn block(sandbox: &Sandbox, file: &str) -> File {
    let path = format!("store/.work/{}/lock", sandbox.build_id(file));
    let lock = File::open(sandbox.write(&path, "").path(&path)).unwrap();
    lock.lock().unwrap();
    lock
}

pub fn in_background(sandbox: &Sandbox) -> Symbolizer {
    let mut config = config(sandbox);
    config.background = true;
    Symbolizer::new(config)
}

/// A return address in a probe function, and its lines.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub address: u64,
    pub inner_line: u32,
    pub outer_line: u32,
}

impl Site {
    /// What [`describe`] should give, if the probe function is called `name`.
    pub fn chain(&self, name: &str) -> String {
        format!("inner probe.c:{}, {name} probe.c:{}", self.inner_line, self.outer_line)
    }
}

/// An answer's frames, or its reason.
pub fn describe(answer: Answer<'_>) -> String {
    let frames =
        answer.frames().map(Result::unwrap).map(|frame| match (frame.function.unwrap(), frame.file) {
            (function, None) => function.to_string(),
            (function, Some(file)) => {
                format!(
                    "{function} {}:{}",
                    file.to_string().rsplit('/').next().unwrap(),
                    frame.line.unwrap_or(0)
                )
            }
        });
    answer.reason.map_or_else(|| frames.collect::<Vec<_>>().join(", "), |reason| reason.to_string())
}

pub fn describe_all(stack: &Stack) -> Vec<String> {
    stack.iter().map(describe).collect()
}

/// Waits for what another process or thread does, and gives no sign of.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it did not happen in a minute");
        std::thread::yield_now();
    }
}

/// A clock that stands still until it is moved.
#[derive(Debug)]
pub struct TestClock(Mutex<Instant>);

impl TestClock {
    /// Makes one the clock of `config`.
    pub fn install(config: &mut Config) -> Arc<Self> {
        let clock = Arc::new(Self(Mutex::new(Instant::now())));
        config.clock = clock.clone();
        clock
    }

    pub fn advance(&self, by: Duration) {
        *self.0.lock().unwrap() += by;
    }
}

impl Clock for TestClock {
    fn now(&self) -> Instant {
        *self.0.lock().unwrap()
    }
}

/// A running copy of the program. Dropping it kills and reaps it.
pub struct Subject {
    pub child: Child,
    pub pid: u32,
    /// Its PID in its own namespace.
    pub own_pid: u32,
    output: BufReader<ChildStdout>,
}

impl Subject {
    /// Runs a script that ends by executing the program.
    pub fn start(sandbox: &Sandbox, script: &str) -> Self {
        Self::spawn(sandbox.command(script))
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut subject = Self { pid: child.id(), own_pid: 0, child, output };
        subject.own_pid = hex(&subject.line()) as u32;
        subject
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "the program ended");
        line
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(format!("{command}\n").as_bytes()).unwrap();
        self.line()
    }

    pub fn address(&mut self, command: &str) -> u64 {
        hex(&self.ask(command))
    }

    pub fn site(&mut self, command: &str) -> Site {
        let line = self.ask(command);
        let words: Vec<_> = line.split_whitespace().collect();
        Site {
            address: hex(words[0]),
            inner_line: words[1].parse().unwrap(),
            outer_line: words[2].parse().unwrap(),
        }
    }

    /// The start, limit and file offset of the mapping that holds `address`.
    pub fn range_of(&self, address: u64) -> [u64; 3] {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap();
        let mut ranges = maps.lines().map(|line| {
            let words: Vec<_> = line.split(' ').collect();
            let (start, limit) = words[0].split_once('-').unwrap();
            [start, limit, words[2]].map(hex)
        });
        ranges.find(|[start, limit, _]| (*start..*limit).contains(&address)).unwrap()
    }

    /// What is at a return address.
    pub fn lookup(&self, symbolizer: &Symbolizer, address: u64) -> String {
        describe_all(&symbolizer.symbolize_process(self.pid, &[address], RETURNS)).remove(0)
    }

    #[track_caller]
    pub fn expect(&self, symbolizer: &Symbolizer, site: Site, name: &str) {
        assert_eq!(self.lookup(symbolizer, site.address), site.chain(name));
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Has `hear` called with the kind of each warning.
pub fn on_warning(config: &mut Config, hear: impl Fn(&'static str) + Send + Sync + 'static) {
    config.indexer.on_log = Some(std::sync::Arc::new(move |entry| {
        if entry.level == symidx_symbolizer::LogLevel::Warning {
            hear(entry.kind);
        }
    }));
}
