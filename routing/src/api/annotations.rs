//! The annotations that Portico reads on Gateway API objects. All others are dropped on arrival.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Annotations {
    /// Hostnames, separated by commas or spaces, that are to get no DNS record.
    #[serde(rename = "portico.dev/dns-exclude")]
    pub dns_exclude: Option<Box<str>>,
    /// `true`, or the listeners or rules, separated by commas, that serve nothing without a SecurityPolicy.
    #[serde(rename = "portico.dev/require-security-policy")]
    pub require_security_policy: Option<Box<str>>,
    #[serde(rename = "networking.istio.io/service-type")]
    pub service_type: Option<Box<str>>,
}

impl Annotations {
    pub fn excludes_from_dns(&self, hostname: &str) -> bool {
        let list = self.dns_exclude.as_deref().unwrap_or_default();
        let mut entries = list.split(|c: char| c == ',' || c.is_whitespace());
        entries.any(|entry| entry.trim_end_matches('.').eq_ignore_ascii_case(hostname))
    }
}
