//! One download, within its limits.

use super::http::{Client, Failure, describe, drain};
use super::servers::Servers;
use reqwest::{Response, Url};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// What a server must send in each stall timeout.
const MIN_PROGRESS: u64 = 100 << 10;

/// One file to get.
pub struct Download<'a> {
    pub servers: &'a Servers,
    pub client: &'a Client,
    pub url: &'a str,
    pub headers: &'a [(String, String)],
    pub max_size: u64,
    /// Whether the server is a plain file server, such as S3 or a CDN before it.
    pub is_from_store: bool,
}

impl Download<'_> {
    pub fn save_as(&self, path: &Path) -> Result<(), Failure> {
        if self.url.starts_with("file:") {
            return self.copy(&local_file(self.url).ok_or(Failure::NotFound)?, path);
        }
        let url = Url::parse(self.url).map_err(|error| Failure::Final(error.to_string()))?;
        let mut retries = self.servers.retries;
        loop {
            let attempt = within(self.servers.max_time, "DEBUGINFOD_MAXTIME", self.receive(&url, path));
            let result = self
                .client
                .block_on(attempt)
                .map_err(|error| Failure::Final(format!("cannot start the download: {error}")))?;
            match result {
                Err(Failure::Transient(_)) if retries > 0 => retries -= 1,
                result => return result,
            }
        }
    }

    fn copy(&self, source: &Path, path: &Path) -> Result<(), Failure> {
        let file = File::open(source).map_err(failed_at(source))?;
        self.check_size(file.metadata().map_err(failed_at(source))?.len())?;
        let mut copy = File::create(path).map_err(failed_at(path))?;
        io::copy(&mut file.take(self.max_size), &mut copy).map(drop).map_err(failed_at(path))
    }

    async fn receive(&self, url: &Url, path: &Path) -> Result<(), Failure> {
        let stall_timeout = self.servers.stall_timeout;
        let mut response =
            within(stall_timeout, "DEBUGINFOD_TIMEOUT", self.client.get(url, self.headers)).await?;
        if let Err(failure) = self.check_status(&response) {
            drain(response).await;
            return Err(failure);
        }
        self.check_size(response.content_length().unwrap_or(0))?;

        let mut file = File::create(path).map_err(failed_at(path))?;
        let mut size = 0;
        let mut checked_at = Instant::now();
        let mut checked_size = 0;
        loop {
            let time_left = stall_timeout.map(|timeout| timeout.saturating_sub(checked_at.elapsed()));
            let next = async { response.chunk().await.map_err(|error| Failure::Transient(describe(error))) };
            let Some(chunk) = within(time_left, "DEBUGINFOD_TIMEOUT", next).await? else { return Ok(()) };
            // Chunks arrive decompressed, so the limit holds for what reaches the disk.
            size += chunk.len() as u64;
            self.check_size(size)?;
            file.write_all(&chunk).map_err(failed_at(path))?;
            if size - checked_size >= MIN_PROGRESS {
                checked_at = Instant::now();
                checked_size = size;
            }
        }
    }

    fn check_status(&self, response: &Response) -> Result<(), Failure> {
        let may_be_s3 = self.is_from_store || response.headers().contains_key("x-amz-request-id");
        match response.status().as_u16() {
            200..300 => Ok(()),
            404 | 410 => Err(Failure::NotFound),
            403 if may_be_s3 => Err(Failure::Forbidden),
            407 => {
                Err(Failure::Final("HTTP status 407: the proxy wants another user name or password".into()))
            }
            status @ 500.. => Err(Failure::Transient(format!("HTTP status {status}"))),
            status => Err(Failure::Final(format!("HTTP status {status}"))),
        }
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        if size > self.max_size {
            return Err(Failure::Final(format!("larger than {} bytes (DEBUGINFOD_MAXSIZE)", self.max_size)));
        }
        Ok(())
    }
}

/// The file that a `file:` URL names. People also write `file://` before a plain path, without escaping it.
fn local_file(url: &str) -> Option<PathBuf> {
    let decoded = Url::parse(url).ok().and_then(|url| url.to_file_path().ok());
    let plain = url.strip_prefix("file://").map(PathBuf::from);
    plain.into_iter().chain(decoded).find(|path| path.is_file())
}

/// Running out of time is final: the user has waited once already.
async fn within<T>(
    limit: Option<Duration>,
    variable: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let Some(limit) = limit else { return work.await };
    tokio::time::timeout(limit, work).await.map_err(|_| Failure::Final(format!("timed out ({variable})")))?
}

fn failed_at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::Final(format!("{}: {error}", path.display()))
}
