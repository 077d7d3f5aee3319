//! The HTTP client: its runtime, proxies, certificates and redirects.

use super::urls::with_scheme;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{NoProxy, Response, Url};
use rustls::{ClientConfig, RootCertStore};
use std::error::Error;
use std::io;
use std::net::ToSocketAddrs;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;
use symidx_base::thread::{Thread, run_elsewhere};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

#[derive(Debug)]
pub enum Failure {
    NotFound,
    /// Status 403, which S3 also gives for a missing file if the bucket may not be listed.
    Forbidden,
    /// Asking again might work.
    Transient(String),
    Final(String),
}

/// What went wrong, without the URL, which may hold a password.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let is_cut = |cause: &(dyn Error + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
    };
    if !error.is_connect() && causes().any(is_cut) {
        return "the download was cut short".into();
    }
    // The outer errors say only that a request failed.
    causes().last().map(ToString::to_string).unwrap_or_default()
}

/// Looks a host up on another thread, which a timeout can leave behind, or on this one if none can start.
pub struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let look_up = |host: &str| (host, 0).to_socket_addrs();
        let (sender, receiver) = oneshot::channel();
        let host = name.as_str().to_owned();
        // If this fails, the sender is dropped, which the receiver sees.
        let _ = Thread::start(c"symidx-resolver", move || drop(sender.send(look_up(&host))));
        Box::pin(async move {
            let addresses = receiver.await.unwrap_or_else(|_| look_up(name.as_str()))?;
            Ok(Box::new(addresses) as Addrs)
        })
    }
}

/// reqwest could read the variables itself, but it would prefer upper case, which curl does not, and would go round a
/// mistyped proxy in silence.
struct Proxy {
    pub settings: reqwest::Proxy,
    pub variable: String,
    pub needs_tls: bool,
}

impl Proxy {
    /// The proxy for URLs of this scheme.
    pub fn from_env(scheme: &str) -> Result<Option<Self>, String> {
        let exceptions = setting("no_proxy").map(|(_, hosts)| hosts).unwrap_or_default();
        let exceptions: Vec<_> = exceptions.split([',', ' ']).collect();
        let proxy = setting(&format!("{scheme}_proxy")).or_else(|| setting("all_proxy"));
        let Some((variable, value)) = proxy.filter(|_| !exceptions.contains(&"*")) else { return Ok(None) };

        // The value may hold a password.
        let invalid = || format!("{variable} is not the URL of an HTTP, HTTPS or SOCKS proxy");
        let url = parse_proxy(&value).ok_or_else(invalid)?;
        let needs_tls = url.scheme() == "https";
        let exceptions: Vec<_> = exceptions.iter().map(|host| host.trim_start_matches('*')).collect();
        let settings = reqwest::Proxy::all(url).map_err(|_| invalid())?;
        let settings = settings.no_proxy(NoProxy::from_string(&exceptions.join(",")));
        Ok(Some(Self { settings, variable, needs_tls }))
    }
}

/// The name and value of a variable in lower case, or else in upper case. An empty one is not set.
fn setting(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

fn parse_proxy(value: &str) -> Option<Url> {
    let mut url = Url::parse(&with_scheme(value)).ok().filter(Url::has_host)?;
    // GNOME writes this scheme, and curl takes it for version 4.
    if url.scheme() == "socks" {
        url.set_scheme("socks4").ok()?;
    }
    ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&url.scheme()).then_some(url)
}

/// The same as libcurl's.
const MAX_REDIRECTS: usize = 30;

/// Keeps its connections from one request to the next. It sets nothing up before the first.
#[derive(Default)]
pub struct Client {
    runtime: OnceLock<io::Result<Runtime>>,
    /// For HTTP and for HTTPS.
    by_scheme: [OnceLock<Result<Proxied, String>>; 2],
}

/// A client, and the variable that names its proxy.
type Proxied = (reqwest::Client, Option<String>);

impl Client {
    /// Runs `work` for a caller that waits. reqwest's own blocking interface can panic inside another runtime, and
    /// when no thread can start.
    pub fn block_on<T: Send>(&self, work: impl Future<Output = T> + Send) -> Result<T, String> {
        let runtime = self.runtime.get_or_init(|| Builder::new_current_thread().enable_all().build());
        let run = || Ok(runtime.as_ref().map_err(ToString::to_string)?.block_on(work));
        if Handle::try_current().is_err() {
            return run();
        }
        // A thread can be in only one runtime, and the caller's is in one already.
        run_elsewhere(c"symidx-fetcher", || {
            Handle::try_current().map_or_else(|_| run(), |_| Err("no thread can be started".into()))
        })
    }

    /// The response after the last redirect, whose body is still to be read.
    ///
    /// Each redirect is a new request, because the client's own redirects would take `headers` to any host.
    pub async fn get(&self, server: &Url, headers: &[(String, String)]) -> Result<Response, Failure> {
        let headers = header_map(headers)?;
        let mut url = server.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = if may_see_secrets(&url, server) {
                self.send(&with_credentials_of(server, url.clone()), headers.clone()).await?
            } else {
                self.send(&url, HeaderMap::new()).await?
            };
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            url = url
                .join(&String::from_utf8_lossy(location.as_bytes()))
                .map_err(|error| Failure::Final(format!("a redirect to a bad URL: {error}")))?;
            drain(response).await;
        }
        Err(Failure::Final("too many redirects".into()))
    }

    async fn send(&self, url: &Url, headers: HeaderMap) -> Result<Response, Failure> {
        let Some(scheme) = ["http", "https"].iter().position(|&scheme| scheme == url.scheme()) else {
            return Err(Failure::Final(format!("cannot download from a `{}` URL", url.scheme())));
        };
        let (client, proxy) = self.by_scheme[scheme]
            .get_or_init(|| client_for(url.scheme()))
            .clone()
            .map_err(Failure::Final)?;
        client.get(url.clone()).headers(headers).send().await.map_err(|error| match proxy {
            Some(variable) => Failure::Transient(format!("{} ({variable} is set)", describe(error))),
            None => Failure::Transient(describe(error)),
        })
    }
}

