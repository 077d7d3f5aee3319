//! Fetching, from a server on loopback that misbehaves to order.

use crate::{CAPS, LEAF_CHAIN, SPLIT, app, file_offset};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use symidx_test_support::{Sandbox, Value, chain, json_lines};

mod credentials;
mod proxies;

const ID_FLAG: &str = "-Wl,--build-id=0xabcdef";
const GZIP: &str = "200 OK\r\nContent-Encoding: gzip";

struct Server {
    url: String,
    /// Each request's first line and headers.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `respond` gets the path that was asked for.
    fn start(respond: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, respond) = (server.requests.clone(), Arc::new(respond));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, respond) = (requests.clone(), respond.clone());
                thread::spawn(move || {
                    let request = read_request(&stream);
                    requests.lock().unwrap().push(request.clone());
                    respond(request.split(' ').nth(1).unwrap_or_default(), &mut stream);
                });
            }
        });
        server
    }

    /// Serves the sandbox's `app` and `app.debug` as debuginfod would.
    fn debuginfod(sandbox: &Sandbox) -> Self {
        let (executable, debug) = (sandbox.read("app"), sandbox.read("app.debug"));
        Self::start(move |path, stream| match path.rsplit_once("/buildid/").map(|(_, rest)| rest) {
            Some("abcdef/executable") => reply(stream, "200 OK", &executable),
            Some("abcdef/debuginfo") => reply(stream, "200 OK", &debug),
            _ => reply(stream, "404 Not Found", b""),
        })
    }

    /// Redirects each request to its path on `target`.
    fn redirecting(target: &str) -> Self {
        let target = target.to_owned();
        Self::start(move |path, stream| {
            let path = &path[path.find("/buildid/").unwrap()..];
            reply(stream, &format!("302 Found\r\nLocation: {target}{path}"), b"")
        })
    }

    fn url_with(&self, credentials: &str) -> String {
        self.url.replace("://", &format!("://{credentials}@"))
    }

    fn url_by_name(&self) -> String {
        self.url.replace("127.0.0.1", "localhost")
    }

    fn count(&self, part: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.contains(part)).count()
    }
}

