//! One download, within its limits.

use super::Servers;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

/// What a server must send in each stall timeout.
const MIN_PROGRESS: u64 = 100 << 10;

pub enum Failure {
    NotFound,
    /// Asking again might work.
    Transient(String),
    Final(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::StatusCode(404 | 410) => Self::NotFound,
            ureq::Error::StatusCode(status @ 500..) => Self::Transient(format!("HTTP status {status}")),
            ureq::Error::StatusCode(status) => Self::Final(format!("HTTP status {status}")),
            // The user has waited once already.
            ureq::Error::Timeout(_) => {
                Self::Final("timed out (DEBUGINFOD_TIMEOUT, DEBUGINFOD_MAXTIME)".into())
            }
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Transient("the download was cut short".into())
            }
            ureq::Error::Io(error) => Self::Transient(error.to_string()),
            other => Self::Final(other.to_string()),
        }
    }
}

/// One file to get.
pub struct Download<'a> {
    pub servers: &'a Servers,
    pub url: &'a str,
    pub headers: &'a [(String, String)],
    pub max_size: u64,
}

impl Download<'_> {
    pub fn save_as(&self, path: &Path) -> Result<(), Failure> {
        let mut retries = self.servers.retries;
        loop {
            match attempt(self, path) {
                Err(Failure::Transient(_)) if retries > 0 => retries -= 1,
                result => return result,
            }
        }
    }
}

fn attempt(&Download { servers, url, headers, max_size }: &Download<'_>, path: &Path) -> Result<(), Failure> {
    let too_large = || Failure::Final(format!("larger than {max_size} bytes (DEBUGINFOD_MAXSIZE)"));
    let mut body: Box<dyn Read> = match url.strip_prefix("file://") {
        Some(local) if Path::new(local).is_file() => Box::new(File::open(local)?),
        Some(_) => return Err(Failure::NotFound),
        None => {
            let request = headers
                .iter()
                .fold(agent(servers, url).get(url), |request, (name, value)| request.header(name, value));
            let body = request.call()?.into_body();
            if body.content_length().is_some_and(|length| length > max_size) {
                return Err(too_large());
            }
            Box::new(body.into_reader())
        }
    };

    let mut file =
        File::create(path).map_err(|error| Failure::Final(format!("{}: {error}", path.display())))?;
    let mut buffer = vec![0; 1 << 16];
    let (mut size, mut checkpoint) = (0, (Instant::now(), 0));
    loop {
        let length = body.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        size += length as u64;
        if size > max_size {
            return Err(too_large());
        }
        if size - checkpoint.1 >= MIN_PROGRESS {
            checkpoint = (Instant::now(), size);
        } else if servers.stall_timeout.is_some_and(|timeout| checkpoint.0.elapsed() > timeout) {
            return Err(Failure::Final("too slow (DEBUGINFOD_TIMEOUT)".into()));
        }
        file.write_all(&buffer[..length])
            .map_err(|error| Failure::Final(format!("{}: {error}", path.display())))?;
    }
}

fn agent(servers: &Servers, url: &str) -> Agent {
    // As in curl, a scheme's proxy serves that scheme only.
    let names =
        if url.starts_with("https:") { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let variable = |names: [&str; 2]| {
        names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let bypassed =
        Proxy::try_from_env().zip(url.parse().ok()).is_some_and(|(proxy, uri)| proxy.is_no_proxy(&uri));
    let proxy = variable(names)
        .or_else(|| variable(["all_proxy", "ALL_PROXY"]))
        .filter(|_| !bypassed)
        .and_then(|proxy| Proxy::new(&proxy).ok());
    Agent::config_builder()
        .user_agent(concat!("symidx/", env!("CARGO_PKG_VERSION")))
        .proxy(proxy)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(servers.max_time)
        .timeout_resolve(servers.stall_timeout)
        .timeout_connect(servers.stall_timeout)
        .timeout_recv_response(servers.stall_timeout)
        .timeout_per_read(servers.stall_timeout)
        .build()
        .into()
}