/// A client that has served, so that the next build's download finds its connections open.
#[derive(Debug, Default)]
pub struct SpareClient(ForkLocal<Mutex<Option<Client>>>);

impl SpareClient {
    pub fn take(&self) -> Client {
        lock(self.0.get()).take().unwrap_or_default()
    }

    pub fn put_back(&self, client: Client) {
        if client.runtime.get().is_some_and(Result::is_ok) {
            *lock(self.0.get()) = Some(client);
        }
    }
}

/// Reads a short body that nobody wants. Leaving it unread would close the connection.
pub async fn drain(mut response: Response) {
    if response.content_length().is_some_and(|size| size <= 16 << 10) {
        let read = async { while let Ok(Some(_)) = response.chunk().await {} };
        let _ = tokio::time::timeout(Duration::from_millis(100), read).await;
    }
}

impl Drop for Client {
    /// Dropping a runtime inside the caller's own would panic.
    fn drop(&mut self) {
        self.runtime.take().into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}

fn client_for(scheme: &str) -> Result<Proxied, String> {
    let proxy = Proxy::from_env(scheme)?;
    let needs_tls = scheme == "https" || proxy.as_ref().is_some_and(|proxy| proxy.needs_tls);
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("symidx/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        // Nothing watches a connection between requests, so it must be dropped before any server would close it.
        .pool_idle_timeout(Duration::from_secs(1))
        .dns_resolver(Resolver)
        .tls_backend_preconfigured(tls(if needs_tls { trusted_roots()? } else { RootCertStore::empty() })?)
        .no_proxy();
    if let Some(proxy) = &proxy {
        client = client.proxy(proxy.settings.clone());
    }
    Ok((client.build().map_err(describe)?, proxy.map(|proxy| proxy.variable)))
}

/// Whether `url` is on the server that the user named, or is that server's move from HTTP to HTTPS.
fn may_see_secrets(url: &Url, server: &Url) -> bool {
    let is_upgrade = url.scheme() == "https" && url.port().is_none() && server.port().is_none();
    url.origin() == server.origin() || is_upgrade && url.host() == server.host()
}

fn with_credentials_of(server: &Url, mut url: Url) -> Url {
    if url.username().is_empty() && url.password().is_none() {
        // These fail only for a URL without a host, which `send` refuses.
        let _ = url.set_username(server.username());
        let _ = url.set_password(server.password());
    }
    url
}

fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, Failure> {
    let mut map = HeaderMap::new();
    for (position, (name, value)) in (1..).zip(headers) {
        // Either half of a bad line may be a secret.
        let invalid = || Failure::Final(format!("header {position} is not valid (DEBUGINFOD_HEADERS_FILE)"));
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        map.try_append(name, value).map_err(|_| invalid())?;
    }
    Ok(map)
}

/// Names its own cryptography, and leaves the process's default to the program.
fn tls(roots: RootCertStore) -> Result<ClientConfig, String> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to compile"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn trusted_roots() -> Result<RootCertStore, String> {
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
        return Err(format!("found no certificate to trust (SSL_CERT_FILE){cause}"));
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::Client;
    use super::may_see_secrets;
    use super::parse_proxy;

    #[test]
    fn the_caller_may_be_in_a_runtime() {
        assert_eq!(
            Client::default().block_on(async { Client::default().block_on(async { 7 }).unwrap() }).unwrap(),
            7
        );
    }

    #[test]
    fn a_proxy_is_a_host_or_the_url_of_a_known_kind() {
        for (value, expected) in [
            ("proxy.test:3128", Some("http://proxy.test:3128/")),
            ("me:p@ss@proxy.test:3128", Some("http://me:p%40ss@proxy.test:3128/")),
            ("SOCKS5H://[::1]:9/", Some("socks5h://[::1]:9")),
            ("socks://proxy.test:9", Some("socks4://proxy.test:9")),
            ("ftp://proxy.test", None),
            ("proxy.test:port", None),
            ("socks5://", None),
        ] {
            assert_eq!(parse_proxy(value).as_ref().map(|url| url.as_str()), expected, "{value}");
        }
    }

    #[test]
    fn secrets_stay_with_their_scheme_host_and_port() {
        for (server, url, expected) in [
            ("http://u:p@a.test/x", "http://A.test:80/y", true),
            ("http://a.test", "https://a.test", true),
            ("https://a.test", "http://a.test", false),
            ("http://a.test", "http://a.test:81", false),
            ("http://a.test:81", "https://a.test", false),
            ("https://a.test", "https://a.test:444", false),
            ("https://a.test", "https://b.a.test", false),
        ] {
            let allowed = may_see_secrets(&url.parse().unwrap(), &server.parse().unwrap());
            assert_eq!(allowed, expected, "{server} to {url}");
        }
    }
}
