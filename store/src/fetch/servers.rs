//! Which servers to ask, as the environment says.

use super::urls::{ServerList, redacted};
use crate::disk::user_cache;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};
use symidx_base::text::{decode_text, lines};

/// Which servers to ask, and how. With no URL there is no network use.
///
/// Its `Debug` output leaves out the credentials in URLs, and the values of headers.
#[derive(Clone)]
#[non_exhaustive]
pub struct Servers {
    /// Web servers that serve a store folder: `SYMIDX_URLS`.
    pub index_urls: Vec<String>,
    /// debuginfod servers: `DEBUGINFOD_URLS`.
    pub debuginfod_urls: Vec<String>,
    /// Give up on a server that sends under 100 KiB in this time: `DEBUGINFOD_TIMEOUT`.
    pub stall_timeout: Option<Duration>,
    /// Give up on a download that takes longer: `DEBUGINFOD_MAXTIME`.
    pub max_time: Option<Duration>,
    /// Give up on a download with more bytes: `DEBUGINFOD_MAXSIZE`.
    pub max_size: u64,
    /// Further attempts after a failure other than "not found": `DEBUGINFOD_RETRY_LIMIT`.
    pub retries: u32,
    /// Sent with each request to a debuginfod server: `DEBUGINFOD_HEADERS_FILE`.
    pub headers: Vec<(String, String)>,
    /// elfutils' cache, which is read and never written: `DEBUGINFOD_CACHE_PATH`.
    pub debuginfod_cache: Option<PathBuf>,
    /// Where "not found" answers are remembered.
    pub miss_folder: Option<PathBuf>,
    /// For how long.
    pub miss_lifetime: Duration,
    /// The servers whose files must have IMA signatures. symidx cannot check those, so it skips them.
    pub(super) signed_only: Vec<String>,
    /// Why the headers file gave no headers.
    pub(super) headers_problem: Option<String>,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            index_urls: Vec::new(),
            debuginfod_urls: Vec::new(),
            stall_timeout: Some(Duration::from_secs(90)),
            max_time: None,
            max_size: 8 << 30,
            retries: 2,
            headers: Vec::new(),
            debuginfod_cache: None,
            miss_folder: None,
            miss_lifetime: Duration::from_secs(600),
            signed_only: Vec::new(),
            headers_problem: None,
        }
    }
}

impl Servers {
    /// Reads the variables that each field names, as elfutils does.
    pub fn from_env() -> Self {
        let text = |name| env::var(name).unwrap_or_default();
        let number = |name| text(name).trim().parse::<i64>().ok();
        let seconds = |seconds: i64| (seconds > 0).then(|| Duration::from_secs(seconds.min(1 << 30) as u64));
        let default = Self::default();
        let old_cache =
            env::home_dir().map(|home| home.join(".debuginfod_client_cache")).filter(|cache| cache.is_dir());
        let cache = env::var_os("DEBUGINFOD_CACHE_PATH")
            .map(PathBuf::from)
            .or(old_cache)
            .or_else(|| Some(user_cache()?.join("debuginfod_client")));
        let miss_seconds = cache
            .as_ref()
            .and_then(|cache| std::fs::read_to_string(cache.join("cache_miss_s")).ok()?.trim().parse().ok());
        let headers_file = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty());
        let headers = headers_file.map(PathBuf::from).map_or(Ok(Vec::new()), |path| {
            read_headers(&path).map_err(|error| {
                format!("no header was sent: {}: {error} (DEBUGINFOD_HEADERS_FILE)", path.display())
            })
        });
        let mut servers = Self {
            stall_timeout: number("DEBUGINFOD_TIMEOUT").map_or(default.stall_timeout, seconds),
            max_time: number("DEBUGINFOD_MAXTIME").and_then(seconds),
            max_size: number("DEBUGINFOD_MAXSIZE")
                .filter(|&size| size > 0)
                .map_or(default.max_size, |size| size as u64),
            retries: number("DEBUGINFOD_RETRY_LIMIT")
                .and_then(|limit| limit.try_into().ok())
                .unwrap_or(default.retries),
            headers_problem: headers.as_ref().err().cloned(),
            headers: headers.unwrap_or_default(),
            debuginfod_cache: cache,
            miss_folder: user_cache().map(|cache| cache.join("symidx-misses")),
            miss_lifetime: miss_seconds.map_or(default.miss_lifetime, Duration::from_secs),
            ..default
        };
        servers.set_urls(&text("SYMIDX_URLS"), &text("DEBUGINFOD_URLS"));
        servers
    }

    /// Replaces both lists of servers. Each is written as its variable would be.
    pub fn set_urls(&mut self, index_urls: &str, debuginfod_urls: &str) {
        let [indexes, debuginfod] = [index_urls, debuginfod_urls].map(ServerList::parse);
        self.signed_only = [indexes.signed_only, debuginfod.signed_only].concat();
        self.index_urls = indexes.urls;
        self.debuginfod_urls = debuginfod.urls;
    }

    /// Replaces the headers with these lines of `Name: value`.
    pub fn set_headers(&mut self, lines: &str) {
        self.headers = parse_headers(lines.as_bytes());
        self.headers_problem = None;
    }

    /// Whether there is any server to ask.
    pub fn is_configured(&self) -> bool {
        !self.index_urls.is_empty() || !self.debuginfod_urls.is_empty()
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |urls: &[String]| urls.iter().map(|url| redacted(url)).collect::<Vec<_>>();
        f.debug_struct("Servers")
            .field("index_urls", &shown(&self.index_urls))
            .field("debuginfod_urls", &shown(&self.debuginfod_urls))
            .field("stall_timeout", &self.stall_timeout)
            .field("max_time", &self.max_time)
            .field("max_size", &self.max_size)
            .field("retries", &self.retries)
            .field("headers", &format_args!("[{} hidden]", self.headers.len()))
            .field("debuginfod_cache", &self.debuginfod_cache)
            .field("miss_folder", &self.miss_folder)
            .field("miss_lifetime", &self.miss_lifetime)
            .finish_non_exhaustive()
    }
}

/// Far more than any server accepts.
const MAX_HEADERS_SIZE: u64 = 1 << 20;

fn read_headers(path: &Path) -> io::Result<Vec<(String, String)>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_HEADERS_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_HEADERS_SIZE {
        return Err(io::Error::other(format!("larger than {MAX_HEADERS_SIZE} bytes")));
    }
    Ok(parse_headers(&bytes))
}

fn parse_headers(bytes: &[u8]) -> Vec<(String, String)> {
    lines(&decode_text(bytes))
        .filter(|line| !line.trim_start().starts_with('#'))
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::Servers;
    use super::parse_headers;

    #[test]
    fn debug_output_has_no_secret() {
        let servers = Servers {
            index_urls: vec!["https://me:secret@indexes.test".into()],
            debuginfod_urls: vec!["https://secret@debuginfod.test".into()],
            signed_only: vec!["https://secret@debuginfod.test".into()],
            headers: vec![("Authorization".into(), "Bearer secret".into())],
            ..Servers::default()
        };
        let text = format!("{servers:?}");
        assert!(text.contains("https://indexes.test") && !text.contains("secret"), "{text}");
    }

    #[test]
    fn every_way_to_save_the_file_gives_the_same_headers() {
        let text = "\u{feff}A: b:c \r\n\r\n# Note: no header\r\nnor this\r\n D:e";
        let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [b"A: b:c\nD: e\n", text.as_bytes(), &little, &big] {
            assert_eq!(parse_headers(bytes), [("A".into(), "b:c".into()), ("D".into(), "e".into())]);
        }
    }
}
