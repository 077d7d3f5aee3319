//! Lists of servers as people write them, and URLs as messages show them.

use reqwest::Url;

/// The servers in `SYMIDX_URLS` or `DEBUGINFOD_URLS`.
#[derive(Default)]
pub struct ServerList {
    pub urls: Vec<String>,
    /// Those of them that stand after `ima:enforcing`, and before the next `ima:ignore`.
    pub signed_only: Vec<String>,
}

impl ServerList {
    pub fn parse(text: &str) -> Self {
        let mut list = Self::default();
        let mut is_enforcing = false;
        for word in text.split_whitespace() {
            match word.strip_prefix("ima:") {
                Some("enforcing") => is_enforcing = true,
                Some("ignore") => is_enforcing = false,
                // elfutils passes over the modes that it does not know.
                Some(_) => {}
                None => {
                    list.urls.push(with_scheme(word));
                    if is_enforcing {
                        list.signed_only.push(with_scheme(word));
                    }
                }
            }
        }
        list
    }
}

/// curl, and so elfutils, takes a bare host to mean HTTP.
pub fn with_scheme(url: &str) -> String {
    let scheme = if url.contains("://") || url.starts_with("file:/") { "" } else { "http://" };
    format!("{scheme}{}", url.trim_end_matches('/'))
}

/// A URL without its user name, password and query, even if they were not escaped as they should be.
pub fn redacted(url: &str) -> String {
    if url.starts_with("file:") {
        return url.into();
    }
    let is_scheme = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let (scheme, rest) = url.split_once("://").filter(|(it, _)| is_scheme(it)).unwrap_or(("http", url));
    let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#']).next().unwrap_or_default();
    let shown = format!("{scheme}://{place}");
    if credentials.contains(['/', '?', '#']) {
        // The `@` may as well be in the path, so what follows it need not be the host.
        format!("{scheme}://...@{place}")
    } else if Url::parse(&shown).is_ok() {
        shown
    } else {
        "an invalid URL".into()
    }
}

#[cfg(test)]
mod tests {
    use super::{ServerList, redacted};

    #[test]
    fn a_list_has_urls_bare_hosts_and_modes() {
        let list =
            ServerList::parse(" a:1/ ima:enforcing https://b\tima:new c\nima:ignore file:/d file:///e ");
        assert_eq!(list.urls, ["http://a:1", "https://b", "http://c", "file:/d", "file:///e"]);
        assert_eq!(list.signed_only, ["https://b", "http://c"]);
    }

    #[test]
    fn no_spelling_of_a_secret_is_shown() {
        for (url, shown) in [
            ("https://host:1/path", "https://host:1/path"),
            ("https://secret@host/path", "https://host/path"),
            ("http://me:se@cret@host", "http://host"),
            ("http://me:12/secret@host", "http://...@host"),
            ("http://me:se#cret@host", "http://...@host"),
            ("me:se://cret@host", "http://...@host"),
            ("http://host/?token=secret", "http://host/"),
            ("http://me:secret", "an invalid URL"),
            ("file:/home/me@work", "file:/home/me@work"),
        ] {
            assert_eq!(redacted(url), shown);
        }
    }
}