fn read_request(stream: &TcpStream) -> String {
    BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn reply(stream: &mut TcpStream, status: &str, body: &[u8]) {
    let _ =
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
            .and_then(|()| stream.write_all(body));
}

fn send_start(stream: &mut TcpStream) {
    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n\x7fELF");
}

fn wait_for_close(stream: &mut TcpStream) {
    let _ = stream.read(&mut [0]);
}

/// A stripped `app` with its debug file, and the query for `leaf`.
fn split_app() -> (Sandbox, String) {
    let (sandbox, leaf) = app(ID_FLAG);
    sandbox.sh(SPLIT);
    (sandbox, format!("{leaf:x}"))
}

fn ask(sandbox: &Sandbox, environment: &str, arguments: &str) -> (Value, String) {
    let (answer, warnings) =
        sandbox.sh_both(&format!("{environment} timeout 60 symidx lookup --json {arguments}"));
    (json_lines(&answer).remove(0), warnings)
}

/// Fetches `app` into an empty store, and returns the warnings.
#[track_caller]
fn assert_fetches(sandbox: &Sandbox, environment: &str, leaf: &str) -> String {
    let environment = format!("rm -rf store; {environment}");
    let (answer, warnings) = ask(sandbox, &environment, &format!("build-id:abcdef {leaf}"));
    assert!(
        answer["frames"].is_array() && chain(&answer) == LEAF_CHAIN,
        "{environment}: {answer} {warnings}"
    );
    warnings
}

/// Fails to fetch `app` for this reason, and returns all that the command printed.
#[track_caller]
fn assert_misses(sandbox: &Sandbox, environment: &str, reason: &str) -> String {
    let (answer, warnings) = ask(sandbox, &format!("rm -rf store; {environment}"), "build-id:abcdef 0");
    assert_eq!(answer["reason"], reason, "{environment}: {warnings}");
    format!("{answer} {warnings}")
}

#[test]
fn each_failure_is_a_miss_with_its_reason_and_leaves_the_store_clean() {
    let (sandbox, _) = split_app();
    sandbox.sh("cc -g -Wl,--build-id app.c -o other && symidx build other");
    for (variable, wrong_file) in [("DEBUGINFOD_URLS", "other"), ("SYMIDX_URLS", "other.symidx")] {
        let wrong_file = sandbox.read(wrong_file);
        for (server, reason, detail) in [
            (
                Server::start(|_, stream| reply(stream, "404 Not Found", b"")),
                "missing_symbols",
                "not at http://127.0.0.1",
            ),
            (Server::start(|_, stream| reply(stream, "500 Oops", b"")), "fetch_error", "HTTP status 500"),
            (Server::start(|_, stream| wait_for_close(stream)), "fetch_error", "timed out"),
            (
                Server::start(|_, stream| {
                    send_start(stream);
                    wait_for_close(stream)
                }),
                "fetch_error",
                "timed out",
            ),
            (Server::start(|_, stream| send_start(stream)), "fetch_error", "cut short"),
            (
                Server::start(|_, stream| reply(stream, "200 OK", b"<html>sign in</html>")),
                "fetch_error",
                "not a",
            ),
            (
                Server::start(|_, stream| reply(stream, "200 OK", &[0; 200_000])),
                "fetch_error",
                "DEBUGINFOD_MAXSIZE",
            ),
            (
                Server::start(|path, stream| reply(stream, &format!("302 Found\r\nLocation: {path}"), b"")),
                "fetch_error",
                "redirect",
            ),
            (Server::redirecting("file://"), "fetch_error", "a `file` URL"),
            (Server::start(|_, stream| reply(stream, GZIP, b"\x1f\x8b\x08")), "fetch_error", "cut short"),
            (
                Server::start(move |_, stream| reply(stream, "200 OK", &wrong_file)),
                "build_id_mismatch",
                "another build",
            ),
        ] {
            let environment =
                format!("DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_MAXSIZE=150000 {variable}={}", server.url);
            let (answer, warnings) = ask(&sandbox, &environment, "build-id:abcdef 1000");
            assert!(
                answer["reason"] == reason && warnings.contains(detail),
                "{variable}, {detail}: {answer} {warnings}"
            );
            assert_eq!(
                (sandbox.sh("find store -mindepth 1"), warnings.lines().count()),
                (String::new(), 1),
                "{warnings}"
            );
        }
    }
}

#[test]
fn a_download_may_not_be_endless_or_claim_to_be() {
    let sandbox = Sandbox::default();
    let claims = Server::start(|_, stream| {
        let _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", (8u64 << 30) + 1);
        wait_for_close(stream);
    });
    let endless = Server::start(|_, stream| {
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
        while stream.write_all(&[0; 1 << 16]).is_ok() {}
    });
    for (server, setting, limit) in
        [(claims, "", 8u64 << 30), (endless, "DEBUGINFOD_MAXSIZE=9000000", 9_000_000)]
    {
        for variable in ["DEBUGINFOD_URLS", "SYMIDX_URLS"] {
            let environment = format!("{CAPS} ulimit -f 10000; {setting} {variable}={}", server.url);
            let (answer, warning) = ask(&sandbox, &environment, "build-id:abcdef 0");
            assert_eq!(answer["reason"], "fetch_error");
            assert!(warning.contains(&format!("larger than {limit} bytes")), "{warning}");
            assert_eq!(sandbox.sh("find store -type f"), "");
        }
    }
}

#[test]
fn a_pointer_from_a_server_is_a_build_id_or_nothing() {
    let sandbox = Sandbox::default();
    let server = Server::start(|path, stream| match path {
        "/buildid/abcdef/v1.bundle" => reply(stream, "200 OK", b"../../../escaped\n"),
        _ => reply(stream, "404 Not Found", b""),
    });
    let (answer, _) = ask(&sandbox, &format!("SYMIDX_URLS={}", server.url), "build-id:abcdef 0");
    assert_eq!(answer["reason"], "missing_symbols");
    assert_eq!((server.count("v1.bundle"), server.count("escaped")), (1, 0));
    assert_eq!(sandbox.sh("find . -type f ! -path './cache/symidx-misses/*'"), "");
}

#[test]
fn the_next_server_is_tried_and_redirects_and_headers_are_honoured() {
    let (sandbox, leaf) = split_app();
    let (broken, real) =
        (Server::start(|_, stream| reply(stream, "503 Busy", b"")), Server::debuginfod(&sandbox));
    let redirecting = Server::redirecting(&real.url);
    sandbox.write("headers", "X-Team: profiling\n");
    let environment = format!(
        "DEBUGINFOD_HEADERS_FILE=headers DEBUGINFOD_RETRY_LIMIT=1 DEBUGINFOD_URLS='{} {}/'",
        broken.url, redirecting.url
    );
    assert_eq!(chain(&ask(&sandbox, &environment, &format!("build-id:abcdef {leaf}")).0), LEAF_CHAIN);
    assert_eq!((broken.count("GET"), redirecting.count("x-team: profiling")), (2, 2));
}

#[test]
fn the_time_limit_holds_without_a_stall_timeout() {
    let server = Server::start(|_, stream| {
        send_start(stream);
        wait_for_close(stream)
    });
    let environment = format!("DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_MAXTIME=1 SYMIDX_URLS={}", server.url);
    let output = assert_misses(&Sandbox::default(), &environment, "fetch_error");
    assert!(output.contains("timed out (DEBUGINFOD_MAXTIME)"), "{output}");
}

#[test]
fn one_connection_serves_many_downloads() {
    let (sandbox, _) = split_app();
    sandbox.sh("for id in 01 02 03; do cc -g -Wl,--build-id=0xabcd$id app.c -o $id; symidx build $id; done");
    let indexes =
        ["01", "02", "03"].map(|id| (format!("abcd{id}/v1.symidx"), sandbox.read(&format!("{id}.symidx"))));
    let server = Server::start(move |path, stream| {
        let mut request = path.to_owned();
        while !request.is_empty() {
            let found = indexes.iter().find(|(name, _)| request.contains(name));
            let (status, body) = found.map_or((404, &b"absent"[..]), |(_, index)| (200, index));
            write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(body).unwrap();
            request = read_request(stream);
        }
    });
    sandbox.run(&format!("SYMIDX_URLS={} symidx store fetch abcd01 abcd09 abcd02 abcd03", server.url));
    // Only a connection's first request is counted.
    assert_eq!((sandbox.sh("symidx store list").lines().count(), server.count("GET")), (3, 1));
}

#[test]
fn gzip_and_zstd_are_decompressed_and_the_size_limit_holds_for_the_result() {
    let (sandbox, leaf) = split_app();
    sandbox.sh("head -c 5000000 /dev/zero >zeros; gzip -k app.debug zeros");
    for encoding in ["gzip", "zstd"] {
        let [debug, zeros] = ["app.debug", "zeros"].map(|name| {
            let body = match encoding {
                "gzip" => sandbox.read(&format!("{name}.gz")),
                _ => zstd::encode_all(&sandbox.read(name)[..], 3).unwrap(),
            };
            let status = format!("200 OK\r\nContent-Encoding: {encoding}");
            Server::start(move |_, stream| reply(stream, &status, &body))
        });
        let using = |server: &Server| format!("DEBUGINFOD_MAXSIZE=100000 DEBUGINFOD_URLS={}", server.url);
        assert_eq!(assert_fetches(&sandbox, &using(&debug), &leaf), "");
        assert_eq!(debug.count(encoding), debug.count("GET"));
        assert!(assert_misses(&sandbox, &using(&zeros), "fetch_error").contains("larger than 100000 bytes"));
    }
}

#[test]
fn a_file_url_has_several_spellings() {
    let (sandbox, leaf) = split_app();
    sandbox.sh("install -D app.debug 'a b/buildid/abcdef/debuginfo'; cp -r 'a b' '100%#'");
    for url in ["file:$PWD/a%20b", "file://$PWD/a%20b/", "file://localhost$PWD/a%20b", "file://$PWD/100%#"] {
        assert_eq!(assert_fetches(&sandbox, &format!("DEBUGINFOD_URLS={url}"), &leaf), "");
    }
    let output =
        assert_misses(&sandbox, "DEBUGINFOD_MAXSIZE=99 DEBUGINFOD_URLS=file:$PWD/a%20b", "fetch_error");
    assert!(output.contains("larger than 99 bytes"), "{output}");
}

#[test]
fn servers_that_must_sign_their_files_are_skipped_aloud() {
    let (sandbox, leaf) = split_app();
    let (signing, other) = (Server::debuginfod(&sandbox), Server::debuginfod(&sandbox));
    let alone = format!("DEBUGINFOD_URLS='ima:enforcing {}'", signing.url);
    let both = format!("DEBUGINFOD_URLS='ima:enforcing {} ima:ignore {}'", signing.url, other.url);
    for output in [assert_misses(&sandbox, &alone, "fetch_error"), assert_fetches(&sandbox, &both, &leaf)] {
        assert!(output.contains(&signing.url) && output.contains("`ima:enforcing`"), "{output}");
    }
    assert_eq!(signing.count("GET"), 0);
}

#[test]
fn status_403_from_a_store_or_from_s3_leads_to_the_next_name() {
    let (sandbox, leaf) = split_app();
    sandbox.sh("symidx build app --debug-file app.debug -o ready");
    let index = sandbox.read("ready");
    let server = Server::start(move |path, stream| match path {
        "/buildid/abcdef/v1.bundle" => reply(stream, "200 OK", b"1234\n"),
        "/buildid/1234/v1.symidx" => reply(stream, "200 OK", &index),
        _ if path.starts_with("/s3/") => reply(stream, "403 Forbidden\r\nx-amz-request-id: 1", b""),
        _ => reply(stream, "403 Forbidden", b""),
    });
    assert_eq!(assert_fetches(&sandbox, &format!("SYMIDX_URLS={}", server.url), &leaf), "");
    for (variable, folder, reason, requests) in [
        ("SYMIDX_URLS", "/empty/", "missing_symbols", 2),
        ("DEBUGINFOD_URLS", "/s3/", "missing_symbols", 2),
        ("DEBUGINFOD_URLS", "/private/", "fetch_error", 2),
    ] {
        // The second run remembers a miss, but not an error.
        for _ in 0..2 {
            let output = assert_misses(&sandbox, &format!("{variable}={}{folder}", server.url), reason);
            assert!(output.contains("HTTP status 403"), "{output}");
        }
        assert_eq!(server.count(folder), requests, "{folder}");
    }
}

#[test]
fn a_download_needs_no_thread() {
    let (sandbox, _) = split_app();
    sandbox.sh("symidx build app --debug-file app.debug -o ready");
    let index = sandbox.read("ready");
    let server = Server::start(move |_, stream| reply(stream, "200 OK", &index));
    // No thread can start with a stack of this size.
    sandbox.sh(&format!(
        "RUST_MIN_STACK=$((1 << 60)) SYMIDX_URLS={} symidx store fetch abcdef",
        server.url_by_name()
    ));
    assert_eq!(sandbox.read("store/buildid/abcdef/v1.symidx"), sandbox.read("ready"));
}

#[test]
fn only_our_own_old_files_leave_the_folder_of_misses() {
    let sandbox = Sandbox::default();
    let server = Server::start(|_, stream| reply(stream, "404 Not Found", b""));
    let miss = |id| ask(&sandbox, &format!("SYMIDX_URLS={}", server.url), &format!("build-id:{id} 0"));
    let list = || sandbox.sh("ls cache/symidx-misses");
    miss("1234");
    let ours = list();
    let others = ["notes.txt", "0123456789abcdef", "notes.404.symidx-miss"];
    sandbox.sh(&format!("cd cache/symidx-misses; touch -d yesterday * {}", others.join(" ")));
    miss("5678");
    let left = list();
    let is_left = |name: &str| left.lines().any(|line| line == name);
    assert!(others.into_iter().all(is_left), "{left}");
    assert_eq!(ours.lines().map(is_left).collect::<Vec<_>>(), [false, false]);
}

#[test]
fn a_ready_index_comes_first_and_a_stripped_file_needs_only_its_debug_info() {
    let (sandbox, leaf) = split_app();
    let index = sandbox.sh("symidx build app --debug-file app.debug -o ready && echo ready");
    let index = sandbox.read(index.trim());
    let (indexes, debuginfod) =
        (Server::start(move |_, stream| reply(stream, "200 OK", &index)), Server::debuginfod(&sandbox));
    for target in ["build-id:abcdef", "app"] {
        let environment =
            format!("rm -rf store; SYMIDX_URLS={} DEBUGINFOD_URLS={}", indexes.url, debuginfod.url);
        assert_eq!(chain(&ask(&sandbox, &environment, &format!("{target} {leaf}")).0), LEAF_CHAIN);
    }
    assert_eq!((indexes.count("/buildid/abcdef/v1.symidx"), debuginfod.count("GET")), (2, 0));
    assert_eq!(
        chain(
            &ask(
                &sandbox,
                &format!("rm -r store; DEBUGINFOD_URLS={}", debuginfod.url),
                &format!("app {leaf}")
            )
            .0
        ),
        LEAF_CHAIN
    );
    assert_eq!((debuginfod.count("/debuginfo "), debuginfod.count("/executable ")), (1, 0));
}

#[test]
fn a_miss_is_remembered_until_a_retry_is_asked_for() {
    let (sandbox, _) = split_app();
    let server = Server::debuginfod(&sandbox);
    let environment = format!("DEBUGINFOD_URLS={}", server.url);
    for _ in 0..3 {
        assert_eq!(ask(&sandbox, &environment, "build-id:1234 0").0["reason"], "missing_symbols");
    }
    assert_eq!(server.count("/debuginfo "), 1);
    assert!(
        sandbox.fails(&format!("{environment} symidx store fetch --retry 1234")).contains("missing_symbols")
    );
    assert_eq!(server.count("/debuginfo "), 2);
}

#[test]
fn the_cache_of_elfutils_is_reused() {
    let (sandbox, leaf) = app(ID_FLAG);
    let offset = file_offset(&sandbox, leaf);
    sandbox.sh(&format!("{SPLIT}; cache=$DEBUGINFOD_CACHE_PATH/abcdef; install -D app $cache/executable; install -D app.debug $cache/debuginfo"));
    let server = Server::start(|_, stream| reply(stream, "500 Oops", b""));
    let answer = ask(
        &sandbox,
        &format!("DEBUGINFOD_URLS={}", server.url),
        &format!("build-id:abcdef --file-offset {offset:x}"),
    )
    .0;
    assert_eq!((chain(&answer), server.count("GET")), (LEAF_CHAIN.map(String::from).into(), 0));
}

#[test]
fn eight_processes_fetch_a_missing_index_once() {
    let (sandbox, leaf) = split_app();
    let server = Server::debuginfod(&sandbox);
    let answers = sandbox.sh(&format!(
        "for _ in $(seq 8); do DEBUGINFOD_URLS={} symidx lookup --json build-id:abcdef {leaf} & done; wait",
        server.url
    ));
    assert_eq!(json_lines(&answers).iter().filter(|answer| chain(answer) == LEAF_CHAIN).count(), 8);
    assert_eq!((server.count("/debuginfo "), server.count("/executable ")), (1, 1));
}

#[test]
fn a_process_killed_at_work_blocks_nobody_and_its_files_are_cleared() {
    let (sandbox, leaf) = split_app();
    let (started, has_started) = mpsc::channel();
    let stalling = Server::start(move |_, stream| {
        send_start(stream);
        let _ = started.send(());
        wait_for_close(stream);
    });
    let mut victim = sandbox
        .command(&format!("DEBUGINFOD_URLS={} exec symidx lookup build-id:abcdef 0", stalling.url))
        .spawn()
        .unwrap();
    has_started.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    victim.kill().and_then(|()| victim.wait()).unwrap();
    assert!(sandbox.sh("find store -type f").contains(".work/abcdef/"));

    let environment = format!("DEBUGINFOD_URLS={}", Server::debuginfod(&sandbox).url);
    assert_eq!(chain(&ask(&sandbox, &environment, &format!("build-id:abcdef {leaf}")).0), LEAF_CHAIN);
    assert_eq!(sandbox.sh("find store -type f"), "store/buildid/abcdef/v1.symidx\n");
}

#[test]
fn a_damaged_download_is_fetched_again() {
    let (sandbox, _) = crate::app("-Wl,--build-id=0xabcdef");
    let sent = "server/buildid/abcdef/debuginfo";
    let cached = "cache/debuginfod_client/abcdef/debuginfo";
    let run = |script: &str| sandbox.sh(&format!("export DEBUGINFOD_URLS=file://$PWD/server; {script}"));
    let has_line = || run("symidx lookup build-id:abcdef main").contains("app.c:15");
    for mend in
        ["symidx store fetch --retry abcdef", "touch -d '11 minutes ago' store/buildid/abcdef/v1.symidx"]
    {
        run(&format!(
            "rm -rf store; mkdir -p $(dirname {sent} {cached}); head -c 64 /dev/zero >zeros
             objcopy --update-section .debug_line=zeros app {sent}; cp {sent} {cached}"
        ));
        assert!(!has_line());
        run(&format!("cp app {sent}; {mend}"));
        assert!(has_line(), "{mend}");
    }
}
