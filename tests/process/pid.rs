//! The target `pid:N`.

use crate::subject::{Subject, library, program};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use symidx_test_support::{Sandbox, address_of, chain, json_lines};

#[test]
fn addresses_and_names_are_run_time() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "");
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let (start, site) = (subject.address("function"), subject.site("open ./one.so"));
    let target = format!("pid:{}", subject.pid);

    let answer = sandbox.ask(&format!("{target} --return-address"), &format!("{:x}", site.address));
    assert_eq!(chain(&answer).join(", "), site.chain("one"));
    assert_eq!(answer["build_id"], sandbox.build_id("one.so"));
    let by_name = format!("one+{:#x} [one.so]", answer["offset"].as_u64().unwrap());
    let answers = sandbox.lookup(&target, &["alpha", &by_name, "zeroed", "0x10", "no_such_name"]);
    assert!(answers[..3].iter().map(address_of).eq([start, site.address, subject.address("zeroed")]));
    assert_eq!([&answers[3]["reason"], &answers[4]["reason"]], ["unmapped", "unknown_address"]);
    assert_eq!(address_of(&json_lines(&sandbox.sh(&format!("symidx find --json {target} alpha")))[0]), start);
}

#[test]
fn a_long_lookup_follows_the_process_to_its_end() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "");
    ["one", "two"].iter().for_each(|name| library(&sandbox, name, ""));
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let pid = subject.pid;
    let mut lookup = sandbox.command(&format!("symidx lookup --json --return-address pid:{pid} 2>errors"));
    let mut lookup = lookup.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(lookup.stdout.take().unwrap()).lines();
    let mut ask = |address: u64| {
        writeln!(lookup.stdin.as_ref().unwrap(), "{address:x}").unwrap();
        json_lines(&lines.next().unwrap().unwrap()).remove(0)
    };
    for name in ["one", "two"] {
        let site = subject.site(&format!("open ./{name}.so"));
        assert_eq!(chain(&ask(site.address)).join(", "), site.chain(name));
    }
    drop(subject);
    assert_eq!([&ask(1)["reason"], &ask(2)["reason"]], ["process_exited"; 2]);
    assert!(lookup.wait().unwrap().success());
    assert_eq!(sandbox.sh("grep -c 'has exited' errors"), "1\n");
    assert!(sandbox.fails(&format!("symidx find pid:{pid} main")).contains("has exited"));
    assert_eq!(sandbox.run("symidx lookup pid:x 0").status.code(), Some(2));
}
