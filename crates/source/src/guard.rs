//! [`Guard`]: the addresses that an operator lets a server reach, and listen on, for its users.
//!
//! A name is allowed only by a rule that names it, and is never looked up here. So no answer from
//! DNS can turn a name that a user controls into an address that the operator meant to protect.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;

use http::Uri;

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    Any,
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Network(IpAddr, u32),
}

/// `HOST[:PORT[-PORT]]`, where a host is a name, `*.domain`, an address, a network or `*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    hosts: Hosts,
    ports: RangeInclusive<u16>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Guard {
    pub reach: Vec<Rule>,
    pub listen: Vec<Rule>,
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// An address's bits, from the top of 128.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || {
            "write HOST, *.DOMAIN, ADDRESS/BITS or *, and then :PORT or :PORT-PORT if you like"
                .to_owned()
        };
        let split =
            text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.contains(']'));
        let (host, ports) = split.unwrap_or((text, "0-65535"));
        let (low, high) = ports.split_once('-').unwrap_or((ports, ports));
        let ports = low.parse().map_err(|_| wrong())?..=high.parse().map_err(|_| wrong())?;
        let (base, length) =
            host.split_once('/').map_or((host, None), |(base, length)| (base, Some(length)));
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let hosts = match (address(base), host.strip_prefix("*.")) {
            (Some(base), _) => {
                let whole = if base.is_ipv4() { 32 } else { 128 };
                let length = length.map_or(Some(whole), |length| {
                    length.parse().ok().filter(|length| *length <= whole)
                });
                Hosts::Network(base, length.ok_or_else(wrong)?)
            }
            _ if host == "*" => Hosts::Any,
            (_, Some(domain)) if is_name(domain) => Hosts::Suffix(host[1..].to_ascii_lowercase()),
            _ if is_name(host) => Hosts::Name(host.to_ascii_lowercase()),
            _ => return Err(wrong()),
        };
        Ok(Self { hosts, ports })
    }
}

impl Rule {
    pub fn loopback() -> Vec<Self> {
        ["localhost", "127.0.0.0/8", "::1"]
            .into_iter()
            .filter_map(|rule| rule.parse().ok())
            .collect()
    }

    pub fn allows(&self, host: &str, port: u16) -> bool {
        let is_host = match &self.hosts {
            Hosts::Any => true,
            Hosts::Name(name) => host.eq_ignore_ascii_case(name),
            Hosts::Suffix(suffix) => host.to_ascii_lowercase().ends_with(suffix),
            Hosts::Network(base, length) => address(host).is_some_and(|address| {
                address.is_ipv4() == base.is_ipv4()
                    && (bits(address) ^ bits(*base)).leading_zeros() >= *length
            }),
        };
        is_host && self.ports.contains(&port)
    }
}

impl Guard {
    pub fn may_reach(&self, uri: &Uri) -> Result<(), String> {
        let host = uri.host().unwrap_or_default();
        let port =
            uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let allowed = self.reach.iter().any(|rule| rule.allows(host, port));
        allowed.then_some(()).ok_or_else(|| {
            format!(
                "this server may not reach {host}:{port}; its operator can allow that with --allow"
            )
        })
    }

    /// `listen` is a host and a port.
    pub fn may_listen(&self, listen: &str) -> Result<(), String> {
        let parts =
            listen.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let allowed = parts
            .is_some_and(|(host, port)| self.listen.iter().any(|rule| rule.allows(host, port)));
        allowed.then_some(()).ok_or_else(|| format!("this server may not listen on {listen}; its operator can allow that with --allow-listen"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, url: &str) -> bool {
        Guard { reach: vec![rule.parse().unwrap()], listen: Vec::new() }
            .may_reach(&url.parse().unwrap())
            .is_ok()
    }

    #[test]
    fn rules_name_hosts_networks_and_ports() {
        assert!(
            allows("bank:8101-8103", "http://BANK:8103/")
                && !allows("bank:8101-8103", "http://bank/")
        );
        assert!(
            allows("*.test.invalid:443", "https://a.b.test.invalid")
                && !allows("*.test.invalid", "http://attest.invalid")
        );
        assert!(
            allows("192.0.2.0/25", "http://192.0.2.127")
                && !allows("192.0.2.0/25", "http://192.0.2.128")
        );
        assert!(
            allows("[::1]:80", "http://[::1]") && allows("127.0.0.1", "http://[::ffff:127.0.0.1]")
        );
        assert!(
            ["", "a b", "10.0.0.0/33", "a:x", "http://a"]
                .iter()
                .all(|rule| rule.parse::<Rule>().is_err())
        );
    }

    #[test]
    fn another_spelling_of_an_address_is_a_name_that_no_rule_has() {
        for url in
            ["http://127.1", "http://2130706433", "http://0x7f.0.0.1", "http://127.0.0.1.invalid"]
        {
            assert!(!allows("127.0.0.0/8", url), "{url}");
        }
    }
}
