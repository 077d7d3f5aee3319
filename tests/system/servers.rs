//! Real servers and proxies, on loopback: debuginfod, nginx, MinIO, squid and microsocks.

use crate::toolchains::sources;
use std::net::TcpListener;
use std::process::{Child, Command};
use symidx_test_support::corpus::package;
use symidx_test_support::{Sandbox, Value, address_of, chain, hex, json_lines};

pub struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Killed outright, squid would leave its shared memory behind.
        let _ = Command::new("bash").args(["-c", &format!("kill {}", self.0.id())]).status();
        let _ = self.0.wait();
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
    assert_eq!(sandbox.sh("find store -type f -size +0"), format!("store/buildid/{id}/v1.symidx\n"));
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn wait_for(sandbox: &Sandbox, url: &str) {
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
    sandbox.sh("SYMIDX_STORE=served symidx store add files");
    serve_folder(sandbox, port, options)
}

/// Serves the folder `served` as static files.
pub fn serve_folder(sandbox: &Sandbox, port: u16, options: &str) -> Running {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let server = format!("server {{ listen 127.0.0.1:{port} {options}; root served; }}");
    sandbox.write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} {server} }}"));
    Running(sandbox.command("exec nginx -p $PWD -c nginx.conf -e log").spawn().unwrap())
}

/// Serves a store of the sandbox's `files`, and returns its URL.
pub fn serve_files(sandbox: &Sandbox) -> (String, Running) {
    let port = free_port();
    let (url, server) = (format!("http://127.0.0.1:{port}"), start_nginx(sandbox, port, ""));
    wait_for(sandbox, &format!("{url}/$(cd served; find buildid -type f -print -quit)"));
    (url, server)
}

#[test]
fn nginx_serves_a_store_folder_as_it_is() {
    let sandbox = sources();
    let (program, port) = (published(&sandbox), free_port());
    let server = start_nginx(&sandbox, port, "");
    wait_for(&sandbox, &format!("http://127.0.0.1:{port}/buildid/{}/v1.symidx", program.0));
    assert_serves(&sandbox, &format!("SYMIDX_URLS=http://127.0.0.1:{port}"), server, program);
}

/// With these options, nginx speaks TLS, and `authority.pem` vouches for it.
fn tls_options(sandbox: &Sandbox) -> &'static str {
    sandbox.sh("new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
                new authority
                new server -CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    "ssl; ssl_certificate server.pem; ssl_certificate_key server.key"
}

#[test]
fn https_needs_a_trusted_certificate() {
    let sandbox = sources();
    let (program, port) = (published(&sandbox), free_port());
    let server = start_nginx(&sandbox, port, tls_options(&sandbox));
    let url = format!("https://127.0.0.1:{port}");
    wait_for(&sandbox, &format!("--cacert authority.pem {url}/buildid/{}/v1.symidx", program.0));
    let error = sandbox.fails(&format!("SYMIDX_URLS={url} symidx store fetch {}", program.0));
    assert!(error.contains("fetch_error") && error.contains("certificate"), "{error}");
    assert_serves(&sandbox, &format!("SSL_CERT_FILE=authority.pem SYMIDX_URLS={url}"), server, program);
}

/// The proxies' user is `me`, with the password `p@ss/word`.
const PROXY_USER: &str = "me:p%40ss%2Fword";

/// As with Debian's settings, squid opens tunnels only to the port of TLS. It logs to `squid/requests`.
fn start_squid(sandbox: &Sandbox, port: u16, tls_port: u16) -> Running {
    let folder = sandbox.path("squid").display().to_string();
    let settings = format!(
        "http_port 127.0.0.1:{port}
         udp_incoming_address 127.0.0.1
         pinger_enable off
         visible_hostname localhost
         pid_filename none
         shutdown_lifetime 0 seconds
         cache deny all
         cache_log {folder}/log
         access_log stdio:{folder}/requests
         auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/users
         acl known proxy_auth REQUIRED
         acl tls port {tls_port}
         http_access deny CONNECT !tls
         http_access allow known
         http_access deny all\n"
    );
    // Started by root, squid becomes another user.
    sandbox
        .write("squid/settings", settings)
        .sh("echo me:$(openssl passwd -apr1 p@ss/word) >squid/users; chmod a+x .; chmod -R a+rwX squid");
    let server = Running(
        sandbox
            .command(&format!("exec squid -N -n symidx{port} -f squid/settings >log 2>&1"))
            .spawn()
            .unwrap(),
    );
    wait_for_port(sandbox, port);
    server
}

pub fn wait_for_port(sandbox: &Sandbox, port: u16) {
    sandbox.sh(&format!(
        "for _ in $(seq 300); do (: </dev/tcp/127.0.0.1/{port}) && exit; sleep 0.2; done; cat log; exit 1"
    ));
}

