//! The addresses of API servers.

use http::Uri;

use crate::problem::Problem;

/// Whether two addresses name one server. An address without a scheme is taken to have that of the other.
pub fn is_same_server(a: &str, b: &str) -> bool {
    let scheme = [a, b].iter().find_map(|address| address.split_once("://")).map_or("https", |(scheme, _)| scheme);
    let normal = |address: &str| {
        let address = with_scheme(&without_credentials(address), scheme);
        url::Url::parse(&address).map_or(address, String::from)
    };
    normal(a) == normal(b)
}

pub(super) fn with_scheme(address: &str, scheme: &str) -> String {
    if address.is_empty() || address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") }
}

/// The URL that a kubeconfig's `server` stands for. Without a scheme it is plain HTTP, as in client-go.
pub(super) fn server_url(server: &str) -> Result<Uri, Problem> {
    // A URL's credentials are never used, and an HTTP/2 server resets every request that has them.
    let address = without_credentials(server);
    let is_complete = address.contains("://") || !address.contains('/');
    let url = with_scheme(&address, "http");
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    // `Uri` takes a port that is no number for no port at all.
    uri.filter(|_| is_complete && url::Url::parse(&url).is_ok()).ok_or_else(|| {
        Problem::new(format!("the server's address {address:?} is not valid")).hint("write it as https://HOST:PORT")
    })
}

/// A server's URL without its user, password, query and fragment.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let port = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':')).map(|(_, port)| port);
    // A slash in a password ends the authority early, and leaves the password's start in place of a port.
    let searched = if port.is_some_and(|port| port.parse::<u16>().is_err()) { rest } else { authority };
    let address = &rest[searched.rfind('@').map_or(0, |at| at + 1)..];
    format!("{scheme}{}", address.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_compared_by_what_they_lead_to() {
        for same in ["a.test", "https://A.test:443/", "HTTPS://me:hunter22@a.test"] {
            assert!(is_same_server("https://a.test", same), "{same}");
        }
        for other in ["http://a.test", "a.test:6443", "https://a.test/k8s", "https://b.test", ""] {
            assert!(!is_same_server("https://a.test", other), "{other}");
        }
    }

    #[test]
    fn a_server_is_a_url_or_a_host_and_port() {
        assert_eq!(server_url("a.test:8080").unwrap(), "http://a.test:8080");
        assert_eq!(server_url("https://me:hunter22@[::1]:1/k8s/?a#b").unwrap(), "https://[::1]:1/k8s");
        for bad in ["a.test/k8s", "ftp://a.test", "https://", "https://a.test:port", "https://a.test:99999", " a", ":1"]
        {
            assert!(server_url(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_url_keeps_its_address_and_loses_its_credentials() {
        for (url, shown) in [
            ("https://a.test:6443/", "https://a.test:6443"),
            ("https://[::1]:6443/clusters/me@home", "https://[::1]:6443/clusters/me@home"),
            ("https://me:hunter22@a.test/k8s", "https://a.test/k8s"),
            ("https://hunter22@[::1]", "https://[::1]"),
            ("https://me:hunter@22@a.test:1", "https://a.test:1"),
            ("https://me:hunter/22@a.test", "https://a.test"),
            ("https://a.test/?token=hunter22#hunter22", "https://a.test"),
            ("me:hunter22@a.test", "a.test"),
        ] {
            assert_eq!(without_credentials(url), shown);
        }
    }
}
