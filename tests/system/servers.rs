//! Debian's debuginfod, and nginx serving a store folder.

use crate::toolchains::sources;
use std::net::TcpListener;
use std::process::Child;
use symidx_test_support::{Sandbox, Value, address_of, chain, hex, json_lines};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A stripped program in `files`, with debug info that dwz has split. Returns
/// its build ID, and the address and file offset of `twin_b`.
fn published(sandbox: &Sandbox) -> (String, u64, u64) {
    sandbox.sh("mkdir files; gcc -O2 -g -no-pie -fno-ipa-icf one.c two.c -o files/a; gcc -O1 -g one.c two.c -o other; cd files
                dwz -m common.debug a ../other; objcopy --only-keep-debug a a.debug; strip a");
    let address = sandbox.nm("files/a.debug", "twin_b");
    let text = sandbox.sh("objdump -h files/a | awk '$2 == \".text\" { print $4, $6 }'");
    let (start, offset) = text.split_once(' ').unwrap();
    (sandbox.build_id("files/a"), address, address - hex(start) + hex(offset))
}

fn assert_serves(
    sandbox: &Sandbox,
    environment: &str,
    server: Running,
    (id, address, offset): (String, u64, u64),
) {
    let ask = |arguments: String| -> Value {
        let (answer, warnings) =
            sandbox.sh_both(&format!("{environment} symidx lookup --json build-id:{id} {arguments}"));
        assert_eq!(warnings, "");
        json_lines(&answer).remove(0)
    };
    let check = || {
        for answer in [ask(format!("{address:x}")), ask(format!("--file-offset {offset:x}"))] {
            assert_eq!((address_of(&answer), chain(&answer)), (address, vec!["twin_b two.c:10".into()]));
        }
    };
    check();
    drop(server);
    sandbox.sh("rm -r files");
    check();
    assert_eq!(sandbox.sh("find store -type f"), format!("store/buildid/{id}/v1.symidx\n"));
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn wait_for(sandbox: &Sandbox, url: &str) {
    sandbox.sh(&format!(
        "for _ in $(seq 300); do curl -sf -o /dev/null {url} && exit; sleep 0.2; done; cat log; exit 1"
    ));
}

#[test]
fn debuginfod_serves_lookups_by_build_id() {
    let sandbox = sources();
    let program = published(&sandbox);
    let port = free_port();
    // This debuginfod has no flag for its address, so a preloaded `bind` keeps it on loopback.
    sandbox.sh("gcc -Wall -Werror -shared -fPIC loopback.c -o loopback.so");
    let command =
        format!("LD_PRELOAD=$PWD/loopback.so exec debuginfod -p {port} -d :memory: -F files >log 2>&1");
    let server = Running(sandbox.command(&command).spawn().unwrap());
    for (id, kind) in [
        (&program.0, "debuginfo"),
        (&program.0, "executable"),
        (&sandbox.build_id("files/common.debug"), "debuginfo"),
    ] {
        wait_for(&sandbox, &format!("http://127.0.0.1:{port}/buildid/{id}/{kind}"));
    }
    assert_serves(&sandbox, &format!("DEBUGINFOD_URLS=http://127.0.0.1:{port}"), server, program);
}

/// Serves the store of `published`'s files. `options` follow nginx's `listen` address.
fn start_nginx(sandbox: &Sandbox, port: u16, options: &str) -> Running {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let server = format!("server {{ listen 127.0.0.1:{port} {options}; root served; }}");
    sandbox.write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} {server} }}"));
    sandbox.sh("SYMIDX_STORE=served symidx store add files");
    Running(sandbox.command("exec nginx -p $PWD -c nginx.conf -e log").spawn().unwrap())
}

#[test]
fn nginx_serves_a_store_folder_as_it_is() {
    let sandbox = sources();
    let (program, port) = (published(&sandbox), free_port());
    let server = start_nginx(&sandbox, port, "");
    wait_for(&sandbox, &format!("http://127.0.0.1:{port}/buildid/{}/v1.symidx", program.0));
    assert_serves(&sandbox, &format!("SYMIDX_URLS=http://127.0.0.1:{port}"), server, program);
}

#[test]
fn https_needs_a_trusted_certificate() {
    let sandbox = sources();
    let (program, port) = (published(&sandbox), free_port());
    sandbox.sh("new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
                new authority
                new server -CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let server =
        start_nginx(&sandbox, port, "ssl; ssl_certificate server.pem; ssl_certificate_key server.key");
    let url = format!("https://127.0.0.1:{port}");
    wait_for(&sandbox, &format!("--cacert authority.pem {url}/buildid/{}/v1.symidx", program.0));
    let error = sandbox.fails(&format!("SYMIDX_URLS={url} symidx store fetch {}", program.0));
    assert!(error.contains("fetch_error") && error.contains("certificate"), "{error}");
    assert_serves(&sandbox, &format!("SSL_CERT_FILE=authority.pem SYMIDX_URLS={url}"), server, program);
}