#[test]
fn squid_carries_http_as_whole_urls_and_https_in_a_tunnel() {
    for scheme in ["http", "https"] {
        let sandbox = sources();
        let (program, port, proxy_port) = (published(&sandbox), free_port(), free_port());
        let is_tls = scheme == "https";
        let server = start_nginx(&sandbox, port, if is_tls { tls_options(&sandbox) } else { "" });
        wait_for_port(&sandbox, port);
        let proxy = start_squid(&sandbox, proxy_port, if is_tls { port } else { 443 });
        let environment = |user| {
            format!(
                "{scheme}_proxy=http://{user}@127.0.0.1:{proxy_port} SSL_CERT_FILE=authority.pem SYMIDX_URLS={scheme}://127.0.0.1:{port}"
            )
        };
        let error = sandbox.fails(&format!("{} symidx store fetch {}", environment("me:secret"), program.0));
        assert!(
            error.contains("fetch_error") && error.contains("proxy") && !error.contains("secret"),
            "{error}"
        );

        let request = match is_tls {
            true => format!("CONNECT 127.0.0.1:{port} me "),
            false => format!("GET http://127.0.0.1:{port}/buildid/{}/v1.symidx me ", program.0),
        };
        assert_serves(&sandbox, &environment(PROXY_USER), server, program);
        drop(proxy);
        let requests = sandbox.sh("grep /200 squid/requests");
        assert!(requests.contains(&request), "{requests}");
    }
}

#[test]
fn a_socks_proxy_carries_a_download_that_nginx_compresses() {
    for scheme in ["socks5", "socks5h"] {
        let sandbox = sources();
        let (program, port, proxy_port) = (published(&sandbox), free_port(), free_port());
        let server = start_nginx(&sandbox, port, "; gzip_static always");
        sandbox.sh("gzip served/buildid/*/v1.symidx");
        let command =
            format!("exec microsocks -i 127.0.0.1 -p {proxy_port} -u me -P p@ss/word >proxy.log 2>&1");
        let _proxy = Running(sandbox.command(&command).spawn().unwrap());
        [port, proxy_port].into_iter().for_each(|port| wait_for_port(&sandbox, port));
        let environment = format!(
            "all_proxy={scheme}://{PROXY_USER}@127.0.0.1:{proxy_port} SYMIDX_URLS=http://127.0.0.1:{port}"
        );
        assert_serves(&sandbox, &environment, server, program);
        sandbox.sh(&format!("grep 'connected to 127.0.0.1:{port}' proxy.log"));
    }
}

/// Publishes the store `served` in the bucket `symbols`, where anyone may read its files and do nothing else.
fn start_minio(sandbox: &Sandbox, port: u16) -> Running {
    let command = format!(
        "export MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off MINIO_ROOT_USER=owner MINIO_ROOT_PASSWORD=password
         exec '{}/bin/minio' server --address 127.0.0.1:{port} --certs-dir certificates buckets >log 2>&1",
        package("minio")
    );
    let server = Running(sandbox.command(&command).spawn().unwrap());
    wait_for(sandbox, &format!("http://127.0.0.1:{port}/minio/health/cluster"));
    // Unlike Amazon's S3, MinIO answers 404 for a missing key that a wildcard covers. So the policy names each key.
    sandbox.sh(&format!(
        r#"put() {{ curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -u owner:password -H x-amz-content-sha256:UNSIGNED-PAYLOAD \
                        -X PUT "http://127.0.0.1:{port}/symbols$1" "${{@:2}}"; }}
           put ''
           for key in $(find served -type f -printf '%P\n'); do put "/$key" -T "served/$key"; done
           keys=$(find served -type f -printf '"arn:aws:s3:::symbols/%P"\n' | paste -sd,)
           put '?policy=' -d '{{"Version": "2012-10-17", "Statement": [
               {{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": ['"$keys"']}}]}}'"#
    ));
    server
}

#[test]
fn s3_serves_a_bundle_from_a_bucket_that_may_not_be_listed() {
    let sandbox = sources();
    let (program, port) = (published(&sandbox), free_port());
    // The index is filed as a module's is: under another ID, with a pointer to it.
    sandbox.sh(&format!("SYMIDX_STORE=served symidx store add files; cd served/buildid; mv {0} 01; mkdir {0}; echo 01 >{0}/v1.bundle", program.0));
    let _server = start_minio(&sandbox, port);
    let bucket = format!("http://127.0.0.1:{port}/symbols");
    for path in [String::new(), format!("buildid/{}/v1.symidx", program.0)] {
        assert_eq!(sandbox.sh(&format!("curl -s -o /dev/null -w '%{{http_code}}' {bucket}/{path}")), "403");
    }
    let (answer, warnings) = sandbox.sh_both(&format!(
        "SYMIDX_URLS={bucket} symidx lookup --json build-id:{} {:x}",
        program.0, program.1
    ));
    assert_eq!((chain(&json_lines(&answer)[0]), warnings), (vec!["twin_b two.c:10".into()], String::new()));
    for variable in ["SYMIDX_URLS", "DEBUGINFOD_URLS"] {
        let error = sandbox.fails(&format!("{variable}={bucket} symidx store fetch 1234"));
        assert!(error.contains("missing_symbols") && error.contains("HTTP status 403"), "{error}");
    }
}
