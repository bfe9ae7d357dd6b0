//! Which hosts are this machine. A request to one of them never goes to a proxy, which would see its token.

use std::net::IpAddr;

/// `host` is as a URL has it: a name, an IPv4 address, or an IPv6 address in brackets.
pub fn is_this_machine(host: Option<&str>) -> bool {
    let host = host.unwrap_or_default().trim_matches(['[', ']', '.']).to_ascii_lowercase();
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.rsplit('.').next() == Some("localhost"),
    }
}
