//! Chooses the proxy for an address, by the rules of Go's `httpproxy`.

use std::net::IpAddr;

use url::{Host, Url};

use super::address::with_scheme;

/// `setting` names where the address is from. No error quotes the address, which may have a password.
pub fn parse(address: &str, setting: &str) -> Result<Url, String> {
    let is_known = |url: &Url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
    let url = Url::parse(address).ok().filter(is_known);
    url.ok_or_else(|| format!("{setting} is not a URL that starts with http://, https:// or socks5://"))
}

pub fn from_environment(target: &Url) -> Result<Option<Url>, String> {
    choose(target, |name| std::env::var(name).ok())
}

fn choose(target: &Url, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Url>, String> {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().filter_map(|name| variable(name)).find(|it| !it.is_empty())
    };
    let name = if target.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let proxy = either_case(name).filter(|_| !is_exempt(target, &either_case("NO_PROXY").unwrap_or_default()));
    proxy.map(|address| parse(&with_scheme(&address, "http"), name)).transpose()
}

fn is_exempt(target: &Url, no_proxy: &str) -> bool {
    let (name, address) = match target.host() {
        Some(Host::Ipv4(address)) => ("", Some(IpAddr::V4(address))),
        Some(Host::Ipv6(address)) => ("", Some(address.to_canonical())),
        _ => (target.host_str().unwrap_or_default(), None),
    };
    let port = target.port_or_known_default().unwrap_or_default().to_string();
    let matches = |entry: &str| {
        if let Some((network, bits)) = entry.split_once('/') {
            return address.is_some_and(|address| is_in_network(address, network, bits));
        }
        let (host, only_port) = split_port(entry);
        let is_the_host = match (host.parse::<IpAddr>(), host.strip_prefix("*.").or(host.strip_prefix('.'))) {
            (Ok(listed), _) => address == Some(listed.to_canonical()),
            (_, Some(parent)) => name.ends_with(&format!(".{parent}")),
            (_, None) => !host.is_empty() && (name == host || name.ends_with(&format!(".{host}"))),
        };
        entry == "*" || (is_the_host && (only_port.is_empty() || only_port == port))
    };
    name == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.to_lowercase().split(',').map(str::trim).any(matches)
}

/// An IPv6 address has a port only if it is in brackets.
fn split_port(entry: &str) -> (&str, &str) {
    let in_brackets = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    in_brackets.or(entry.split_once(':').filter(|(_, port)| !port.contains(':'))).unwrap_or((entry, ""))
}

fn is_in_network(address: IpAddr, network: &str, bits: &str) -> bool {
    match (address, network.parse(), bits.parse::<u32>()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b)), Ok(bits)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        (IpAddr::V6(a), Ok(IpAddr::V6(b)), Ok(bits)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_addresses_networks_and_ports() {
        for (host, exempting, others) in [
            (
                "api.eu.example.test",
                "example.test|.example.test|*.example.test|API.eu.example.test|a, example.test:443 ,|a,*|,,test",
                "|,|ample.test|.api.eu.example.test|example.test:6443|*example.test|:443|0.0.0.0/0|a example.test",
            ),
            (
                "10.1.2.3:6443",
                "10.1.2.3|10.1.2.3:6443|10.0.0.0/8|10.1.2.3/32",
                "10.1.2.3:443|10.2.0.0/16|.3|10.1.2.3/33",
            ),
            ("[fd00::1]", "fd00::1|[fd00:0::1]:443|fd00::/8", "[fd00::1]:1|fe00::/8|0.0.0.0/0"),
        ] {
            let target = Url::parse(&format!("https://{host}")).unwrap();
            exempting.split('|').for_each(|list| assert!(is_exempt(&target, list), "{host} {list}"));
            others.split('|').for_each(|list| assert!(!is_exempt(&target, list), "{host} {list}"));
        }
    }

    #[test]
    fn each_scheme_has_its_variable_and_loopback_has_no_proxy() {
        let variables =
            [("HTTPS_PROXY", ""), ("https_proxy", "secure.test:3128"), ("HTTP_PROXY", "socks5://plain.test")];
        let chosen = |target: &str| {
            let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
            choose(&Url::parse(target).unwrap(), variable).unwrap().map(String::from).unwrap_or_default()
        };
        assert_eq!(chosen("https://a.test"), "http://secure.test:3128/");
        assert_eq!(chosen("http://a.test"), "socks5://plain.test");
        assert_eq!(["https://localhost:1", "https://127.1.2.3", "http://[::1]"].map(chosen), ["", "", ""]);
    }
}
