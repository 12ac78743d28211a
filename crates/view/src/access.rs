//! Access control: a request needs the token, and must call this machine by a name of its own.

use anyhow::{Result, anyhow};
use oxhttp::model::uri::Authority;
use std::net::IpAddr;

pub struct AccessControl {
    pub token: String,
    /// This machine's name, if the server listens beyond it.
    host_name: Option<String>,
}

impl AccessControl {
    pub fn new(host_name: Option<String>) -> Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self { token: format!("{:032x}", u128::from_le_bytes(random)), host_name })
    }

    /// A foreign site can point a name of its own at this machine, but not make a browser call it
    /// by number. The port may be any, since a tunnel changes it.
    pub fn allows_host(&self, header: &[u8]) -> bool {
        let Ok(authority) = Authority::try_from(header) else { return false };
        let host = authority.host();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || self.host_name.is_some(),
            Err(_) => ["localhost"]
                .into_iter()
                .chain(self.host_name.as_deref())
                .any(|name| name.eq_ignore_ascii_case(host)),
        }
    }

    /// Takes as long whichever character is wrong.
    pub fn allows_token(&self, token: &str) -> bool {
        let differences =
            token.bytes().zip(self.token.bytes()).fold(0, |any, (a, b)| any | (a ^ b));
        token.len() == self.token.len() && differences == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_hosts_are_known_only_where_the_server_listens_for_them() {
        let (local, open) =
            (AccessControl::new(None).unwrap(), AccessControl::new(Some("login1".into())).unwrap());
        for (host, expected) in [
            ("localhost:9000", [true, true]),
            ("127.0.0.1", [true, true]),
            ("[::1]:80", [true, true]),
            ("LOGIN1:8765", [false, true]),
            ("192.0.2.7:8765", [false, true]),
            ("localhost.example", [false, false]),
            ("127.0.0.1.example:8765", [false, false]),
            ("", [false, false]),
        ] {
            assert_eq!(
                [&local, &open].map(|access| access.allows_host(host.as_bytes())),
                expected,
                "{host}"
            );
        }
        assert!(local.allows_token(&local.token));
        assert!(!local.allows_token(&open.token) && !local.allows_token(&local.token[..31]));
    }
}
